#include "agent/agent.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/background.h"
#include "agent/pmi.h"
#include "agent/query.h"
#include "agent/rank_io.h"
#include "agent/signalling.h"
#include "agent/worlds.h"
#include "common/die.h"
#include "common/pool.h"
#include "control/pmi_request.h"
#include "control/process.h"
#include "control/signals.h"
#include "plan/variables.h"
#include "wireup/pmi/agent.h"

#define TIME_FOR_LAUNCHER (5 * KN_SECOND)
#define TIME_FOR_SLURM (2 * KN_SECOND)
#define HEARTBEAT (10 * KN_SECOND)

struct kn_agent kn_agent;

static struct kn_reader orders;
static struct kn_writer reports;
static enum kn_end ending;
static enum { GRACE_UNLIMITED, GRACE_RUNNING, GRACE_OVER } grace;
static bool is_ended_by_slurm, reports_blocked;

void kn_agent_report(struct kn_control_message report)
{
    report.agent = kn_agent.identity.agent;
    kn_control_message_put_lines(&reports.bytes, &report);
}

void kn_agent_report_on(const struct kn_rank *rank, enum kn_control_message_type type,
                        uint32_t value, struct kn_view body)
{
    kn_agent_report((struct kn_control_message){.type = type,
                                                .world = rank->local->id,
                                                .rank = rank->number,
                                                .value = value,
                                                .body = body});
}

void kn_agent_note(const char *line)
{
    kn_agent_report(
        (struct kn_control_message){.type = KN_REPORT_NOTE, .body = kn_view_of_text(line)});
}

static void report_fault(const char *why)
{
    kn_agent_report(
        (struct kn_control_message){.type = KN_REPORT_FAULT, .body = kn_view_of_text(why)});
}

static void relay_line(uint32_t agent, struct kn_view line)
{
    kn_bytes_append(&reports.bytes, line.data, line.size);
}

static void limit_backlog(struct kn_writer *writer)
{
    kn_loop_congest(writer->bytes.size);
}

void kn_agent_report_end(const struct kn_rank *rank, int wait_status)
{
    /* Its peers see a killed rank's sockets close, and may end the job, before it can be reaped. */
    bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
    if (ending > KN_END_CHECKPOINT && (grace == GRACE_OVER || !was_killed))
        return;
    struct kn_bytes body = {0};
    kn_bytes_put_number(&body, rank->stage);
    kn_bytes_put_number(&body, rank->inits);
    kn_agent_report_on(rank, KN_REPORT_EXITED, (uint32_t)wait_status, kn_view_of_bytes(&body));
    kn_bytes_free(&body);
}

void kn_agent_set_blocked(struct kn_rank *rank, bool is_blocked)
{
    if (reports_blocked && is_blocked != rank->is_blocked)
        kn_agent_report_on(rank, KN_REPORT_BLOCKED, is_blocked, (struct kn_view){0});
    rank->is_blocked = is_blocked;
}

static void start_reporting_blocked(void)
{
    for (struct kn_rank *rank = kn_agent.newest_rank; rank; rank = rank->older)
        if (rank->is_blocked)
            kn_agent_report_on(rank, KN_REPORT_BLOCKED, true, (struct kn_view){0});
    reports_blocked = true;
}

static void rank_ended(struct kn_rank *rank, int wait_status)
{
    rank->pid = 0;
    kn_agent.running_ranks--;
    /* Its last requests, such as finalize or abort, decide what its end means. */
    kn_pmi_drain(rank);
    kn_pmi_close(rank);
    kn_agent_set_blocked(rank, false);
    kn_agent_report_end(rank, wait_status);
    kn_local_world_release(rank->local);
}

static void reap(void)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        kn_tree_reaped(pid, wait_status);
        kn_signalling_reaped(pid);
        kn_background_reaped();
        for (struct kn_rank *rank = kn_agent.newest_rank; rank; rank = rank->older)
            if (rank->pid == pid)
                rank_ended(rank, wait_status);
    }
}

static void end_grace(void)
{
    grace = GRACE_OVER;
}

