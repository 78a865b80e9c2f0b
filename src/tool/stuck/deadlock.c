/* Proving a deadlock. Every rank is part of one, so it is enough that the first survivor starts
 * waves, once it has been idle for a while.
 *
 * Three waves in a row must find every rank blocked, every packet received, and all counts the
 * same. Counts only grow, so between the first and the last no rank did anything. And each looked
 * at its condition after the second, when all that the others had stored before was visible.
 *
 * After a failure, every survivor must know of it and have done all that follows from it. A rank
 * that has died unnoticed does not answer. Markers then show that every packet was received. */
#include "tool/stuck/deadlock.h"

#include <strings.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "endpoint/task.h"
#include "p2p/endpoints.h"
#include "p2p/progress_thread.h"
#include "p2p/sleepers.h"
#include "tool/stuck/wave.h"
#include "transport/failure.h"
#include "transport/peer.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

/* A look stops the other threads for a moment. */
#define BETWEEN_LOOKS (10 * KN_MILLISECOND)

enum { WAVES_NEEDED = 3, LINES_SHOWN = 14 };

static struct pace {
    int64_t idle_before_asking, between_attempts;
    /* Longer than a waiting rank sleeps, unless each wave wakes it. */
    int64_t between_waves;
} pace = {3 * KN_SECOND, 5 * KN_SECOND, 3 * KN_SECOND / 2};

static kn_deadlock_handler *handler;
static bool aborts;
static int library_threads;

static bool asking;
static int64_t next_wave;
static struct kn_activity own_activity, jobs_activity;
static int agreeing_waves;
/* As the latest wave began. */
static int failures;
/* The round of markers that was begun after the counts last changed, or 0. */
static uint64_t marker_round;

int kn_deadlock_setup(int threads)
{
    library_threads = threads;
    const char *action = kn_setting_text(KOINE_DEADLOCK);
    aborts = strcasecmp(action, "abort") == 0;
    if (!aborts && strcasecmp(action, "report") != 0)
        return kn_fail(MPI_ERR_ARG, "KOINE_DEADLOCK is \"%s\", but must be abort or report",
                       action);
    return MPI_SUCCESS;
}

void kn_deadlock_hurry(kn_deadlock_handler *proved)
{
    handler = proved;
    pace = (struct pace){400 * KN_MILLISECOND, 500 * KN_MILLISECOND, 100 * KN_MILLISECOND};
    if (kn_job.rank == 0 || kn_job.tolerates_failures)
        kn_longest_sleep = pace.between_waves;
}

/* Markers say nothing of what a transport reads or writes in another's memory. */
static bool has_settled_failures(int count)
{
    if (kn_old_failure_count() < count)
        return false;
    KN_FOR_EACH_ENDPOINT (endpoint) {
        for (int place = 0; place < count; place++) {
            const struct kn_peer *peer = kn_peer_if_known(endpoint, kn_failed_at(place)->proc);
            if (peer && !peer->failure)
                return false;
        }
        if (!kn_transports_are_flushed(endpoint))
            return false;
    }
    return true;
}

struct kn_wave_counters kn_own_counters(void)
{
    int waiting = 0, unmet = 0;
    KN_LIST_FOR_EACH (link, &kn_long_waits) {
        struct kn_long_wait *wait = KN_CONTAINER(link, struct kn_long_wait, link);
        waiting++;
        unmet += wait->is_unmet;
        wait->is_unmet = false;
        if (handler)
            kn_waiter_wake(wait->waiter);
    }
    struct kn_wave_counters counters = {
        .activity = kn_process_activity(), .threaded = kn_threaded, .failures = kn_failed_count()};
    if (!waiting || unmet < waiting || kn_meets_other_jobs || !kn_tasks_follow_peers() ||
        (counters.failures && !has_settled_failures((int)counters.failures)))
        return counters;
    const bool all_wait =
        kn_thread_count() == waiting + library_threads + kn_progress_thread_runs();
    counters.blocked = all_wait || !kn_threaded;
    counters.with_idle_threads = !all_wait && !kn_threaded;
    return counters;
}

