#include "launcher/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "control/pmi_request.h"
#include "control/process.h"
#include "launcher/barrier.h"
#include "launcher/names.h"
#include "launcher/spawns.h"
#include "launcher/worlds.h"

#define NOT_FINALIZED " without calling MPI_Finalize"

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

static void count_ended(struct kn_launcher *launcher, struct kn_job_world *world, uint32_t rank)
{
    const uint32_t agent = world->world.agent_of_rank[rank];
    world->has_ended[rank] = true;
    world->shares[agent].running--;
    kn_agents_get(launcher, agent)->running_ranks--;
    launcher->running_ranks--;
    kn_barrier_excuse_if_empty(world, agent);
    kn_barrier_check(launcher, world);
    if (!launcher->running_ranks)
        kn_ending_finish(launcher);
    kn_ranks_check_blocked(launcher);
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
        kn_spawns_fail(launcher, world, why);
    } else {
        kn_ending_fail(launcher, (int)report->value, why);
        world->start_problem = kn_pool_copy_to(&world->pool, why);
    }
    for (uint32_t rank = report->rank; rank < world->world.size; rank++)
        if (world->world.agent_of_rank[rank] == report->agent)
            count_ended(launcher, world, rank);
}

static void count_started(struct kn_launcher *launcher, struct kn_job_world *world, uint32_t agent)
{
    world->shares[agent].has_started = true;
    if (--world->agents_starting == 0 && world->id)
        kn_spawns_answer(launcher, world);
}