static void begin_ending(enum kn_end how, int signal_number, uint32_t seconds)
{
    static struct kn_timer limit = {.expired = end_grace};
    reap();
    ending = how;
    grace = seconds == KN_EVERY ? GRACE_UNLIMITED : seconds ? GRACE_RUNNING : GRACE_OVER;
    kn_timer_stop(&limit);
    if (grace == GRACE_RUNNING)
        kn_timer_start(&limit, seconds * KN_SECOND);
    if (how == KN_END_FINISH && grace == GRACE_OVER)
        kn_background_give_up("the job's time limit has come");
    if (signal_number == SIGKILL) {
        kn_signal_ranks_now(KN_EVERY, SIGKILL);
    } else if (signal_number) {
        kn_signal_ranks_once(signal_number, KN_SIGNAL_FROM_LAUNCHER);
    }
    if (how == KN_END_STOP)
        kn_signalling_send_now(signal_number);
}

static void kill_ranks(void)
{
    begin_ending(KN_END_STOP, SIGKILL, 0);
}

static void end_without_order(void)
{
    if (ending == KN_END_NOT_YET)
        kill_ranks();
}

static void end_without_launcher(void)
{
    if (is_ended_by_slurm)
        begin_ending(KN_END_INTERRUPT, 0, KN_EVERY);
    else
        kill_ranks();
}

/* When Slurm ends a job, the batch script dies of SIGTERM and takes mpiexec with it. The ranks
 * still have the time that Slurm allows, and this node's SIGTERM may be on its way. */
static void on_launcher_lost(void)
{
    static struct kn_timer delay = {.expired = end_without_launcher};
    kn_tree_cut();
    kn_writer_detach(&reports);
    kn_agent.has_lost_launcher = true;
    for (struct kn_rank *rank = kn_agent.newest_rank; rank; rank = rank->older)
        if (rank->awaits_launcher && rank->stage != KN_STAGE_ABORTED)
            kn_pmi_answer(rank, kn_view_of_text(KN_PMI_NO));
    if (kn_agent.identity.is_slurm_task)
        kn_timer_start(&delay, TIME_FOR_SLURM);
    else
        kill_ranks();
}

static struct kn_timer timeout = {.expired = end_without_order};

void kn_agent_expect_end(void)
{
    kn_timer_start(&timeout, TIME_FOR_LAUNCHER);
}

/* A kernel notices that a connection is cut only when it has something to send. The launcher
 * overlooks an empty line. */
static void send_heartbeat(void)
{
    static struct kn_timer next = {.expired = send_heartbeat};
    kn_bytes_append(&reports.bytes, "\n", 1);
    if (!kn_agent.identity.is_forked)
        kn_timer_start(&next, HEARTBEAT);
}

static void handle_for_world(struct kn_local_world *local, const struct kn_control_message *order)
{
    if (!local)
        return;
    for (uint32_t i = 0; order->type == KN_ORDER_REPLY && i < local->rank_count; i++)
        if (local->ranks[i].number == order->rank)
            kn_pmi_answer(&local->ranks[i], order->body);
    if (order->type == KN_ORDER_RELEASE)
        kn_pmi_release(local, order->body);
    else if (order->type == KN_ORDER_FORGET)
        kn_local_world_forget(local);
}

static void set_up(struct kn_view setup)
{
    kn_tree_join(setup, &kn_agent.identity);
    /* The first report shows that the login worked. The newline ends any unfinished line of a login
     * script. */
    send_heartbeat();
    kn_agent_note("");
    if (!kn_agent.identity.is_forked)
        kn_writer_flush(&reports);
    if (kn_agent.identity.is_slurm_task && !kn_agent.identity.is_forked)
        kn_variables_leave_srun();
    if (kn_agent.identity.is_in_batch_job)
        kn_signalling_start();
}

static void handle_signal_order(uint32_t world, int number)
{
    /* The launcher ends only that world. */
    if (number == SIGKILL)
        kn_timer_stop(&timeout);
    const sigset_t passed_on = kn_signals_passed_on();
    if (sigismember(&passed_on, number) == 1)
        kn_signal_ranks_once(number, KN_SIGNAL_FROM_LAUNCHER);
    else
        kn_signal_ranks_now(world, number);
}

