/* What is kept for a communicator that has had a failure or an agreement. Its lock guards it. */
#pragma once

#include "fault/members.h"
#include "wireup/failed.h"

struct kn_fault_state {
    struct kn_object object;
    struct kn_members members;
    /* Those that have failed, in the order in which this process learnt of them. The user has
     * acknowledged the first so many. */
    struct kn_failed_member {
        int member;
        /* In the list of failed processes. */
        int place;
    } * failed;
    int failed_count, acknowledged;
    /* How much of that list has been looked at. */
    int failures_seen;
    /* The agreements that have begun. */
    uint32_t agreements;
};

/* Of an open communicator, up to date with the list of failed processes. */
struct kn_fault_state *kn_fault_state(struct kn_comm *comm);

/* As kn_comm_base_set_fault(), also for an intercommunicator's local one. A revocation stays. */
void kn_comm_set_fault(struct kn_comm *comm, int class);

/* The layers above define these. They follow a member's failure, and a fault. They may be called
 * from a packet handler. */
void kn_coll_note_fault(struct kn_comm *comm);
void kn_rma_note_fault(struct kn_comm *comm);
