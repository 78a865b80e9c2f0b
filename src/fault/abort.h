/* MPI_Abort of part of a job that tolerates failures. */
#pragma once

#include "fault/members.h"

/* Ends the communicator's processes with that status, and this one last. It returns, having done
 * nothing, if no other process of the job would be left. It takes the communicator's lock. */
void kn_abort_members(struct kn_comm *comm, int status, int errorcode);

kn_packet_handler kn_abort_arrived;
