#include "launcher/ending.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/signals.h"
#include "launcher/state.h"
#include "plan/allocation.h"
#include "plan/hosts.h"

enum {
    STATUS_TIMED_OUT = 110, /* as with Open MPI */
    STATUS_OF_SIGNAL = 128,
    GRACE_SECONDS = 2,
    INTERRUPT_GRACE_SECONDS = 10,
    CHECKPOINT_GRACE_SECONDS = 600, /* after a signal that was chosen for the time limit */
    BLOCKED_MINUTES = 10,           /* for which all ranks may wait in MPI once one has gone */
    KEPT_MESSAGE_BYTES = 1 << 20,
    SILENCE_SECONDS = 5, /* after the grace, how long agents may say nothing */
};

static void record(struct kn_launcher *launcher, int status, const char *why, const char *printed)
{
    struct kn_ending *ending = &launcher->ending;
    /* The failure that began the checkpoints has been printed already, so a later one may replace
     * its text. */
    if (ending->outcome.has_failed && ending->phase != KN_JOB_CHECKPOINTING)
        return;
    if (ending->expected.timer.started) {
        kn_timer_stop(&ending->expected.timer);
        status = ending->expected.status;
        why = ending->expected.why;
        printed = ending->expected.printed;
        ending->outcome.by_abort = false;
    }
    if (!ending->outcome.has_failed)
        ending->outcome.status = status;
    ending->outcome.has_failed = true;
    ending->outcome.why = why ? kn_pool_copy_to(NULL, why) : NULL;
    ending->outcome.printed = printed ? kn_pool_copy_to(NULL, printed) : NULL;
}

/* A script may have outlived the program. */
static void lapse(struct kn_timer *timer)
{
    KN_CONTAINER(timer, struct kn_ending, expected.timer)->expected.is_reporting = false;
}

void kn_ending_expect(struct kn_launcher *launcher, uint32_t rank, int status, const char *why,
                      const char *printed)
{
    struct kn_ending *ending = &launcher->ending;
    if (ending->outcome.has_failed || ending->expected.timer.started)
        return;
    ending->expected.rank = rank;
    ending->expected.is_reporting = true;
    ending->expected.status = status;
    ending->expected.why = kn_pool_copy_to(NULL, why);
    ending->expected.printed = printed ? kn_pool_copy_to(NULL, printed) : NULL;
    kn_timer_start(&ending->expected.timer, KN_REPORTING_SECONDS * KN_SECOND, lapse);
}

void kn_ending_stop_expecting(struct kn_launcher *launcher, uint32_t rank, bool has_exited)
{
    struct kn_ending *ending = &launcher->ending;
    if (ending->expected.rank != rank)
        return;
    ending->expected.is_reporting = false;
    /* An abort stands even if another thread has ended the process before it could be sent. */
    if (!has_exited || !ending->expected.printed)
        kn_timer_stop(&ending->expected.timer);
}

void kn_ending_record(struct kn_launcher *launcher, int status, const char *why)
{
    record(launcher, status, why, NULL);
}

void kn_ending_record_abort(struct kn_launcher *launcher, int status, const char *why,
                            const char *printed)
{
    launcher->ending.outcome.by_abort |= !launcher->ending.outcome.has_failed;
    record(launcher, status, why, printed);
}

void kn_ending_record_death(struct kn_launcher *launcher, int status, const char *why)
{
    struct kn_ending *ending = &launcher->ending;
    if (ending->outcome.by_abort)
        ending->outcome.has_failed = ending->outcome.by_abort = false;
    kn_ending_record(launcher, status, why);
}

void kn_ending_record_loss(struct kn_launcher *launcher, const char *why)
{
    struct kn_ending *ending = &launcher->ending;
    if (ending->outcome.status == STATUS_OF_SIGNAL + SIGTERM && ending->outcome.why)
        ending->outcome.why =
            kn_pool_copy_to(NULL, kn_pool_format("%s; %s", ending->outcome.why, why));
    kn_ending_record_death(launcher, EXIT_FAILURE, why);
}

static void record_time_limit(struct kn_launcher *launcher)
{
    kn_ending_record(
        launcher, STATUS_TIMED_OUT,
        kn_pool_format("the job was ended at its time limit of %u s", launcher->ending.time_limit));
}

