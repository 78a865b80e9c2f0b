#include "launcher/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/agent.h"
#include "base/memory.h"
#include "common/die.h"
#include "common/launch.h"
#include "common/pool.h"
#include "control/process.h"
#include "control/signals.h"
#include "launcher/agents.h"
#include "launcher/console.h"
#include "launcher/ending.h"
#include "launcher/output.h"
#include "launcher/queries.h"
#include "launcher/requests.h"
#include "launcher/signal_step.h"
#include "plan/variables.h"

static struct {
    struct kn_launch_plan *plan;
    uint64_t identity;
    struct kn_job_world *newest_world;
    uint32_t next_id;
    size_t running_ranks, blocked_ranks;
    bool lost_an_agent;
    int status_of_disconnected; /* of the first spawned world that has failed alone */
    pid_t adopted;              /* while that process is part of the job */
} job;

static void fail(int status, const char *why)
{
    kn_ending_record(status, why);
    kn_ending_stop();
}

static const char *text_of(struct kn_view span)
{
    return kn_pool_text(span.data, span.size);
}

static const char *name_rank(const struct kn_control_message *report)
{
    return kn_pool_format("%srank %u on %s", report->world ? "spawned " : "", report->rank,
                          kn_agents_get(report->agent)->login.host);
}

static void order(enum kn_control_message_type type, uint32_t world, uint32_t value,
                  struct kn_view body)
{
    kn_tree_send(&(struct kn_control_message){
        .type = type, .agent = KN_EVERY, .world = world, .value = value, .body = body});
}

void kn_job_reply(const struct kn_control_message *request, const char *text)
{
    struct kn_control_message reply = *request;
    reply.type = KN_ORDER_REPLY;
    reply.body = kn_view_of_text(text);
    kn_tree_send(&reply);
}

static void preset_mapping(struct kn_world *world)
{
    const char *mapping = kn_placement_describe(world->agent_of_rank, world->size);
    if (mapping) {
        kn_words_add(&world->preset, "PMI_process_mapping");
        kn_words_add(&world->preset, mapping);
    }
}

static struct kn_job_world *find_world(uint32_t id)
{
    struct kn_job_world *world = job.newest_world;
    while (world && world->id != id)
        world = world->older;
    return world;
}

struct kn_job_world *kn_job_find_awaited(const char *token)
{
    struct kn_job_world *world = job.newest_world;
    while (world && !(world->token && strcmp(world->token, token) == 0))
        world = world->older;
    return world;
}

void kn_job_forget_if_over(struct kn_job_world *world)
{
    if (world->agents_open || (world->token && world->start_problem))
        return;
    order(KN_ORDER_FORGET, world->id, 0, (struct kn_view){0});
    struct kn_job_world **place = &job.newest_world;
    while (*place != world)
        place = &(*place)->older;
    *place = world->older;
    kn_requests_forget(world);
    kn_output_forget(world);
    kn_bytes_free(&world->puts);
    kn_pool_free(&world->pool);
    free(world);
}

struct kn_job_world *kn_job_start(const struct kn_world *description,
                                  const struct kn_login **host_of_rank)
{
    while (job.next_id == KN_EVERY || find_world(job.next_id))
        job.next_id++;
    struct kn_job_world *started = KN_NEW(struct kn_job_world);
    *started = (struct kn_job_world){
        .older = job.newest_world, .id = job.next_id++, .world = *description};
    job.newest_world = started;
    struct kn_pool *previous = kn_pool_use(&started->pool);
    struct kn_world *world = &started->world;
    world->name = kn_pool_format(KN_LAUNCH_FORMAT "_%u", job.identity, started->id);
    started->agents_starting = started->agents_open =
        kn_agents_assign(job.plan, world, started->id, host_of_rank);
    preset_mapping(world);
    /* A rank that holds the descriptor itself takes no more input than it reads. A terminal has
     * to be read from the foreground, where only the launcher is. */
    world->input_is_inherited = world->input_rank != KN_EVERY && !isatty(STDIN_FILENO) &&
                                kn_agents_get(world->agent_of_rank[world->input_rank])->is_forked;
    job.running_ranks += world->size;

    struct kn_bytes packed = {0};
    kn_world_pack(world, &packed);
    order(KN_ORDER_START, started->id, 0, kn_view_of_bytes(&packed));
    /* A spawned world must not refer to its request or to its parent, which it may outlive. */
    if (started->id)
        kn_world_unpack(world, kn_view_of_bytes(&packed));
    kn_bytes_free(&packed);
    kn_pool_use(previous);
    return started;
}

