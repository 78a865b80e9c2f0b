#include "check/deadlock.h"

#include <string.h>

#include "check/hold.h"
#include "tool/stuck/deadlock.h"

enum { MOST_SIDES = 64 };

/* One rank stands for all that are in the same call at the same place. */
static size_t add_side(struct kn_side *sides, size_t count, struct kn_side side)
{
    for (size_t i = 0; i < count; i++)
        if (sides[i].site == side.site && strcmp(sides[i].call, side.call) == 0)
            return count;
    if (count < MOST_SIDES && *side.call)
        sides[count++] = side;
    return count;
}

static size_t add_sides(struct kn_side *sides, size_t count, const struct kn_lines *lines,
                        bool of_held)
{
    for (const struct kn_line *line = lines->items; line < lines->items + lines->count; line++) {
        const struct kn_rank_state *state = &line->state;
        if (state->doing != KN_RANK_WAITS || state->is_held != of_held)
            continue;
        const struct kn_side started = {line->first, state->other_call,
                                        kn_lines_text(lines, state->other_site)};
        const struct kn_side waits = {line->first, state->call, kn_lines_text(lines, state->site)};
        count = add_side(sides, add_side(sides, count, started), waits);
    }
    return count;
}

static bool report(const struct kn_lines *lines, const char *text)
{
    struct kn_side sides[MOST_SIDES];
    const size_t held = add_sides(sides, 0, lines, true);
    const size_t count = add_sides(sides, held, lines, false);
    if (!held) {
        kn_finding_record(KN_FINDING_DEADLOCK, sides, count, text);
        return false;
    }
    /* The lines follow a heading. */
    kn_long_finding(KN_FINDING_BUFFERING, sides, count,
                    "an MPI that buffers less would deadlock here; the job now goes on",
                    strchr(text, '\n'));
    for (const struct kn_line *line = lines->items; line < lines->items + lines->count; line++)
        for (int rank = line->first; line->state.is_held && rank <= line->last; rank++)
            kn_check_end_holds(rank);
    return true;
}

void kn_check_deadlocks_start(void)
{
    kn_deadlock_hurry(report);
}