static void give_up(struct kn_launcher *launcher)
{
    bool loses_output = !kn_console_is_idle(&launcher->console);
    if (loses_output && launcher->ending.is_out_of_time)
        record_time_limit(launcher);
    kn_tree_cut(&launcher->tree);
    launcher->ending.gave_up = true;
    kn_console_drop_waiting(&launcher->console);
    kn_console_say(&launcher->console,
                   loses_output ? "the rest of the job's output is dropped, since nobody reads it"
                                : "no longer waiting for hosts that do not answer; what still runs "
                                  "there is killed");
}

/* Counted in ticks, so that the time for which the job is suspended is left out. */
static void check_on_agents(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, ending.agents_timer);
    struct kn_ending *ending = &launcher->ending;
    if ((ending->heard_from_agents || !kn_console_is_idle(&launcher->console)) &&
        !ending->drops_output)
        ending->seconds_until_giving_up =
            KN_MAX(ending->seconds_until_giving_up, GRACE_SECONDS + SILENCE_SECONDS);
    ending->heard_from_agents = false;
    if (--ending->seconds_until_giving_up)
        kn_timer_start(&ending->agents_timer, KN_SECOND, check_on_agents);
    else
        give_up(launcher);
}

static void expect_agents_to_end(struct kn_launcher *launcher, uint32_t seconds)
{
    struct kn_ending *ending = &launcher->ending;
    kn_timer_stop(&ending->agents_timer);
    if (seconds == KN_EVERY)
        return;
    ending->seconds_until_giving_up = seconds + SILENCE_SECONDS;
    kn_timer_start(&ending->agents_timer, KN_SECOND, check_on_agents);
}

static void order_end(struct kn_launcher *launcher, enum kn_end how, int signal_number,
                      uint32_t grace_seconds)
{
    struct kn_bytes body = {0};
    kn_bytes_put_number(&body, how);
    kn_bytes_put_number(&body, grace_seconds);
    kn_tree_send(&launcher->tree, &(struct kn_control_message){.type = KN_ORDER_END,
                                                               .agent = KN_EVERY,
                                                               .value = (uint32_t)signal_number,
                                                               .body = kn_view_of_bytes(&body)});
    kn_bytes_free(&body);
    expect_agents_to_end(launcher, grace_seconds);
}

static void stop_now(struct kn_launcher *launcher)
{
    if (launcher->ending.phase == KN_JOB_STOPPING)
        return;
    launcher->ending.phase = KN_JOB_STOPPING;
    const struct kn_ending_options *options = &launcher->plan->options.ending;
    const bool awaits_stack =
        launcher->ending.expected.is_reporting && kn_stacks_is_first_awaited(&launcher->stacks);
    if (launcher->ending.is_out_of_time && options->timeout_signal)
        order_end(launcher, KN_END_STOP, (int)options->timeout_signal,
                  options->grace_seconds ?: CHECKPOINT_GRACE_SECONDS);
    else
        order_end(launcher, KN_END_STOP, (int)options->stop_signal ?: SIGTERM,
                  options->grace_seconds ?: (awaits_stack ? KN_REPORTING_SECONDS : GRACE_SECONDS));
}

void kn_ending_finish(struct kn_launcher *launcher)
{
    struct kn_ending *ending = &launcher->ending;
    if (ending->phase == KN_JOB_RUNNING && ending->outcome.has_failed) {
        stop_now(launcher);
    } else if (ending->phase == KN_JOB_RUNNING || ending->phase == KN_JOB_CHECKPOINTING) {
        ending->phase = KN_JOB_FINISHING;
        /* An agent that waits longer, for background work, keeps reporting. */
        order_end(launcher, KN_END_FINISH, 0, GRACE_SECONDS);
    }
}

void kn_ending_stop(struct kn_launcher *launcher)
{
    struct kn_ending *ending = &launcher->ending;
    if (ending->phase == KN_JOB_RUNNING || ending->phase == KN_JOB_FINISHING ||
        ending->phase == KN_JOB_CHECKPOINTING)
        stop_now(launcher);
}

void kn_ending_fail(struct kn_launcher *launcher, int status, const char *why)
{
    kn_ending_record(launcher, status, why);
    kn_ending_stop(launcher);
}

static void end_blocked_ranks(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, ending.blocked_timer);
    kn_ending_record(launcher, EXIT_FAILURE,
                     kn_pool_format("a rank has ended early, and all the others have "
                                    "waited in MPI for %d minutes",
                                    BLOCKED_MINUTES));
    kn_ending_stop(launcher);
}

