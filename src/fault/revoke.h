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

/* Revokes it without telling anybody, since all its survivors know. */
void kn_revocation_settle(struct kn_comm *comm);
