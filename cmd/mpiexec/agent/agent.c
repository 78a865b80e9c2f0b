#include "agent/agent.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/pmi.h"
#include "agent/query.h"
#include "agent/reports.h"
#include "agent/start.h"
#include "agent/worlds.h"
#include "common/pool.h"
#include "control/process.h"
#include "control/signals.h"
#include "plan/variables.h"
#include "wireup/pmi/agent.h"

#define HEARTBEAT (10 * KN_SECOND)

static void relay_note(struct kn_tree *tree, const char *line)
{
    kn_agent_note(KN_CONTAINER(tree, struct kn_agent, tree), line);
}

static void report_fault(struct kn_tree *tree, uint32_t first, size_t count, const char *why)
{
    struct kn_agent *agent = KN_CONTAINER(tree, struct kn_agent, tree);
    kn_agent_report(
        agent, (struct kn_control_message){.type = KN_REPORT_FAULT, .body = kn_view_of_text(why)});
}

static void relay_line(struct kn_tree *tree, uint32_t sender, struct kn_view line)
{
    struct kn_agent *agent = KN_CONTAINER(tree, struct kn_agent, tree);
    kn_bytes_append(&agent->reports.bytes, line.data, line.size);
}

static void limit_backlog(struct kn_writer *writer)
{
    kn_loop_congest(writer->bytes.size);
}

/* A kernel notices that a connection is cut only when it has something to send. The launcher
 * ignores an empty line. */
static void send_heartbeat(struct kn_timer *timer)
{
    struct kn_agent *agent = KN_CONTAINER(timer, struct kn_agent, heartbeat);
    kn_bytes_append(&agent->reports.bytes, "\n", 1);
    const int64_t interval = agent->identity.heartbeat_interval;
    if (interval)
        kn_agent_report(agent, (struct kn_control_message){.type = KN_REPORT_PRESENT});
    if (!agent->identity.is_forked)
        kn_timer_start(&agent->heartbeat, KN_MIN(interval ?: HEARTBEAT, HEARTBEAT), send_heartbeat);
}

static void resume(struct kn_local_world *local)
{
    if (local->world.stop == KN_STOP_ON_EXEC)
        kn_signal_ranks_now(local->agent, local->id, SIGCONT);
    kn_pmi_resume(local);
}

static void handle_for_world(struct kn_local_world *local, const struct kn_control_message *order)
{
    if (!local)
        return;
    bool is_for_rank = order->type == KN_ORDER_REPLY || order->type == KN_ORDER_INPUT;
    for (uint32_t i = 0; is_for_rank && i < local->rank_count; i++)
        if (local->ranks[i].number == order->rank)
            (order->type == KN_ORDER_REPLY ? kn_pmi_answer : kn_rank_feed)(&local->ranks[i],
                                                                           order->body);
    if (order->type == KN_ORDER_RELEASE)
        kn_pmi_release(local, order->body);
    else if (order->type == KN_ORDER_RESUME)
        resume(local);
    else if (order->type == KN_ORDER_FORGET)
        kn_local_world_forget(local);
}

static void set_up(struct kn_agent *agent, struct kn_view setup)
{
    kn_tree_join(&agent->tree, setup, &agent->identity);
    /* The first report shows that the login worked. The newline ends any unfinished line of a login
     * script. */
    send_heartbeat(&agent->heartbeat);
    kn_agent_note(agent, "");
    if (!agent->identity.is_forked)
        kn_writer_flush(&agent->reports);
    if (agent->identity.is_slurm_task && !agent->identity.is_forked)
        kn_variables_leave_srun();
    if (agent->identity.has_called_back)
        kn_callback_watch_silence(&agent->silence, &agent->orders);
    if (agent->identity.is_started_by_flux)
        kn_variables_take_brokers_devices();
    if (agent->identity.is_in_batch_job || agent->identity.tolerates_failures)
        kn_signalling_start(agent);
}

static void handle_signal_order(struct kn_agent *agent, uint32_t world, int number)
{
    /* The launcher ends only that world. */
    if (number == SIGKILL)
        kn_timer_stop(&agent->ending.abort_timer);
    const sigset_t passed_on = kn_signals_passed_on();
    if (sigismember(&passed_on, number) == 1)
        kn_signal_ranks_once(agent, number, KN_SIGNAL_FROM_LAUNCHER);
    else
        kn_signal_ranks_now(agent, world, number);
}

static void handle_end_order(struct kn_agent *agent, int signal_number, struct kn_view body)
{
    enum kn_end how = kn_view_take_number(&body);
    kn_agent_begin_ending(agent, how, signal_number, kn_view_take_number(&body));
}

