#include "launcher/losses.h"

#include "launcher/ranks.h"

/* For an srun or ssh to end by itself, and again after SIGTERM, on which srun cancels its step. */
#define TIME_FOR_COMMANDS (500 * KN_MILLISECOND)

static void kill_commands(struct kn_timer *timer)
{
    kn_tree_kill(&KN_CONTAINER(timer, struct kn_launcher, agents.command_timer)->tree);
}

static void end_commands(struct kn_timer *timer)
{
    kn_tree_cut(&KN_CONTAINER(timer, struct kn_launcher, agents.command_timer)->tree);
    kn_timer_start(timer, TIME_FOR_COMMANDS, kill_commands);
}

/* A command that still runs once all other agents have left waits only for a lost host. */
static void stop_waiting_for_lost(struct kn_agents *agents)
{
    if (agents->lost && agents->lost + agents->left == agents->count)
        kn_timer_start(&agents->command_timer, TIME_FOR_COMMANDS, end_commands);
}

void kn_losses_on_leaving(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    kn_agents_get(launcher, report->agent)->has_left = true;
    launcher->agents.left++;
    stop_waiting_for_lost(&launcher->agents);
}

static void lose(struct kn_launcher *launcher, struct kn_agent_record *agent, const char *why)
{
    agent->is_lost = true;
    /* One that is only cut off may get this when its host comes back. */
    kn_tree_send(&launcher->tree,
                 &(struct kn_control_message){.type = KN_ORDER_LEAVE, .agent = agent->number});
    launcher->blocked_ranks -= agent->blocked_ranks;
    kn_input_close_readers(launcher, agent->number);
    for (struct kn_job_world *world = launcher->newest_world, *older; world; world = older) {
        older = world->older;
        kn_ranks_on_lost(launcher, world, agent->number, why);
    }
    kn_roll_call_strike(launcher, agent);
    launcher->agents.lost += !agent->has_left;
    stop_waiting_for_lost(&launcher->agents);
}

static void lose_queued(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, agents.loss_timer);
    for (uint32_t number = 0; number < launcher->agents.count; number++) {
        struct kn_agent_record *agent = kn_agents_get(launcher, number);
        if (!agent->why_lost || agent->is_lost)
            continue;
        struct kn_pool scratch = {0}, *previous = kn_pool_use(&scratch);
        lose(launcher, agent, agent->why_lost);
        kn_pool_use(previous);
        kn_pool_free(&scratch);
    }
}

void kn_losses_on_lost(struct kn_tree *tree, uint32_t first, size_t count, const char *why)
{
    struct kn_launcher *launcher = KN_CONTAINER(tree, struct kn_launcher, tree);
    if (!kn_launcher_is_tolerant(launcher)) {
        launcher->lost_an_agent = true;
        kn_ending_record_loss(launcher, why);
        kn_ending_stop(launcher);
        return;
    }
    /* A command that cannot be run fails while its world is still being set up. */
    why = kn_pool_copy_to(NULL, why);
    for (uint32_t number = first; number < first + count; number++)
        kn_agents_get(launcher, number)->why_lost =
            kn_agents_get(launcher, number)->why_lost ?: why;
    kn_timer_start(&launcher->agents.loss_timer, 0, lose_queued);
}

/* A host that shuts down signals only its own agent, and a batch system signals them all. */
static bool are_all_signalled(const struct kn_launcher *launcher)
{
    for (uint32_t number = 0; number < launcher->agents.count; number++) {
        const struct kn_agent_record *agent = kn_agents_get(launcher, number);
        if (!agent->is_signalled && agent->running_ranks)
            return false;
    }
    return true;
}

void kn_losses_on_signalled(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    struct kn_agent_record *agent = kn_agents_get(launcher, report->agent);
    const int number = (int)report->value;
    if (kn_launcher_is_tolerant(launcher) && kn_signal_ends_job(number)) {
        agent->is_signalled = true;
        if (!are_all_signalled(launcher))
            return;
    }
    kn_ending_take_signal(launcher, number, kn_pool_format("the agent on %s", agent->login.host));
}
