/* Queuing reports for the launcher. They are sent at the end of the event loop's turn. */
#pragma once

#include "agent/state.h"

void kn_agent_report(struct kn_agent *agent, struct kn_control_message report);
void kn_agent_report_on(const struct kn_rank *rank, enum kn_control_message_type type,
                        uint32_t value, struct kn_view body);

/* A line for the user. */
void kn_agent_note(struct kn_agent *agent, const char *line);

/* Whether that end is a death which fault tolerance covers. */
bool kn_rank_death_is_covered(const struct kn_rank *rank, int wait_status);

/* Leaves out the ranks that the agent itself has ended. */
void kn_agent_report_end(const struct kn_rank *rank, int wait_status);

/* Whether a rank only waits in MPI is reported once the launcher has asked for that. */
void kn_agent_set_blocked(struct kn_rank *rank, bool is_blocked);
void kn_agent_start_reporting_blocked(struct kn_agent *agent);
