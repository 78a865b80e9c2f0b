/* Proving a deadlock. Rank 0 is part of any, so it asks, once it has been idle for a while.
 *
 * Three surveys in a row must find every rank blocked, every packet received, and all counts the
 * same. Counts only grow, so between the first and the last no rank did anything. And each looked
 * at its condition after the second, when all that the others had stored before was visible. */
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
#include "tool/stuck/survey.h"
#include "transport/choice.h"
#include "wireup/wireup.h"

#define IDLE_BEFORE_ASKING (3 * KN_SECOND)
/* A look stops the other threads for a moment. */
#define BETWEEN_LOOKS (10 * KN_MILLISECOND)
#define BETWEEN_ATTEMPTS (5 * KN_SECOND)
/* Longer than a waiting rank sleeps. */
#define BETWEEN_SURVEYS (3 * KN_SECOND / 2)

enum { SURVEYS_NEEDED = 3, LINES_SHOWN = 14 };

static bool aborts;
static int library_threads;

static bool asking;
static int64_t next_survey;
static struct kn_activity own_activity, jobs_activity;
static int agreeing_surveys;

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

struct kn_tally kn_own_tally(void)
{
    int waiting = 0, unmet = 0;
    KN_LIST_FOR_EACH (link, &kn_long_waits) {
        struct kn_long_wait *wait = KN_CONTAINER(link, struct kn_long_wait, link);
        waiting++;
        unmet += wait->is_unmet;
        wait->is_unmet = false;
    }
    struct kn_tally tally = {.activity = kn_process_activity(), .threaded = kn_threaded};
    if (!waiting || unmet < waiting || kn_meets_other_jobs || !kn_tasks_follow_peers())
        return tally;
    const bool all_wait =
        kn_thread_count() == waiting + library_threads + kn_progress_thread_runs();
    tally.blocked = all_wait || !kn_threaded;
    tally.with_idle_threads = !all_wait && !kn_threaded;
    return tally;
}

static void report(const struct kn_tally *tally, const struct kn_lines *lines)
{
    asking = false;
    char text[3600] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (out) {
        fputs("deadlock: every rank waits, and no message is on its way\n", out);
        kn_lines_print(out, lines, LINES_SHOWN);
        fputs(aborts ? "KOINE_DEADLOCK=report would leave the job running, for a debugger."
                     : "The job is left running.",
              out);
        fclose(out);
    }
    if (aborts)
        kn_fatal("%s", text);
    kn_warn("%s", text);
}

static void weigh(const struct kn_tally *tally, const struct kn_lines *lines)
{
    /* A rank may wait in a session for a thread of another that has yet to open its own. */
    bool still = tally->blocked == (uint64_t)kn_job.size &&
                 !(tally->threaded && tally->with_idle_threads) &&
                 tally->activity.packets_sent == tally->activity.packets_received;
    bool same = memcmp(&tally->activity, &jobs_activity, sizeof jobs_activity) == 0;
    jobs_activity = tally->activity;
    agreeing_surveys = !still ? 0 : same ? agreeing_surveys + 1 : 1;
    next_survey = kn_now() + (still ? BETWEEN_SURVEYS : BETWEEN_ATTEMPTS);
    asking = agreeing_surveys == SURVEYS_NEEDED;
    if (asking) {
        next_survey = INT64_MAX;
        kn_survey_start(KN_ASK_LINES, report);
    }
}

void kn_deadlock_look(void)
{
    static int64_t last_look;
    if (kn_job.rank != 0 || asking || kn_meets_other_jobs)
        return;
    int64_t now = kn_now();
    if (now - last_look < BETWEEN_LOOKS)
        return;
    last_look = now;
    struct kn_activity activity = {0};
    const bool waits = kn_long_wait_count;
    if (waits)
        KN_WITH_ALL_LOCKS(activity = kn_process_activity());
    if (!waits || memcmp(&own_activity, &activity, sizeof own_activity) != 0) {
        own_activity = activity;
        next_survey = now + IDLE_BEFORE_ASKING;
    } else if (now >= next_survey) {
        asking = true;
        kn_survey_start(KN_ASK_TALLY, weigh);
    }
}
