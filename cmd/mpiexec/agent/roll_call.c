#include "agent/roll_call.h"

#include "agent/reports.h"
#include "common/procfs.h"

/* Less than the launcher's patience. A program's first thread may exit long before the others. */
#define TIME_TO_DIE (2 * KN_SECOND)
#define POLL_INTERVAL (2 * KN_MILLISECOND)

/* The other ranks learn of a death as it begins, and the agent once the memory is freed. */
static bool has_dying_rank(const struct kn_agent *agent)
{
    struct kn_procfs_state state;
    for (const struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older)
        if (rank->pid && rank->stage == KN_STAGE_INITIALIZED &&
            kn_procfs_inspect(rank->mpi_pid, &state) && state.is_exiting)
            return true;
    return false;
}

static void try_to_answer(struct kn_timer *timer)
{
    struct kn_agent *agent = KN_CONTAINER(timer, struct kn_agent, roll_call.timer);
    if (kn_now() < agent->roll_call.deadline && has_dying_rank(agent)) {
        kn_timer_start(timer, POLL_INTERVAL, try_to_answer);
        return;
    }
    kn_agent_reap(agent);
    kn_agent_report(agent, (struct kn_control_message){.type = KN_REPORT_PRESENT,
                                                       .value = agent->roll_call.number});
}

void kn_agent_answer_roll_call(struct kn_agent *agent, uint32_t number)
{
    agent->roll_call.number = number;
    agent->roll_call.deadline = kn_now() + TIME_TO_DIE;
    kn_timer_start(&agent->roll_call.timer, 0, try_to_answer);
}