size_t kn_job_running_ranks(void)
{
    return job.running_ranks;
}

static void check_blocked(void)
{
    kn_ending_note_all_blocked(job.blocked_ranks && job.blocked_ranks == job.running_ranks);
}

static void count_ended(size_t ranks)
{
    job.running_ranks -= ranks;
    if (!job.running_ranks)
        kn_ending_finish();
    check_blocked();
}

/* A failed spawn leaves the job running. */
static void fail_spawn(struct kn_job_world *world, const char *why)
{
    if (world->start_problem)
        return;
    world->start_problem = kn_pool_copy_to(&world->pool, why);
    order(KN_ORDER_SIGNAL, world->id, SIGKILL, (struct kn_view){0});
}

/* A spawned world that has disconnected from all others takes none with it. */
static bool fails_alone(struct kn_job_world *world, int status, const char *why)
{
    if (!world->id || world->disconnected_ranks < world->world.size)
        return false;
    if (!world->has_failed_alone)
        kn_console_say(kn_pool_format("%s; the jobs that it has disconnected from go on", why));
    world->has_failed_alone = true;
    job.status_of_disconnected = job.status_of_disconnected ?: status;
    return true;
}

/* An agent stops at the first rank that it cannot start. */
static void on_start_failed(struct kn_job_world *world, const struct kn_control_message *report)
{
    const char *why = kn_pool_format("%s %s", name_rank(report), text_of(report->body));
    if (world->id) {
        fail_spawn(world, why);
    } else {
        fail((int)report->value, why);
        world->start_problem = kn_pool_copy_to(&world->pool, why);
    }
    size_t unstarted = 0;
    for (uint32_t rank = report->rank; rank < world->world.size; rank++)
        unstarted += world->world.agent_of_rank[rank] == report->agent;
    count_ended(unstarted);
}

static void on_started(struct kn_job_world *world, const struct kn_control_message *report)
{
    if (report->value)
        on_start_failed(world, report);
    if (--world->agents_starting == 0 && world->id)
        kn_requests_answer_spawn(world);
}

/* A barrier or an MPI_Init that waits for a rank that has ended would wait for ever. */
static void check_barrier(const struct kn_job_world *world)
{
    bool is_waiting = world->is_in_barrier || world->most_inits > world->inits_of_departed;
    if (is_waiting && world->first_departure && !world->start_problem &&
        !kn_ending_awaits_checkpoints())
        fail(EXIT_FAILURE,
             kn_pool_format("%s, while other ranks wait for it", world->first_departure));
}

static void on_arrived(struct kn_job_world *world, const struct kn_control_message *report)
{
    world->is_in_barrier = true;
    world->arrived += report->value;
    kn_bytes_append(&world->puts, report->body.data, report->body.size);
    if (world->arrived == world->world.size) {
        order(KN_ORDER_RELEASE, world->id, 0, kn_view_of_bytes(&world->puts));
        kn_bytes_free(&world->puts);
        world->arrived = 0;
        world->is_in_barrier = false;
    }
    check_barrier(world);
}

static void on_abort(struct kn_job_world *world, const struct kn_control_message *report)
{
    /* An exit status has eight bits, and a code such as 256 must not look like success. */
    int code = (int)report->value;
    if (world->world.is_adopted)
        job.adopted = 0;
    const char *printed = report->body.size ? text_of(report->body) : NULL;
    /* A rank that has saved its state and calls MPI again fails for want of those that have gone.
     */
    if (kn_ending_awaits_checkpoints() && printed && !strstr(printed, "MPI_Abort was called"))
        return;
    const char *why =
        printed ? kn_pool_format("%s aborted the job: %s", name_rank(report), printed)
                : kn_pool_format("%s aborted the job with code %d", name_rank(report), code);
    int status = code & 0xff ? code & 0xff : code != 0;
    if (fails_alone(world, status, why)) {
        order(KN_ORDER_SIGNAL, world->id, SIGKILL, (struct kn_view){0});
        return;
    }
    kn_ending_record_abort(status, why, printed);
    kn_ending_stop();
}

