#include "agent/ending.h"

#include <sys/wait.h>

#include "agent/pmi.h"
#include "agent/reports.h"
#include "agent/worlds.h"
#include "control/pmi_request.h"

#define TIME_FOR_LAUNCHER (5 * KN_SECOND)
#define TIME_FOR_SLURM (2 * KN_SECOND)
/* In which a filter such as tee can pass on a dead rank's last output. */
#define TIME_FOR_REMAINS KN_SECOND

/* A group's number is free for reuse once its last member is reaped, which as a rule this process
 * does. */
static void signal_remains(struct kn_agent_ending *ending, int number)
{
    for (size_t i = ending->remain_count; i-- > 0;)
        if (kill(-ending->remains[i], number) < 0 || number == SIGKILL)
            ending->remains[i] = ending->remains[--ending->remain_count];
}

void kn_agent_kill_remains(struct kn_agent *agent)
{
    signal_remains(&agent->ending, SIGKILL);
}

static void end_remains(struct kn_timer *timer)
{
    kn_agent_kill_remains(KN_CONTAINER(timer, struct kn_agent, ending.remains_timer));
}

static void add_remains(struct kn_agent_ending *ending, pid_t group)
{
    if (kill(-group, 0) < 0)
        return;
    KN_APPEND(ending->remains, ending->remain_count) = group;
    kn_timer_start(&ending->remains_timer, TIME_FOR_REMAINS, end_remains);
}

static void rank_ended(struct kn_rank *rank, int wait_status)
{
    const pid_t group = rank->pid;
    rank->pid = 0;
    rank->local->agent->running_ranks--;
    /* Its last requests, such as finalize or abort, decide what its end means. */
    kn_pmi_drain(rank);
    kn_pmi_close(rank);
    kn_agent_set_blocked(rank, false);
    if (kn_rank_death_is_covered(rank, wait_status)) {
        kn_pmi_excuse(rank);
        add_remains(&rank->local->agent->ending, group);
    }
    kn_agent_report_end(rank, wait_status);
    kn_local_world_release(rank->local);
}

void kn_agent_reap(struct kn_agent *agent)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        kn_tree_reaped(&agent->tree, pid, wait_status);
        kn_signalling_reaped(agent, pid);
        kn_background_reaped(agent);
        for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older)
            if (rank->pid == pid)
                rank_ended(rank, wait_status);
    }
    signal_remains(&agent->ending, 0);
}

static void end_grace(struct kn_timer *timer)
{
    struct kn_agent *agent = KN_CONTAINER(timer, struct kn_agent, ending.grace_timer);
    agent->ending.grace = KN_GRACE_OVER;
}

void kn_agent_begin_ending(struct kn_agent *agent, enum kn_end how, int signal_number,
                           uint32_t seconds)
{
    kn_agent_reap(agent);
    agent->ending.how = how;
    agent->ending.grace = seconds == KN_EVERY ? KN_GRACE_UNLIMITED
                          : seconds           ? KN_GRACE_RUNNING
                                              : KN_GRACE_OVER;
    kn_timer_stop(&agent->ending.grace_timer);
    if (agent->ending.grace == KN_GRACE_RUNNING)
        kn_timer_start(&agent->ending.grace_timer, seconds * KN_SECOND, end_grace);
    if (how == KN_END_FINISH && agent->ending.grace == KN_GRACE_OVER)
        kn_background_give_up(agent, "the job's time limit has come");
    if (signal_number == SIGKILL) {
        kn_signal_ranks_now(agent, KN_EVERY, SIGKILL);
    } else if (signal_number) {
        kn_signal_ranks_once(agent, signal_number, KN_SIGNAL_FROM_LAUNCHER);
    }
    if (how == KN_END_STOP)
        kn_signalling_send_now(agent, signal_number);
}

static void kill_ranks(struct kn_agent *agent)
{
    kn_agent_begin_ending(agent, KN_END_STOP, SIGKILL, 0);
}

static void end_without_order(struct kn_timer *timer)
{
    struct kn_agent *agent = KN_CONTAINER(timer, struct kn_agent, ending.abort_timer);
    if (agent->ending.how == KN_END_NOT_YET)
        kill_ranks(agent);
}

void kn_agent_expect_end(struct kn_agent *agent)
{
    kn_timer_start(&agent->ending.abort_timer, TIME_FOR_LAUNCHER, end_without_order);
}

static void end_without_launcher(struct kn_timer *timer)
{
    struct kn_agent *agent = KN_CONTAINER(timer, struct kn_agent, ending.slurm_timer);
    if (agent->ending.is_by_slurm)
        kn_agent_begin_ending(agent, KN_END_INTERRUPT, 0, KN_EVERY);
    else
        kill_ranks(agent);
}

/* When Slurm ends a job, the batch script dies of SIGTERM and takes mpiexec with it. The ranks
 * still have the time that Slurm allows, and this node's SIGTERM may be on its way. */
void kn_agent_lose_launcher(struct kn_agent *agent)
{
    kn_tree_cut(&agent->tree);
    kn_writer_detach(&agent->reports);
    agent->has_lost_launcher = true;
    for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older)
        if (rank->awaits_launcher && rank->stage != KN_STAGE_ABORTED)
            kn_pmi_answer(rank, kn_view_of_text(KN_PMI_NO));
    if (agent->identity.is_slurm_task)
        kn_timer_start(&agent->ending.slurm_timer, TIME_FOR_SLURM, end_without_launcher);
    else
        kill_ranks(agent);
}

bool kn_agent_has_work(struct kn_agent *agent)
{
    if (agent->ending.how <= KN_END_CHECKPOINT)
        return true;
    if (agent->running_ranks)
        return agent->ending.grace != KN_GRACE_OVER;
    /* A signal may have ended only a wrapper, whose program is still writing its checkpoint. */
    if (agent->ending.grace == KN_GRACE_UNLIMITED)
        return kn_background_is_awaited(agent, false);
    if (agent->ending.how == KN_END_FINISH)
        return kn_background_is_awaited(agent, !agent->identity.ends_step);
    return agent->ending.grace != KN_GRACE_OVER && kn_rank_outputs_are_open(agent);
}
