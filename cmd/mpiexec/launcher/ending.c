#include "launcher/ending.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/pool.h"
#include "control/loop.h"
#include "control/signals.h"
#include "control/tree.h"
#include "launcher/console.h"
#include "launcher/queries.h"
#include "plan/allocation.h"
#include "plan/hosts.h"

enum {
    STATUS_TIMED_OUT = 110, /* as with Open MPI */
    STATUS_OF_SIGNAL = 128,
    GRACE_SECONDS = 2,
    INTERRUPT_GRACE_SECONDS = 10,
    BLOCKED_MINUTES = 10, /* for which all ranks may wait in MPI once one has gone */
    KEPT_MESSAGE_BYTES = 1 << 20,
    SILENCE_SECONDS = 5, /* after the grace, how long agents may say nothing */
};

static struct {
    bool has_failed, by_abort;
    int status;
    const char *why, *printed;
} outcome;

/* In the order in which a job can go through them. */
static enum {
    RUNNING,
    CHECKPOINTING,               /* a rank has exited after a warning signal */
    FINISHING,                   /* all ranks have ended, but maybe not their background work */
    INTERRUPTED_BY_BATCH_SYSTEM, /* which decides when time is up */
    INTERRUPTED,
    STOPPING,
} phase;

static struct kn_bytes rank_messages; /* the library's, as they went to standard error */
static bool had_warning;
static uint32_t interrupts; /* a bit for each signal */
static bool had_own_interrupt, heard_from_agents, gave_up;
static bool drops_output; /* nobody is waited for who does not read it */
static unsigned time_limit, seconds_until_giving_up;
static bool is_out_of_time;

static void record(int status, const char *why, const char *printed)
{
    /* The failure that began the checkpoints has been printed already, so a later one may replace
     * its text. */
    if (outcome.has_failed && phase != CHECKPOINTING)
        return;
    if (!outcome.has_failed)
        outcome.status = status;
    outcome.has_failed = true;
    outcome.why = why ? kn_pool_copy_to(NULL, why) : NULL;
    outcome.printed = printed ? kn_pool_copy_to(NULL, printed) : NULL;
}

void kn_ending_record(int status, const char *why)
{
    record(status, why, NULL);
}

void kn_ending_record_abort(int status, const char *why, const char *printed)
{
    outcome.by_abort |= !outcome.has_failed;
    record(status, why, printed);
}

void kn_ending_record_death(int status, const char *why)
{
    if (outcome.by_abort)
        outcome.has_failed = outcome.by_abort = false;
    kn_ending_record(status, why);
}

void kn_ending_record_loss(const char *why)
{
    if (outcome.status == STATUS_OF_SIGNAL + SIGTERM && outcome.why)
        outcome.why = kn_pool_copy_to(NULL, kn_pool_format("%s; %s", outcome.why, why));
    kn_ending_record_death(EXIT_FAILURE, why);
}

static void check_on_agents(void);
static struct kn_timer timeout = {.expired = check_on_agents};

static void record_time_limit(void)
{
    kn_ending_record(STATUS_TIMED_OUT,
                     kn_pool_format("the job was ended at its time limit of %u s", time_limit));
}

static void give_up(void)
{
    bool loses_output = !kn_console_is_idle();
    if (loses_output && is_out_of_time)
        record_time_limit();
    kn_tree_cut();
    gave_up = true;
    kn_console_drop_waiting();
    kn_console_say(loses_output ? "the rest of the job's output is dropped, since nobody reads it"
                                : "no longer waiting for hosts that do not answer; what still runs "
                                  "there is killed");
}

/* Counted in ticks, so that the time for which the job is suspended is left out. */
static void check_on_agents(void)
{
    if ((heard_from_agents || !kn_console_is_idle()) && !drops_output)
        seconds_until_giving_up = KN_MAX(seconds_until_giving_up, GRACE_SECONDS + SILENCE_SECONDS);
    heard_from_agents = false;
    if (--seconds_until_giving_up)
        kn_timer_start(&timeout, KN_SECOND);
    else
        give_up();
}