/* False if that many lines do not fit. */
static bool print_report(char *text, size_t room, const struct kn_lines *lines, size_t most)
{
    FILE *out = fmemopen(text, room - 1, "w");
    if (!out)
        return true;
    fprintf(out, "deadlock: every %s waits, and no message is on its way\n",
            failures ? "survivor" : "rank");
    kn_lines_print(out, lines, most);
    fclose(out);
    return strlen(text) < room - 2;
}

/* A failure since the proof may end the waits. */
static bool may_have_new_failure(const struct kn_lines *lines)
{
    for (size_t i = 0; kn_job.tolerates_failures && i < lines->count; i++)
        if (lines->items[i].state.doing == KN_RANK_SILENT)
            return true;
    return kn_failed_count() != failures;
}

static void report(const struct kn_wave_counters *counters, struct kn_lines *lines)
{
    asking = false;
    if (may_have_new_failure(lines)) {
        agreeing_waves = 0;
        next_wave = kn_now() + pace.between_attempts;
        return;
    }
    kn_lines_resolve(lines);
    char text[KN_MESSAGE_BYTES - 400] = "";
    for (size_t most = LINES_SHOWN; !print_report(text, sizeof text, lines, most);)
        most--;
    if (handler && handler(lines, text))
        return;
    if (aborts)
        kn_fatal("%sKOINE_DEADLOCK=report would leave the job running, for a debugger.", text);
    kn_warn("%sThe job is left running.", text);
}

/* Higher than those of the ranks that came first before this one did. */
static uint64_t new_marker_round(void)
{
    static uint32_t rounds;
    return (uint64_t)kn_job.rank << 32 | ++rounds;
}

static void judge_wave(const struct kn_wave_counters *counters, struct kn_lines *lines)
{
    const uint64_t survivors = (uint64_t)(kn_job.size - failures);
    /* A rank may wait in a session for a thread of another that has yet to open its own. */
    const bool all_wait = counters->blocked == survivors &&
                          counters->failures == survivors * (uint64_t)failures &&
                          !(counters->threaded && counters->with_idle_threads);
    const bool same = memcmp(&counters->activity, &jobs_activity, sizeof jobs_activity) == 0;
    const bool have_markers_come =
        marker_round && same && counters->markers.sent == counters->markers.received;
    const bool still = all_wait && (failures ? have_markers_come
                                             : counters->activity.packets_sent ==
                                                   counters->activity.packets_received);
    jobs_activity = counters->activity;
    if (!marker_round || !same)
        marker_round = all_wait && failures ? new_marker_round() : 0;
    agreeing_waves = !still ? 0 : same ? agreeing_waves + 1 : 1;
    next_wave = kn_now() +
                (still || (all_wait && marker_round) ? pace.between_waves : pace.between_attempts);
    asking = agreeing_waves == WAVES_NEEDED;
    if (asking) {
        next_wave = INT64_MAX;
        kn_wave_start(KN_ASK_LINES, report);
    }
}

void kn_deadlock_look(void)
{
    static int64_t last_look;
    if (asking || kn_meets_other_jobs || kn_job.rank != kn_first_survivor())
        return;
    int64_t now = kn_now();
    if (now - last_look < BETWEEN_LOOKS)
        return;
    last_look = now;
    struct kn_activity activity = {0};
    const bool waits =
        kn_long_wait_count && KN_TRY_WITH_ALL_LOCKS(activity = kn_process_activity());
    if (!waits || memcmp(&own_activity, &activity, sizeof own_activity) != 0) {
        own_activity = activity;
        next_wave = now + pace.idle_before_asking;
    } else if (now >= next_wave) {
        asking = true;
        if (failures != kn_failed_count())
            marker_round = 0;
        failures = kn_failed_count();
        kn_wave_count(marker_round, judge_wave);
    }
}
