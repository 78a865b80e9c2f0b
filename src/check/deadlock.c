#include "check/deadlock.h"

#include <string.h>

#include "check/finding.h"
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

static void record(const struct kn_lines *lines, const char *text)
{
    struct kn_side sides[MOST_SIDES];
    const size_t held = add_sides(sides, 0, lines, true);
    kn_finding_record(held ? KN_FINDING_BUFFERING : KN_FINDING_DEADLOCK, sides,
                      add_sides(sides, held, lines, false), text);
}

void kn_check_deadlocks_start(void)
{
    kn_deadlock_hurry(record);
}