static void expect_agents_to_end(uint32_t seconds)
{
    kn_timer_stop(&timeout);
    if (seconds == KN_EVERY)
        return;
    seconds_until_giving_up = seconds + SILENCE_SECONDS;
    kn_timer_start(&timeout, KN_SECOND);
}

static void order_end(enum kn_end how, int signal_number, uint32_t grace_seconds)
{
    struct kn_bytes body = {0};
    kn_bytes_put_number(&body, how);
    kn_bytes_put_number(&body, grace_seconds);
    kn_tree_send(&(struct kn_control_message){.type = KN_ORDER_END,
                                              .agent = KN_EVERY,
                                              .value = (uint32_t)signal_number,
                                              .body = kn_view_of_bytes(&body)});
    kn_bytes_free(&body);
    expect_agents_to_end(grace_seconds);
}

static void stop_now(void)
{
    if (phase == STOPPING)
        return;
    phase = STOPPING;
    order_end(KN_END_STOP, SIGTERM, GRACE_SECONDS);
}

void kn_ending_finish(void)
{
    if (phase == RUNNING && outcome.has_failed) {
        stop_now();
    } else if (phase == RUNNING || phase == CHECKPOINTING) {
        phase = FINISHING;
        /* An agent that waits longer, for background work, keeps reporting. */
        order_end(KN_END_FINISH, 0, GRACE_SECONDS);
    }
}

void kn_ending_stop(void)
{
    if (phase == RUNNING || phase == FINISHING || phase == CHECKPOINTING)
        stop_now();
}

static void end_blocked_ranks(void)
{
    kn_ending_record(EXIT_FAILURE, kn_pool_format("a rank has ended early, and all the others have "
                                                  "waited in MPI for %d minutes",
                                                  BLOCKED_MINUTES));
    kn_ending_stop();
}

void kn_ending_watch_blocked_ranks(void)
{
    static bool is_watching;
    if (!is_watching)
        kn_tree_send(&(struct kn_control_message){.type = KN_ORDER_WATCH, .agent = KN_EVERY});
    is_watching = true;
}

void kn_ending_note_all_blocked(bool are_blocked)
{
    static struct kn_timer limit = {.expired = end_blocked_ranks};
    if (are_blocked)
        kn_timer_start(&limit, BLOCKED_MINUTES * 60 * KN_SECOND);
    else
        kn_timer_stop(&limit);
}

void kn_ending_stop_after_exit(bool has_other_ranks)
{
    if (phase == CHECKPOINTING) {
        outcome.why = NULL; /* it is one more that has saved its state */
        return;
    }
    if (phase != RUNNING || !had_warning) {
        kn_ending_stop();
        return;
    }
    phase = CHECKPOINTING;
    order_end(KN_END_CHECKPOINT, 0, KN_EVERY);
    kn_ending_watch_blocked_ranks();
    if (has_other_ranks && outcome.why) {
        kn_console_say(kn_pool_format(
            "%s; after the warning signal, the other ranks are left to finish", outcome.why));
        outcome.why = NULL;
    }
}

bool kn_ending_awaits_checkpoints(void)
{
    return phase == CHECKPOINTING;
}

static void tell_how_to_kill(void)
{
    if (phase != INTERRUPTED_BY_BATCH_SYSTEM)
        return;
    /* A script's background commands ignore SIGINT. */
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    kn_console_say(kn_pool_format("waiting for the ranks to act on the signal, for as long as the "
                                  "batch system allows; to kill them, run `kill -%s %d` on %s",
                                  action.sa_handler == SIG_IGN ? "KILL" : "INT", getpid(),
                                  kn_host_own_name()));
}

/* Kubernetes and HTCondor too follow SIGTERM with SIGKILL, after a time that the job may choose. */
static bool is_killed_by_a_scheduler(void)
{
    return kn_allocation_is_batch_job() || getenv("KUBERNETES_SERVICE_HOST") ||
           getenv("_CONDOR_SCRATCH_DIR");
}