static void judge_end(struct kn_job_world *world, const struct kn_control_message *report,
                      enum kn_stage stage)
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
                          : kn_pool_format("%s %s%s", name_rank(report),
                                           kn_process_describe_end(wait_status), omission);
    if (!world->first_departure)
        world->first_departure = kn_pool_copy_to(&world->pool, how);
    if (!is_failure)
        return;
    int status = WIFEXITED(wait_status) ? KN_MAX(WEXITSTATUS(wait_status), EXIT_FAILURE)
                                        : 128 + WTERMSIG(wait_status);
    /* After MPI_Finalize nobody waits for this rank, so the others may finish their work. */
    bool spares_others = stage == KN_STAGE_FINALIZED || job.plan->options.survives_failures;
    if (!kn_ending_has_begun() && fails_alone(world, status, how)) {
        if (!spares_others)
            order(KN_ORDER_SIGNAL, world->id, SIGKILL, (struct kn_view){0});
        return;
    }
    if (stage == KN_STAGE_FINALIZED)
        kn_ending_record(status, how);
    else
        kn_ending_record_death(status, how);
    if (spares_others)
        return;
    if (WIFEXITED(wait_status))
        kn_ending_stop_after_exit(job.running_ranks > 1);
    else
        kn_ending_stop();
}

static void on_exited(struct kn_job_world *world, const struct kn_control_message *report)
{
    struct kn_view body = report->body;
    enum kn_stage stage = kn_view_take_number(&body);
    if (!world->first_departure)
        world->inits_of_departed = kn_view_take_number(&body);
    if (world->world.is_adopted)
        job.adopted = 0;
    if (world->token && stage == KN_STAGE_OUTSIDE_MPI)
        fail_spawn(world, kn_pool_format("%s %s before it called MPI_Init", name_rank(report),
                                         kn_process_describe_end((int)report->value)));
    if (stage != KN_STAGE_ABORTED && !world->start_problem)
        judge_end(world, report, stage);
    check_barrier(world);
    count_ended(1);
}

static void on_report(struct kn_job_world *world, const struct kn_control_message *report)
{
    switch (report->type) {
    case KN_REPORT_STARTED:
        on_started(world, report);
        break;
    case KN_REPORT_INITIALIZED:
        world->most_inits = KN_MAX(world->most_inits, report->value);
        check_barrier(world);
        break;
    case KN_REPORT_ARRIVED:
        on_arrived(world, report);
        break;
    case KN_REPORT_REQUEST:
        kn_requests_serve(job.plan, world, report);
        break;
    case KN_REPORT_OUTPUT:
        kn_output_deliver(&job.plan->options.output, world, report);
        break;
    case KN_REPORT_WANTS_INPUT:
        kn_console_read_for(report->agent);
        break;
    case KN_REPORT_ABORT:
        on_abort(world, report);
        break;
    case KN_REPORT_EXITED:
        on_exited(world, report);
        break;
    case KN_REPORT_LEFT:
        world->left_after = KN_MAX(world->left_after, report->value);
        kn_ending_watch_blocked_ranks();
        break;
    case KN_REPORT_CLOSED:
        world->agents_open--;
        kn_job_forget_if_over(world);
        break;
    case KN_REPORT_ANSWER:
        kn_queries_take_answer(report);
        break;
    case KN_REPORT_NOTE:
        if (report->body.size)
            kn_console_say(text_of(report->body));
        break;
    case KN_REPORT_WAITING:
        kn_ending_allow_silence(report->value);
        break;
    case KN_REPORT_BLOCKED:
        job.blocked_ranks += report->value ? 1 : -1;
        check_blocked();
        break;
    case KN_REPORT_SIGNALLED:
        kn_ending_take_signal(
            (int)report->value,
            kn_pool_format("the agent on %s", kn_agents_get(report->agent)->login.host));
        break;
    default:
        fail(EXIT_FAILURE, text_of(report->body));
    }
}

