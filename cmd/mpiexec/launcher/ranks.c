#include "launcher/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "control/pmi_request.h"
#include "control/process.h"
#include "launcher/barrier.h"
#include "launcher/spawns.h"

static const char *name_rank(const struct kn_launcher *launcher,
                             const struct kn_control_message *report)
{
    return kn_pool_format("%srank %u on %s", report->world ? "spawned " : "", report->rank,
                          kn_agents_get(launcher, report->agent)->login.host);
}

void kn_ranks_check_blocked(struct kn_launcher *launcher)
{
    kn_ending_note_all_blocked(launcher, launcher->blocked_ranks &&
                                             launcher->blocked_ranks == launcher->running_ranks);
}

static void count_ended(struct kn_launcher *launcher, size_t ranks)
{
    launcher->running_ranks -= ranks;
    if (!launcher->running_ranks)
        kn_ending_finish(launcher);
    kn_ranks_check_blocked(launcher);
}

/* A failed spawn leaves the job running. */
static void fail_spawn(struct kn_launcher *launcher, struct kn_job_world *world, const char *why)
{
    if (world->start_problem)
        return;
    world->start_problem = kn_pool_copy_to(&world->pool, why);
    kn_agents_order(launcher, KN_ORDER_SIGNAL, world->id, SIGKILL, (struct kn_view){0});
}

/* A spawned world that has disconnected from all others takes none with it. */
static bool fails_alone(struct kn_launcher *launcher, struct kn_job_world *world, int status,
                        const char *why)
{
    if (!world->id || world->disconnected_ranks < world->world.size)
        return false;
    if (!world->has_failed_alone)
        kn_console_say(&launcher->console,
                       kn_pool_format("%s; the jobs that it has disconnected from go on", why));
    world->has_failed_alone = true;
    if (!launcher->plan->options.ending.ignores_children)
        launcher->status_of_disconnected = launcher->status_of_disconnected ?: status;
    return true;
}

/* An agent stops at the first rank that it cannot start. */
static void on_start_failed(struct kn_launcher *launcher, struct kn_job_world *world,
                            const struct kn_control_message *report)
{
    const char *why = kn_pool_format("%s %s", name_rank(launcher, report),
                                     kn_pool_text(report->body.data, report->body.size));
    if (world->id) {
        fail_spawn(launcher, world, why);
    } else {
        kn_ending_fail(launcher, (int)report->value, why);
        world->start_problem = kn_pool_copy_to(&world->pool, why);
    }
    size_t unstarted = 0;
    for (uint32_t rank = report->rank; rank < world->world.size; rank++)
        unstarted += world->world.agent_of_rank[rank] == report->agent;
    count_ended(launcher, unstarted);
}

void kn_ranks_on_started(struct kn_launcher *launcher, struct kn_job_world *world,
                         const struct kn_control_message *report)
{
    if (report->value)
        on_start_failed(launcher, world, report);
    if (--world->agents_starting == 0 && world->id)
        kn_spawns_answer(launcher, world);
}

static const char *describe_abort(const struct kn_launcher *launcher,
                                  const struct kn_control_message *report, const char *printed)
{
    return kn_pool_format("%s aborted the job: %s", name_rank(launcher, report), printed);
}

void kn_ranks_on_failing(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    struct kn_words fields = kn_pmi_parse(report->body);
    kn_stacks_add_rank(launcher, report, kn_pmi_field(fields, "stack"));
    /* There it need not be the job's end. */
    if (report->world || launcher->plan->options.ending.survives_failures)
        return;
    const int signal_number = atoi(kn_pmi_field(fields, "signal"));
    const int status = atoi(kn_pmi_field(fields, "exitcode"));
    const char *printed = kn_pmi_field(fields, "printed");
    if (signal_number)
        kn_ending_expect(launcher, report->rank, 128 + signal_number,
                         kn_pool_format("%s %s", name_rank(launcher, report),
                                        kn_process_describe_end(W_EXITCODE(0, signal_number))),
                         NULL);
    else if (status)
        kn_ending_expect(launcher, report->rank, status, describe_abort(launcher, report, printed),
                         printed);
}