void kn_ending_watch_blocked_ranks(struct kn_launcher *launcher)
{
    if (!launcher->ending.watches_blocked_ranks)
        kn_tree_send(&launcher->tree,
                     &(struct kn_control_message){.type = KN_ORDER_WATCH, .agent = KN_EVERY});
    launcher->ending.watches_blocked_ranks = true;
}

void kn_ending_note_all_blocked(struct kn_launcher *launcher, bool are_blocked)
{
    if (are_blocked)
        kn_timer_start(&launcher->ending.blocked_timer, BLOCKED_MINUTES * 60 * KN_SECOND,
                       end_blocked_ranks);
    else
        kn_timer_stop(&launcher->ending.blocked_timer);
}

void kn_ending_stop_after_exit(struct kn_launcher *launcher, bool has_other_ranks)
{
    struct kn_ending *ending = &launcher->ending;
    if (ending->phase == KN_JOB_CHECKPOINTING) {
        ending->outcome.why = NULL; /* it is one more that has saved its state */
        return;
    }
    if (ending->phase != KN_JOB_RUNNING || !ending->had_warning) {
        kn_ending_stop(launcher);
        return;
    }
    ending->phase = KN_JOB_CHECKPOINTING;
    order_end(launcher, KN_END_CHECKPOINT, 0, KN_EVERY);
    kn_ending_watch_blocked_ranks(launcher);
    if (has_other_ranks && ending->outcome.why) {
        kn_console_say(
            &launcher->console,
            kn_pool_format("%s; after the warning signal, the other ranks are left to finish",
                           ending->outcome.why));
        ending->outcome.why = NULL;
    }
}

bool kn_ending_awaits_checkpoints(const struct kn_launcher *launcher)
{
    return launcher->ending.phase == KN_JOB_CHECKPOINTING;
}

