/* A deadlock in which ranks are held may be one without the holds too. So the first survivor lets
 * them go on, and keeps the report until one of their operations has come about after all. */
#include "check/deadlock.h"

#include <string.h>

#include "base/memory.h"
#include "check/hold.h"
#include "check/mutex.h"
#include "check/packets.h"
#include "debug/site.h"
#include "tool/stuck/deadlock.h"

enum { MOST_SIDES = 64 };

struct report {
    struct kn_link link;
    struct kn_side sides[MOST_SIDES];
    size_t count;
    char text[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_list kept;

/* One rank stands for all that are in the same call at the same place. */
static void add_side(struct report *report, int rank, const char *call, const char *site)
{
    const struct kn_side side = {rank, kn_site_intern(call), site ? kn_site_intern(site) : NULL};
    for (size_t i = 0; i < report->count; i++)
        if (report->sides[i].site == side.site && report->sides[i].call == side.call)
            return;
    if (report->count < MOST_SIDES && *call)
        report->sides[report->count++] = side;
}

static void add_sides(struct report *report, const struct kn_lines *lines, bool of_held)
{
    for (const struct kn_line *line = lines->items; line < lines->items + lines->count; line++) {
        const struct kn_rank_state *state = &line->state;
        if (state->doing != KN_RANK_WAITS || state->is_held != of_held)
            continue;
        add_side(report, line->first, state->other_call, kn_lines_text(lines, state->other_site));
        add_side(report, line->first, state->call, kn_lines_text(lines, state->site));
    }
}

static void empty_kept(bool prints)
{
    KN_HOLD_MUTEX(&mutex);
    KN_LIST_FOR_EACH (link, &kept) {
        struct report *report = KN_CONTAINER(link, struct report, link);
        /* The lines follow a heading. */
        if (prints)
            kn_long_finding(KN_FINDING_BUFFERING, report->sides, report->count,
                            "an MPI that buffers less would deadlock here; the job now goes on",
                            strchr(report->text, '\n'));
        free(report);
    }
    kept = (struct kn_list){0};
}

static void keep(struct report *report)
{
    KN_HOLD_MUTEX(&mutex);
    kn_list_append(&kept, &report->link);
}

static bool take_proof(const struct kn_lines *lines, const char *text)
{
    struct report *report = kn_allocate(1, sizeof *report + strlen(text) + 1);
    memcpy(report->text, text, strlen(text));
    add_sides(report, lines, true);
    const bool has_holds = report->count;
    add_sides(report, lines, false);
    if (!has_holds) {
        empty_kept(false);
        kn_finding_record(KN_FINDING_DEADLOCK, report->sides, report->count, text);
        free(report);
        return false;
    }
    keep(report);
    for (const struct kn_line *line = lines->items; line < lines->items + lines->count; line++)
        for (int rank = line->first; line->state.is_held && rank <= line->last; rank++)
            kn_check_end_holds(rank);
    return true;
}

static void take_confirmation(struct kn_side from, const void *body, size_t bytes)
{
    empty_kept(true);
}

void kn_check_deadlocks_start(void)
{
    kn_check_listen(KN_TOPIC_CONFIRMATION, take_confirmation);
    kn_deadlock_hurry(take_proof);
}

void kn_check_deadlocks_end(void)
{
    empty_kept(true);
}
