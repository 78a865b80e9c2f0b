/* Agreements on a communicator: consensus.h's protocol in packets, which a fault does not stop. */
#pragma once

#include "fault/consensus.h"
#include "fault/members.h"

/* A barrier and an AND among the survivors, also on a revoked communicator. An intercommunicator
 * gets the remote group's. `any_failed` is the same on all. */
void kn_agree_among_survivors(struct kn_comm *comm, int *flag, bool *any_failed);

/* The same for MPI_Finalize, which also ends when a rank has left the job after it. */
void kn_agree_at_end(struct kn_comm *everyone, int *flag);

/* Runs in a task, once the absentees are known as failed. It may set the request's error. */
typedef void kn_decision_handler(struct kn_comm *comm, const struct kn_vote *decision,
                                 struct kn_request *request, void *argument);

/* With the communicator's lock. The request completes after the handler. `is_awaited` says
 * that the caller waits for it next, which saves setting a timer for the progress thread. */
struct kn_request *kn_agreement_start(struct kn_comm *comm, int flag, const uint64_t ids[2],
                                      kn_decision_handler *decided, void *argument,
                                      bool is_awaited);

/* After a failure. */
void kn_agreements_advance_soon(struct kn_endpoint *endpoint);

kn_packet_handler kn_agreement_arrived;
kn_long_packet_handler kn_agreement_arriving;
