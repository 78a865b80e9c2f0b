#include "agent/reports.h"

#include <sys/wait.h>

void kn_agent_report(struct kn_agent *agent, struct kn_control_message report)
{
    report.agent = agent->identity.agent;
    kn_control_message_put_lines(&agent->reports.bytes, &report);
}

void kn_agent_report_on(const struct kn_rank *rank, enum kn_control_message_type type,
                        uint32_t value, struct kn_view body)
{
    kn_agent_report(rank->local->agent, (struct kn_control_message){.type = type,
                                                                    .world = rank->local->id,
                                                                    .rank = rank->number,
                                                                    .value = value,
                                                                    .body = body});
}

void kn_agent_note(struct kn_agent *agent, const char *line)
{
    kn_agent_report(
        agent, (struct kn_control_message){.type = KN_REPORT_NOTE, .body = kn_view_of_text(line)});
}

bool kn_rank_death_is_covered(const struct kn_rank *rank, int wait_status)
{
    if (!rank->local->agent->identity.tolerates_failures)
        return false;
    if (rank->stage == KN_STAGE_INITIALIZED)
        return rank->barriers >= kn_world_start_barriers(&rank->local->world);
    if (rank->stage == KN_STAGE_INACTIVE)
        return WIFSIGNALED(wait_status);
    /* Any other failure after MPI_Finalize is the program's own. */
    return rank->stage == KN_STAGE_FINALIZED && WIFSIGNALED(wait_status) &&
           WTERMSIG(wait_status) == SIGKILL;
}

void kn_agent_report_end(const struct kn_rank *rank, int wait_status)
{
    const struct kn_agent *agent = rank->local->agent;
    /* Its peers see a killed rank's sockets close, and may end the job, before it can be reaped. */
    bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
    if (agent->ending.how > KN_END_CHECKPOINT &&
        (agent->ending.grace == KN_GRACE_OVER || !was_killed))
        return;
    struct kn_bytes body = {0};
    kn_bytes_put_number(&body, rank->stage);
    kn_bytes_put_number(&body, rank->inits);
    kn_bytes_put_number(&body, kn_rank_death_is_covered(rank, wait_status));
    kn_agent_report_on(rank, KN_REPORT_EXITED, (uint32_t)wait_status, kn_view_of_bytes(&body));
    kn_bytes_free(&body);
}

void kn_agent_set_blocked(struct kn_rank *rank, bool is_blocked)
{
    if (rank->local->agent->reports_blocked_ranks && is_blocked != rank->is_blocked)
        kn_agent_report_on(rank, KN_REPORT_BLOCKED, is_blocked, (struct kn_view){0});
    rank->is_blocked = is_blocked;
}

void kn_agent_start_reporting_blocked(struct kn_agent *agent)
{
    for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older)
        if (rank->is_blocked)
            kn_agent_report_on(rank, KN_REPORT_BLOCKED, true, (struct kn_view){0});
    agent->reports_blocked_ranks = true;
}
