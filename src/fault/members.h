/* The processes of a communicator under numbers on which all agree: the ranks, or for an
 * intercommunicator those of one group and then those of the other. */
#pragma once

#include "comm/comm.h"
#include "p2p/packet.h"

struct kn_members {
    /* Not retained. The second is NULL for an intracommunicator. */
    struct kn_group *groups[2];
    int size, self;
    /* Which of the two groups is the local one. */
    int own_side;
};

struct kn_members kn_members_of(const struct kn_comm *comm);

KN_INLINE int kn_members_side(const struct kn_members *members, int member)
{
    return member >= members->groups[0]->procs.size;
}

int kn_members_proc(const struct kn_members *members, int member);
/* Or MPI_UNDEFINED. */
int kn_members_find(const struct kn_members *members, int proc);

/* Sends a copy from the held endpoint. If it `is_unexpected`, a process of this node that is
 * outside MPI has its progress thread woken. */
void kn_send_notice(int proc, const struct kn_header *header, const void *payload,
                    bool is_unexpected);