static void handle_order(struct kn_agent *agent, const struct kn_control_message *order)
{
    switch (order->type) {
    case KN_ORDER_SETUP:
        set_up(agent, order->body);
        break;
    case KN_ORDER_START:
        kn_local_world_start(agent, order);
        break;
    case KN_ORDER_RESIZE:
        kn_rank_terminals_resize(agent, order->value);
        break;
    case KN_ORDER_SIGNAL:
        handle_signal_order(agent, order->world, (int)order->value);
        break;
    case KN_ORDER_STEP_SIGNAL:
        kn_signal_ranks_once(agent, (int)order->value, KN_SIGNAL_FROM_STEP);
        break;
    case KN_ORDER_QUERY:
        kn_query_start(agent, order->value);
        break;
    case KN_ORDER_WATCH:
        kn_agent_start_reporting_blocked(agent);
        break;
    case KN_ORDER_ROLL_CALL:
        kn_agent_answer_roll_call(agent, order->value);
        break;
    case KN_ORDER_LEAVE:
        kn_agent_begin_ending(agent, KN_END_STOP, SIGKILL, 0);
        break;
    case KN_ORDER_END:
        handle_end_order(agent, (int)order->value, order->body);
        break;
    default:
        handle_for_world(kn_local_world_find(agent, order->world), order);
    }
}

static void read_orders(struct kn_reader *reader)
{
    struct kn_agent *agent = KN_CONTAINER(reader, struct kn_agent, orders);
    for (struct kn_control_message order; kn_control_message_take(&reader->bytes, &order);) {
        kn_tree_send(&agent->tree, &order);
        if (order.agent == KN_EVERY || order.agent == agent->identity.agent)
            handle_order(agent, &order);
    }
    if (!reader->open)
        kn_agent_lose_launcher(agent);
}

static void on_signal(void *context, int number)
{
    struct kn_agent *agent = context;
    if (number == SIGCHLD) {
        kn_agent_reap(agent);
        return;
    }
    bool ends_job = kn_signal_ends_job(number);
    agent->ending.is_by_slurm |= ends_job && agent->identity.is_slurm_task;
    if (agent->identity.is_in_batch_job || (ends_job && agent->identity.tolerates_failures))
        kn_signal_ranks_once(agent, number, KN_SIGNAL_FROM_OUTSIDE);
    if (agent->identity.is_in_batch_job || ends_job)
        kn_agent_report(agent, (struct kn_control_message){.type = KN_REPORT_SIGNALLED,
                                                           .value = (uint32_t)number});
}

static void listen_to_signals(struct kn_agent *agent)
{
    sigset_t signals = kn_signals_passed_on();
    sigaddset(&signals, SIGCHLD);
    kn_loop_init(signals, on_signal, agent);
}

void kn_agent_run(int orders_fd, int reports_fd)
{
    static const struct kn_tree_owner owner = {relay_line, report_fault, relay_note, kn_agent_run};
    /* Under another name, it survives `killall -9 mpiexec` and can clear up. */
    prctl(PR_SET_NAME, KN_AGENT_NAME);
    struct kn_agent *agent = kn_pool_alloc(1, sizeof *agent);
    agent->tree.owner = &owner;
    agent->on_abort = kn_agent_expect_end;
    listen_to_signals(agent);
    kn_process_become_supervisor();
    agent->reports =
        (struct kn_writer){.fd = kn_make_nonblocking(reports_fd), .progressed = limit_backlog};
    kn_reader_open(&agent->orders, orders_fd, read_orders);

    while (kn_agent_has_work(agent) || !kn_tree_is_empty(&agent->tree)) {
        kn_loop_turn();
        /* The reports of one turn leave together, and wake the launcher once. */
        kn_writer_flush(&agent->reports);
    }
    kn_signalling_stop(agent);
    kn_agent_kill_remains(agent);
    if (agent->ending.how == KN_END_FINISH && !agent->running_ranks)
        kn_background_leave(agent);
    else
        kn_process_kill_descendants(false);
    kn_rank_outputs_close(agent);
    if (agent->identity.tolerates_failures)
        kn_agent_report(agent, (struct kn_control_message){.type = KN_REPORT_LEAVING});
    for (kn_writer_flush(&agent->reports); agent->reports.bytes.size;
         kn_writer_flush(&agent->reports))
        kn_loop_turn();
    if (agent->identity.has_called_back)
        kn_callback_say_goodbye(agent->reports.fd);
    _exit(EXIT_SUCCESS);
}
