/* Messages that arrived before their receives. */
#pragma once

#include "p2p/packet.h"

struct kn_unexpected {
    struct kn_match_entry match;
    struct kn_peer *peer;
    size_t bytes;
    /* While only its RTS has come: the address for a single copy; else 0. */
    uint64_t address;
    /* Of a send that waits for an answer; else 0. */
    uint32_t token;
    /* Whether that is an RTS that may be fetched; or a KN_PACKET_SYNCHRONOUS, which has its data.
     */
    bool is_throttled, is_synchronous;
    bool incomplete;
    /* Whether its sender failed, or it was given up, before all of it had come. */
    bool is_lost;
    /* The receive that matched it while it was incomplete. */
    struct kn_request *receive;
    /* If it is the head of one; see overflow.h. */
    struct kn_overflow *overflow;
    /* Holds the message: in `payload`, or in memory of its own if it was throttled. */
    struct kn_destination destination;
    char payload[];
};

/* A message of that many bytes, in no queue, with room for them unless it has a send's token. */
struct kn_unexpected *kn_unexpected_allocate(struct kn_peer *peer, size_t bytes, uint32_t token);

/* Queues the message of that packet, which has that many bytes. They are at `payload` if they have
 * come whole. The result is NULL for one that is kept in an overflow's compact form. */
struct kn_unexpected *kn_unexpected_create(struct kn_queue *queue, struct kn_peer *peer,
                                           const struct kn_header *header, size_t bytes,
                                           const void *payload);

/* Turns a throttled one into one that has room and is incomplete. Returns the send's token. */
uint32_t kn_unexpected_make_room(struct kn_unexpected *message);

/* Answers the RTS of a throttled one, with no receive. It is in receive.c. */
void kn_unexpected_fetch(struct kn_unexpected *message);

/* It must be out of its queue. */
void kn_unexpected_destroy(struct kn_unexpected *message);

/* Drops the queue's messages, but for those that a transport is filling, and those whose sender
 * waits for an answer: it cancels them itself. */
void kn_unexpected_discard(struct kn_queue *queue);

/* For one of a revoked communicator that is in no queue: fails its send. It is then lost. */
void kn_unexpected_give_up(struct kn_unexpected *message);

KN_INLINE struct kn_status kn_unexpected_status(const struct kn_unexpected *message)
{
    return (struct kn_status){message->match.source, message->match.tag,
                              .bytes = (MPI_Count)message->bytes};
}