void kn_ranks_on_abort(struct kn_launcher *launcher, struct kn_job_world *world,
                       const struct kn_control_message *report)
{
    /* An exit status has eight bits, and a code such as 256 must not look like success. */
    int code = (int)report->value;
    if (!world->id)
        kn_ending_stop_expecting(launcher, report->rank, false);
    if (world->world.is_adopted)
        launcher->adopted = 0;
    const char *printed =
        report->body.size ? kn_pool_text(report->body.data, report->body.size) : NULL;
    /* A rank that has saved its state and calls MPI again fails for want of those that have gone.
     */
    if (kn_ending_awaits_checkpoints(launcher) && printed &&
        !strstr(printed, "MPI_Abort was called"))
        return;
    const char *why = printed ? describe_abort(launcher, report, printed)
                              : kn_pool_format("%s aborted the job with code %d",
                                               name_rank(launcher, report), code);
    int status = code & 0xff ? code & 0xff : code != 0;
    if (fails_alone(launcher, world, status, why)) {
        kn_agents_order(launcher, KN_ORDER_SIGNAL, world->id, SIGKILL, (struct kn_view){0});
        return;
    }
    kn_debugger_on_abort(why);
    kn_ending_record_abort(launcher, status, why, printed);
    kn_ending_stop(launcher);
}

/* Whether the user has asked that such an end count as a success. */
static bool is_allowed(const struct kn_ending_options *options, int wait_status,
                       enum kn_stage stage)
{
    return WIFEXITED(wait_status) && (!wait_status || options->allows_any_status) &&
           (stage != KN_STAGE_INITIALIZED || options->allows_no_finalize);
}

static void judge_end(struct kn_launcher *launcher, struct kn_job_world *world,
                      const struct kn_control_message *report, enum kn_stage stage)
{
    int wait_status = (int)report->value;
    bool is_failure = wait_status || stage == KN_STAGE_INITIALIZED;
    if (!is_failure && world->first_departure)
        return;
    const char *omission = "";
    if (WIFEXITED(wait_status) && stage == KN_STAGE_INITIALIZED)
        omission = " without calling MPI_Finalize";
    else if (!is_failure && stage == KN_STAGE_OUTSIDE_MPI)
        omission = " without calling MPI_Init";
    const char *how = world->world.is_adopted
                          ? kn_pool_format("the process that spawned the job ended%s", omission)
                          : kn_pool_format("%s %s%s", name_rank(launcher, report),
                                           kn_process_describe_end(wait_status), omission);
    if (!world->first_departure)
        world->first_departure = kn_pool_copy_to(&world->pool, how);
    if (!is_failure)
        return;
    const struct kn_ending_options *options = &launcher->plan->options.ending;
    /* After MPI_Finalize nobody waits for this rank, so the others may finish their work. */
    bool spares_others = stage == KN_STAGE_FINALIZED || options->survives_failures;
    bool is_excused = is_allowed(options, wait_status, stage) ||
                      (world->id && spares_others && options->ignores_children);
    /* Otherwise those that wait for it in MPI would wait for ever. */
    if ((spares_others || is_excused) && stage == KN_STAGE_INITIALIZED)
        kn_ending_watch_blocked_ranks(launcher);
    if (is_excused) {
        if (wait_status && !kn_ending_has_begun(launcher))
            kn_console_say(&launcher->console, how);
        return;
    }
    int status = WIFEXITED(wait_status) ? KN_MAX(WEXITSTATUS(wait_status), EXIT_FAILURE)
                                        : 128 + WTERMSIG(wait_status);
    if (!kn_ending_has_begun(launcher) && fails_alone(launcher, world, status, how)) {
        if (!spares_others)
            kn_agents_order(launcher, KN_ORDER_SIGNAL, world->id, SIGKILL, (struct kn_view){0});
        return;
    }
    /* The first failure is named at the end, and in a farm each later task matters as much. */
    if (options->survives_failures && launcher->ending.outcome.has_failed &&
        !kn_ending_has_begun(launcher))
        kn_console_say(&launcher->console, how);
    if (stage == KN_STAGE_FINALIZED)
        kn_ending_record(launcher, status, how);
    else
        kn_ending_record_death(launcher, status, how);
    if (spares_others)
        return;
    if (WIFEXITED(wait_status))
        kn_ending_stop_after_exit(launcher, launcher->running_ranks > 1);
    else
        kn_ending_stop(launcher);
}

void kn_ranks_on_exited(struct kn_launcher *launcher, struct kn_job_world *world,
                        const struct kn_control_message *report)
{
    struct kn_view body = report->body;
    enum kn_stage stage = kn_view_take_number(&body);
    if (!world->id)
        kn_ending_stop_expecting(launcher, report->rank, true);
    if (!world->first_departure)
        world->inits_of_departed = kn_view_take_number(&body);
    if (world->world.is_adopted)
        launcher->adopted = 0;
    if (world->token && stage == KN_STAGE_OUTSIDE_MPI)
        fail_spawn(launcher, world,
                   kn_pool_format("%s %s before it called MPI_Init", name_rank(launcher, report),
                                  kn_process_describe_end((int)report->value)));
    if (stage != KN_STAGE_ABORTED && !world->start_problem)
        judge_end(launcher, world, report, stage);
    kn_barrier_check(launcher, world);
    count_ended(launcher, 1);
}
