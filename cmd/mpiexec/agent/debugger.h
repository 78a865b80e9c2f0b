/* The agent's part in launcher/debugger.h. All of it is only for the first world. */
#pragma once

#include "agent/state.h"

/* Once all of this host's ranks have started. */
void kn_agent_report_processes(const struct kn_local_world *local);

/* That process has called MPI_Init. It may be a descendant of the one that was started, or run
 * another program by now. `pid` is as it sees itself, or empty. */
void kn_agent_note_mpi_process(struct kn_rank *rank, const char *pid);

/* The rank waits in MPI_Init, for an answer. */
void kn_agent_report_held(const struct kn_rank *rank);
