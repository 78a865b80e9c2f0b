#include "control/heartbeats.h"

#include "control/branch.h"

#define LEAST_INTERVAL (100 * KN_MILLISECOND)
/* Timers drift, so a healthy agent seems to miss one now and then. */
enum { MOST_MISSED = 8, MISSED_WHEN_HEALTHY = 2 };

static int64_t interval_of(const struct kn_launch_method *method)
{
    return KN_MAX(method->silence_ms * KN_MILLISECOND / MOST_MISSED, LEAST_INTERVAL);
}

int64_t kn_heartbeat_interval(const struct kn_launch_method *method)
{
    const bool is_needed = method->kind == KN_LAUNCH_SRUN || method->kind == KN_LAUNCH_SHELL;
    return is_needed && method->silence_ms ? interval_of(method) : 0;
}

static bool is_watched(const struct kn_branch *branch, size_t index)
{
    return kn_heartbeat_interval(&branch->setup.method) && !branch->is_abandoned &&
           !branch->silent_hosts[index] && !branch->agents[index].is_lost;
}

/* Slurm suspends a job's steps, but not an mpiexec under salloc. If all nodes are truly down, it
 * ends the steps itself. */
static bool may_be_suspended(const struct kn_tree *tree)
{
    for (const struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        for (size_t i = 0; i < branch->login_count; i++)
            if (is_watched(branch, i) &&
                (branch->setup.method.kind != KN_LAUNCH_SRUN ||
                 branch->agents[i].missed_heartbeats <= MISSED_WHEN_HEALTHY))
                return false;
    return true;
}

/* Counted in checks, so that the time for which mpiexec is stopped is left out. */
static void check_agents(struct kn_timer *timer)
{
    struct kn_tree *tree = KN_CONTAINER(timer, struct kn_tree, heartbeat_timer);
    if (tree->ending)
        return;
    kn_heartbeats_watch(tree, &tree->branches->setup.method);
    /* While the loop is congested, heartbeats wait unread. */
    if (kn_loop_congested() || may_be_suspended(tree))
        return;
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        for (size_t i = 0; i < branch->login_count; i++)
            if (is_watched(branch, i) && ++branch->agents[i].missed_heartbeats > MOST_MISSED)
                kn_branch_lose_agent(branch, i, KN_SILENT_AGENT);
}

void kn_heartbeats_watch(struct kn_tree *tree, const struct kn_launch_method *method)
{
    if (method->silence_ms)
        kn_timer_start(&tree->heartbeat_timer, interval_of(method), check_agents);
}
