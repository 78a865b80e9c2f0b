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