void kn_ranks_on_started(struct kn_launcher *launcher, struct kn_job_world *world,
                         const struct kn_control_message *report)
{
    if (report->value)
        on_start_failed(launcher, world, report);
    count_started(launcher, world, report->agent);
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
    if (report->world || kn_launcher_is_tolerant(launcher))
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
    if (kn_ending_awaits_checkpoints(launcher) && printed && !kn_is_message_of_mpi_abort(printed))
        return;
    const char *why = printed ? describe_abort(launcher, report, printed)
                              : kn_pool_format("%s aborted the job with code %d",
                                               name_rank(launcher, report), code);
    int status = code & 0xff ? code & 0xff : code != 0;
    /* A child's MPI_Init may fail for want of another child that has died. */
    if (kn_launcher_is_tolerant(launcher) && world->id &&
        (world->start_problem ||
         (world->token && world->barriers < kn_world_start_barriers(&world->world)))) {
        kn_spawns_fail(launcher, world, why);
        return;
    }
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

static int status_of(int wait_status)
{
    return WIFEXITED(wait_status) ? KN_MAX(WEXITSTATUS(wait_status), EXIT_FAILURE)
                                  : 128 + WTERMSIG(wait_status);
}

static void go_on_without(struct kn_launcher *launcher, struct kn_job_world *world, uint32_t inits,
                          struct kn_death death)
{
    death.world = world->id;
    death.host = kn_agents_get(launcher, world->world.agent_of_rank[death.rank])->login.host;
    kn_names_withdraw(launcher, world->id, death.rank);
    /* An adopted process is its own launcher's to name. */
    if (!world->world.is_adopted)
        kn_deaths_add(&launcher->deaths, death);
    if (world->first_death)
        return;
    world->inits_of_dead = inits;
    world->first_death = kn_pool_copy_to(
        &world->pool, kn_pool_format("%srank %u on %s %s", world->id ? "spawned " : "", death.rank,
                                     death.host, death.how));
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
        omission = NOT_FINALIZED;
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
    bool spares_others = stage == KN_STAGE_FINALIZED || kn_launcher_is_tolerant(launcher);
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
    int status = status_of(wait_status);
    if (!kn_ending_has_begun(launcher) && fails_alone(launcher, world, status, how)) {
        if (!spares_others)
            kn_agents_order(launcher, KN_ORDER_SIGNAL, world->id, SIGKILL, (struct kn_view){0});
        return;
    }
    /* The first failure is named at the end, and in a farm each later task matters as much. */
    if (kn_launcher_is_tolerant(launcher) && launcher->ending.outcome.has_failed &&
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

static void on_departure(struct kn_launcher *launcher, struct kn_job_world *world,
                         const struct kn_control_message *report, enum kn_stage stage,
                         uint32_t inits)
{
    const int wait_status = (int)report->value;
    const bool fails_in_init = kn_launcher_is_tolerant(launcher) && stage == KN_STAGE_INITIALIZED &&
                               !is_allowed(&launcher->plan->options.ending, wait_status, stage);
    if (!world->first_departure)
        world->inits_of_departed = inits - fails_in_init;
    if (world->token && (stage == KN_STAGE_OUTSIDE_MPI || fails_in_init) && !world->start_problem)
        kn_spawns_fail(launcher, world,
                       kn_pool_format("%s %s %s MPI_Init", name_rank(launcher, report),
                                      kn_process_describe_end(wait_status),
                                      fails_in_init ? "in" : "before it called"));
    if (stage == KN_STAGE_ABORTED || world->start_problem)
        return;
    launcher->deaths.has_survivors |= stage == KN_STAGE_FINALIZED || stage == KN_STAGE_INACTIVE;
    judge_end(launcher, world, report, stage);
}

void kn_ranks_on_exited(struct kn_launcher *launcher, struct kn_job_world *world,
                        const struct kn_control_message *report)
{
    const int wait_status = (int)report->value;
    struct kn_view body = report->body;
    const enum kn_stage stage = kn_view_take_number(&body);
    const uint32_t inits = kn_view_take_number(&body);
    const bool is_covered = kn_view_take_number(&body);
    if (!world->id)
        kn_ending_stop_expecting(launcher, report->rank, true);
    if (world->world.is_adopted)
        launcher->adopted = 0;
    if (is_covered && !world->start_problem &&
        !is_allowed(&launcher->plan->options.ending, wait_status, stage)) {
        const char *how = kn_pool_format("%s%s", kn_process_describe_end(wait_status),
                                         WIFEXITED(wait_status) ? NOT_FINALIZED : "");
        go_on_without(
            launcher, world, inits,
            (struct kn_death){.rank = report->rank, .status = status_of(wait_status), .how = how});
    } else {
        on_departure(launcher, world, report, stage, inits);
    }
    count_ended(launcher, world, report->rank);
}

/* Tasks that do not use MPI go on, as they do when one of them fails. */
static void lose_before_joining(struct kn_launcher *launcher, struct kn_job_world *world,
                                uint32_t agent, const char *why)
{
    if (world->id) {
        kn_spawns_fail(launcher, world, why);
        return;
    }
    if (launcher->ending.outcome.has_failed && !kn_ending_has_begun(launcher))
        kn_console_say(&launcher->console, why);
    kn_ending_record_loss(launcher, why);
    if (!world->first_departure)
        world->first_departure = kn_pool_copy_to(&world->pool, why);
    world->inits_of_departed = 0;
    if (!world->shares[agent].has_started)
        kn_ending_stop(launcher);
}

void kn_ranks_on_lost(struct kn_launcher *launcher, struct kn_job_world *world, uint32_t agent,
                      const char *why)
{
    if (agent >= world->share_count || !world->shares[agent].ranks)
        return;
    const struct kn_world_share *share = &world->shares[agent];
    const bool is_covered =
        share->has_started && !world->start_problem && kn_barrier_share_has_joined(world, agent);
    if (share->running && !is_covered)
        lose_before_joining(launcher, world, agent, why);
    /* The line names the host already. */
    const char *cause = strstr(why, ": ");
    struct kn_death death = {.status = EXIT_FAILURE,
                             .how = "died with the host or its agent",
                             .why = cause ? cause + strlen(": ") : why};
    for (; share->running; death.rank++) {
        if (world->world.agent_of_rank[death.rank] != agent || world->has_ended[death.rank])
            continue;
        if (is_covered)
            go_on_without(launcher, world, world->most_inits, death);
        count_ended(launcher, world, death.rank);
    }
    if (!share->has_started)
        count_started(launcher, world, agent);
    if (world->id && !share->is_closed)
        kn_worlds_close_share(launcher, world, agent);
}