static void handle_end_order(int signal_number, struct kn_view body)
{
    enum kn_end how = kn_view_take_number(&body);
    begin_ending(how, signal_number, kn_view_take_number(&body));
}

static void handle_order(const struct kn_control_message *order)
{
    switch (order->type) {
    case KN_ORDER_SETUP:
        set_up(order->body);
        break;
    case KN_ORDER_START:
        kn_local_world_add(order);
        break;
    case KN_ORDER_INPUT:
        kn_rank_feed(order->body);
        break;
    case KN_ORDER_SIGNAL:
        handle_signal_order(order->world, (int)order->value);
        break;
    case KN_ORDER_STEP_SIGNAL:
        kn_signal_ranks_once((int)order->value, KN_SIGNAL_FROM_STEP);
        break;
    case KN_ORDER_QUERY:
        kn_query_start(order->value);
        break;
    case KN_ORDER_WATCH:
        start_reporting_blocked();
        break;
    case KN_ORDER_END:
        handle_end_order((int)order->value, order->body);
        break;
    default:
        handle_for_world(kn_local_world_find(order->world), order);
    }
}

static void read_orders(struct kn_reader *reader)
{
    for (struct kn_control_message order; kn_control_message_take(&reader->bytes, &order);) {
        kn_tree_send(&order);
        if (order.agent == KN_EVERY || order.agent == kn_agent.identity.agent)
            handle_order(&order);
    }
    if (!reader->open)
        on_launcher_lost();
}

static void on_signal(int number)
{
    if (number == SIGCHLD) {
        reap();
        return;
    }
    bool ends_job = kn_signal_ends_job(number);
    is_ended_by_slurm |= ends_job && kn_agent.identity.is_slurm_task;
    if (kn_agent.identity.is_in_batch_job)
        kn_signal_ranks_once(number, KN_SIGNAL_FROM_OUTSIDE);
    if (kn_agent.identity.is_in_batch_job || ends_job)
        kn_agent_report(
            (struct kn_control_message){.type = KN_REPORT_SIGNALLED, .value = (uint32_t)number});
}

static void listen_to_signals(void)
{
    sigset_t signals = kn_signals_passed_on();
    sigaddset(&signals, SIGCHLD);
    kn_loop_init(signals, on_signal);
}

static bool has_work_here(void)
{
    if (ending <= KN_END_CHECKPOINT)
        return true;
    if (kn_agent.running_ranks)
        return grace != GRACE_OVER;
    /* A signal may have ended only a wrapper, whose program is still writing its checkpoint. */
    if (grace == GRACE_UNLIMITED)
        return kn_background_is_awaited(false);
    if (ending == KN_END_FINISH)
        return kn_background_is_awaited(!kn_agent.identity.ends_step);
    return grace != GRACE_OVER && kn_rank_outputs_are_open();
}

void kn_agent_run(int orders_fd, int reports_fd)
{
    static const struct kn_tree_owner owner = {relay_line, report_fault, kn_agent_note,
                                               kn_agent_run};
    /* Under another name, it survives `killall -9 mpiexec` and can clear up. */
    prctl(PR_SET_NAME, KN_AGENT_NAME);
    kn_tree_init(&owner);
    listen_to_signals();
    kn_process_become_supervisor();
    reports =
        (struct kn_writer){.fd = kn_make_nonblocking(reports_fd), .progressed = limit_backlog};
    kn_reader_open(&orders, orders_fd, read_orders);

    while (has_work_here() || !kn_tree_is_empty()) {
        kn_loop_turn();
        /* The reports of one turn leave together, and wake the launcher once. */
        kn_writer_flush(&reports);
    }
    kn_signalling_stop();
    if (ending == KN_END_FINISH && !kn_agent.running_ranks)
        kn_background_leave();
    else
        kn_process_kill_descendants(false);
    kn_rank_outputs_close();
    for (kn_writer_flush(&reports); reports.bytes.size; kn_writer_flush(&reports))
        kn_loop_turn();
    _exit(EXIT_SUCCESS);
}