static void tell_how_to_kill(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, ending.notice_timer);
    if (launcher->ending.phase != KN_JOB_INTERRUPTED_BY_BATCH_SYSTEM)
        return;
    /* A script's background commands ignore SIGINT. */
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    kn_console_say(&launcher->console,
                   kn_pool_format("waiting for the ranks to act on the signal, for as long as the "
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

static void interrupt(struct kn_launcher *launcher, int signal_number, bool is_own)
{
    struct kn_ending *ending = &launcher->ending;
    uint32_t bit = 1U << signal_number;
    bool has_time_limit = !is_killed_by_a_scheduler() || (is_own && signal_number != SIGTERM);
    /* One SIGINT from a batch system is reported by every agent, and is no second one. */
    bool is_from_user = is_own && signal_number == SIGINT;
    if (ending->phase == KN_JOB_FINISHING ||
        (is_from_user && (ending->had_own_interrupt || ending->interrupts & ~bit))) {
        ending->phase = KN_JOB_STOPPING;
        order_end(launcher, KN_END_STOP, SIGKILL, 0);
    } else if (has_time_limit && ending->phase < KN_JOB_INTERRUPTED) {
        ending->phase = KN_JOB_INTERRUPTED;
        order_end(launcher, KN_END_INTERRUPT, signal_number,
                  KN_MAX(launcher->plan->options.ending.grace_seconds, INTERRUPT_GRACE_SECONDS));
    } else if (ending->phase < KN_JOB_INTERRUPTED_BY_BATCH_SYSTEM) {
        ending->phase = KN_JOB_INTERRUPTED_BY_BATCH_SYSTEM;
        order_end(launcher, KN_END_INTERRUPT, signal_number, KN_EVERY);
        kn_timer_start(&ending->notice_timer, GRACE_SECONDS * KN_SECOND, tell_how_to_kill);
    } else if (ending->phase != KN_JOB_STOPPING && !(ending->interrupts & bit)) {
        kn_tree_send(&launcher->tree,
                     &(struct kn_control_message){.type = KN_ORDER_SIGNAL,
                                                  .agent = KN_EVERY,
                                                  .world = KN_EVERY,
                                                  .value = (uint32_t)signal_number});
    }
    ending->interrupts |= bit;
    ending->had_own_interrupt |= is_from_user;
    ending->drops_output = true;
}

void kn_ending_take_signal(struct kn_launcher *launcher, int signal_number, const char *whom)
{
    if (!kn_signal_ends_job(signal_number)) {
        launcher->ending.had_warning = kn_allocation_is_batch_job();
        return;
    }
    kn_ending_record(launcher, STATUS_OF_SIGNAL + signal_number,
                     kn_pool_format("%s got signal %d (%s), so the job was ended",
                                    whom ? whom : "mpiexec", signal_number,
                                    strsignal(signal_number)));
    interrupt(launcher, signal_number, !whom);
}

static void run_out_of_time(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, ending.limit_timer);
    struct kn_ending *ending = &launcher->ending;
    if (ending->phase == KN_JOB_STOPPING)
        return;
    ending->drops_output = ending->is_out_of_time = true;
    /* The ranks were in time, so only the wait for their background work ends. */
    if (ending->phase == KN_JOB_FINISHING) {
        order_end(launcher, KN_END_FINISH, 0, 0);
        return;
    }
    record_time_limit(launcher);
    if (ending->phase == KN_JOB_RUNNING)
        kn_queries_ask_last(launcher, stop_now);
    else
        stop_now(launcher);
}

void kn_ending_set_time_limit(struct kn_launcher *launcher, unsigned seconds)
{
    launcher->ending.time_limit = seconds;
    kn_timer_start(&launcher->ending.limit_timer, seconds * KN_SECOND, run_out_of_time);
}

void kn_ending_note_progress(struct kn_launcher *launcher)
{
    launcher->ending.heard_from_agents = true;
}

void kn_ending_allow_silence(struct kn_launcher *launcher, uint32_t seconds)
{
    if (launcher->ending.phase == KN_JOB_FINISHING && !launcher->ending.drops_output)
        expect_agents_to_end(launcher, seconds);
}

bool kn_ending_has_begun(const struct kn_launcher *launcher)
{
    return launcher->ending.phase != KN_JOB_RUNNING;
}

static void drain_console(struct kn_launcher *launcher)
{
    while (!kn_console_is_idle(&launcher->console) && !launcher->ending.gave_up)
        kn_loop_turn();
}

void kn_ending_note_errors(struct kn_launcher *launcher, struct kn_view bytes)
{
    struct kn_ending *ending = &launcher->ending;
    const char *message = memmem(bytes.data, bytes.size, "koine: ", strlen("koine: "));
    if (!message)
        return;
    kn_bytes_append(&ending->rank_messages, message, (size_t)(bytes.data + bytes.size - message));
    if (ending->rank_messages.size > KEPT_MESSAGE_BYTES)
        kn_bytes_consume(&ending->rank_messages, ending->rank_messages.size - KEPT_MESSAGE_BYTES);
}

static bool was_shown(const struct kn_launcher *launcher, const char *message)
{
    const struct kn_ending *ending = &launcher->ending;
    return message && ending->rank_messages.size &&
           memmem(ending->rank_messages.data, ending->rank_messages.size, message,
                  strcspn(message, "\n"));
}

/* A fatal MPI error after a death most likely comes of it, unlike a call of MPI_Abort. */
static int exit_status(const struct kn_launcher *launcher)
{
    const struct kn_ending *ending = &launcher->ending;
    const char *printed = ending->outcome.printed;
    const bool is_due_to_deaths =
        ending->outcome.has_failed
            ? ending->outcome.by_abort && printed && !kn_is_message_of_mpi_abort(printed)
            : !launcher->deaths.has_survivors;
    return (is_due_to_deaths ? kn_deaths_status(&launcher->deaths) : 0) ?: ending->outcome.status;
}

bool kn_is_message_of_mpi_abort(const char *printed)
{
    return strstr(printed, "MPI_Abort was called");
}

int kn_ending_wait(struct kn_launcher *launcher)
{
    struct kn_ending *ending = &launcher->ending;
    while ((!kn_tree_is_empty(&launcher->tree) || launcher->agents.loss_timer.started) &&
           !ending->gave_up)
        kn_loop_turn();
    kn_stacks_print(launcher);
    drain_console(launcher);
    const bool names_failure =
        ending->outcome.why && (ending->gave_up || !was_shown(launcher, ending->outcome.printed));
    /* These lines must not wait behind output that nobody reads. */
    if (names_failure || launcher->deaths.count)
        kn_console_drop_waiting(&launcher->console);
    kn_deaths_print(&launcher->deaths, &launcher->console);
    if (names_failure)
        kn_console_say(&launcher->console, ending->outcome.why);
    drain_console(launcher);
    kn_timer_stop(&ending->agents_timer);
    ending->phase = KN_JOB_STOPPING;
    return exit_status(launcher);
}