static void on_line(uint32_t agent, struct kn_view line)
{
    struct kn_bytes *frames = &kn_agents_get(agent)->frames;
    kn_ending_note_progress();
    kn_line_decode(line, frames);
    for (struct kn_control_message report; kn_control_message_take(frames, &report);) {
        struct kn_job_world *world = find_world(report.world);
        if (report.agent != agent || !world || report.rank >= world->world.size)
            kn_die("the messages from %s are garbled", kn_agents_get(agent)->login.host);
        struct kn_pool scratch = {0}, *previous = kn_pool_use(&scratch);
        on_report(world, &report);
        kn_pool_use(previous);
        kn_pool_free(&scratch);
    }
}

static void on_lost(const char *why)
{
    job.lost_an_agent = true;
    kn_ending_record_loss(why);
    kn_ending_stop();
}

static void pass_on(int number, const char *whom, enum kn_control_message_type type)
{
    kn_ending_take_signal(number, whom);
    if (!kn_signal_ends_job(number))
        order(type, KN_EVERY, (uint32_t)number, (struct kn_view){0});
}

static void on_step_signal(int number)
{
    pass_on(number, "Slurm's step", KN_ORDER_STEP_SIGNAL);
}

static void on_signal(int number)
{
    int wait_status;
    if (number == SIGCHLD) {
        for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
            kn_tree_reaped(pid, wait_status);
            kn_signal_step_reaped(pid);
        }
    } else if (number == SIGTSTP) {
        order(KN_ORDER_SIGNAL, KN_EVERY, SIGSTOP, (struct kn_view){0});
        raise(SIGSTOP);
    } else if (number == SIGCONT) {
        order(KN_ORDER_SIGNAL, KN_EVERY, SIGCONT, (struct kn_view){0});
    } else {
        pass_on(number, NULL, KN_ORDER_SIGNAL);
    }
}

static void listen_to_signals(void)
{
    sigset_t signals = kn_signals_passed_on();
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGCONT);
    kn_loop_init(signals, on_signal);
}

/* The ranks' own report cannot know what mpiexec has kept from them. */
static void explain_devices(const struct kn_launch_plan *plan, const struct kn_world *world)
{
    struct kn_words sent = world->programs[0].environment;
    const char *value = kn_words_value(sent, "KOINE_EXPLAIN");
    if (!value || !kn_word_matches(value, "1 on yes true"))
        return;
    bool has_other_hosts = false;
    for (uint32_t rank = 0; rank < world->size; rank++)
        has_other_hosts |= !kn_agents_get(world->agent_of_rank[rank])->is_forked;
    for (size_t i = 0; has_other_hosts && i < plan->inherited.count; i++) {
        const char *variable = plan->inherited.items[i];
        const char *name = kn_pool_text(variable, strcspn(variable, "="));
        if (kn_variable_selects_own_devices(name) && !kn_words_value(sent, name))
            kn_console_say(
                kn_pool_format("%s is not sent to other hosts, since a batch system sets "
                               "it for each; `-x %s` sends it",
                               variable, name));
    }
}

int kn_job_run(struct kn_launch_plan *plan)
{
    static const struct kn_tree_owner owner = {on_line, on_lost, kn_console_say, kn_agent_run};
    job.plan = plan;
    kn_must((int)getrandom(&job.identity, sizeof job.identity, 0), "choose a name for the job");
    listen_to_signals();
    kn_process_become_supervisor();
    kn_tree_init(&owner);
    if (plan->options.timeout_seconds)
        kn_ending_set_time_limit(plan->options.timeout_seconds);

    job.adopted = plan->world.is_adopted ? getppid() : 0;
    struct kn_job_world *first = kn_job_start(&plan->world, plan->host_of_rank);
    kn_queries_init(first, job.identity);
    explain_devices(plan, &first->world);
    kn_signal_step_start(plan, on_step_signal);
    int status = kn_ending_wait();
    kn_signal_step_stop();
    if (job.lost_an_agent)
        kn_process_kill_descendants(true);
    /* An adopted rank may be waiting for the failed ones. It goes last, after the message. */
    if (job.adopted && job.adopted == getppid())
        kill(job.adopted, SIGTERM);
    return status ?: job.status_of_disconnected;
}