static void interrupt(int signal_number, bool is_own)
{
    static struct kn_timer notice = {.expired = tell_how_to_kill};
    uint32_t bit = 1U << signal_number;
    bool has_time_limit = !is_killed_by_a_scheduler() || (is_own && signal_number != SIGTERM);
    /* One SIGINT from a batch system is reported by every agent, and is no second one. */
    bool is_from_user = is_own && signal_number == SIGINT;
    if (phase == FINISHING || (is_from_user && (had_own_interrupt || interrupts & ~bit))) {
        phase = STOPPING;
        order_end(KN_END_STOP, SIGKILL, 0);
    } else if (has_time_limit && phase < INTERRUPTED) {
        phase = INTERRUPTED;
        order_end(KN_END_INTERRUPT, signal_number, INTERRUPT_GRACE_SECONDS);
    } else if (phase < INTERRUPTED_BY_BATCH_SYSTEM) {
        phase = INTERRUPTED_BY_BATCH_SYSTEM;
        order_end(KN_END_INTERRUPT, signal_number, KN_EVERY);
        kn_timer_start(&notice, GRACE_SECONDS * KN_SECOND);
    } else if (phase != STOPPING && !(interrupts & bit)) {
        kn_tree_send(&(struct kn_control_message){.type = KN_ORDER_SIGNAL,
                                                  .agent = KN_EVERY,
                                                  .world = KN_EVERY,
                                                  .value = (uint32_t)signal_number});
    }
    interrupts |= bit;
    had_own_interrupt |= is_from_user;
    drops_output = true;
}

void kn_ending_take_signal(int signal_number, const char *whom)
{
    if (!kn_signal_ends_job(signal_number)) {
        had_warning = kn_allocation_is_batch_job();
        return;
    }
    kn_ending_record(STATUS_OF_SIGNAL + signal_number,
                     kn_pool_format("%s got signal %d (%s), so the job was ended",
                                    whom ? whom : "mpiexec", signal_number,
                                    strsignal(signal_number)));
    interrupt(signal_number, !whom);
}

static void run_out_of_time(void)
{
    if (phase == STOPPING)
        return;
    drops_output = is_out_of_time = true;
    /* The ranks were in time, so only the wait for their background work ends. */
    if (phase == FINISHING) {
        order_end(KN_END_FINISH, 0, 0);
        return;
    }
    record_time_limit();
    if (phase == RUNNING)
        kn_queries_ask_last(stop_now);
    else
        stop_now();
}

void kn_ending_set_time_limit(unsigned seconds)
{
    static struct kn_timer limit = {.expired = run_out_of_time};
    time_limit = seconds;
    kn_timer_start(&limit, seconds * KN_SECOND);
}

void kn_ending_note_progress(void)
{
    heard_from_agents = true;
}

void kn_ending_allow_silence(uint32_t seconds)
{
    if (phase == FINISHING && !drops_output)
        expect_agents_to_end(seconds);
}

bool kn_ending_has_begun(void)
{
    return phase != RUNNING;
}

static void drain_console(void)
{
    while (!kn_console_is_idle() && !gave_up)
        kn_loop_turn();
}

void kn_ending_note_errors(struct kn_view bytes)
{
    const char *message = memmem(bytes.data, bytes.size, "koine: ", strlen("koine: "));
    if (!message)
        return;
    kn_bytes_append(&rank_messages, message, (size_t)(bytes.data + bytes.size - message));
    if (rank_messages.size > KEPT_MESSAGE_BYTES)
        kn_bytes_consume(&rank_messages, rank_messages.size - KEPT_MESSAGE_BYTES);
}

static bool was_shown(const char *message)
{
    return message && rank_messages.size &&
           memmem(rank_messages.data, rank_messages.size, message, strcspn(message, "\n"));
}

int kn_ending_wait(void)
{
    while (!kn_tree_is_empty() && !gave_up)
        kn_loop_turn();
    drain_console();
    if (outcome.why && (gave_up || !was_shown(outcome.printed))) {
        /* It must not wait behind output that nobody reads. */
        kn_console_drop_waiting();
        kn_console_say(outcome.why);
    }
    drain_console();
    kn_timer_stop(&timeout);
    phase = STOPPING;
    return outcome.status;
}
