/* Revoking a communicator. A member that learns of it tells those 1, 2, 4 and so on places after
 * it, which takes logarithmic time.
 *
 * That no survivor is missed rests on the first of these alone: each member sees to it that the
 * next live one has been told, and takes another whenever that one dies, or answers that it does
 * not have the communicator. This duty outlasts MPI_Comm_free, until an agreement has told all. */
#pragma once

#include "fault/members.h"

kn_packet_handler kn_revoke_arrived;

void kn_revocations_note_failures(struct kn_endpoint *endpoint);

/* With its lock: revokes an open one in this process alone. */
void kn_comm_revoke_locally(struct kn_comm *comm);

/* The same for one whose survivors all know, so that this process need tell them no more. */
void kn_revocation_settle(struct kn_comm *comm);
