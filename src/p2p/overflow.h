/* Once an endpoint holds many unexpected messages, further ones stay out of the queue, where an RTS
 * or a short message would take many times the memory. They go in an overflow: a compact list that
 * hangs from its head, their sender's last message in the queue. So a queue with an overflow is
 * never empty, and whatever it has that matches is older. */
#pragma once

#include "p2p/flow_control.h"
#include "p2p/unexpected.h"

/* The longest message that is worth keeping without a struct kn_unexpected. */
enum { KN_COMPACT_PAYLOAD = 512 };

/* Makes a message a head. It is its sender's last in that queue. */
void kn_overflow_begin(struct kn_queue *queue, struct kn_unexpected *head);

/* NULL if that sender has no head there. */
struct kn_overflow *kn_overflow_of(const struct kn_queue *queue, int source);

/* Adds an RTS that need not be fetched at once, or a short message that is at `payload`; else
 * returns false. */
bool kn_overflow_add_compactly(struct kn_overflow *overflow, const struct kn_peer *peer,
                               const struct kn_header *header, size_t bytes, const void *payload);
/* Adds any message. */
void kn_overflow_add(struct kn_overflow *overflow, struct kn_unexpected *message, int tag);

/* kn_unexpected_fetch() of the entries that are throttled, as far as flow control allows. It makes
 * those that were fetched before compact again. */
void kn_overflow_fetch(struct kn_overflow *overflow);

/* For a head that has left its queue: the first entry takes its place. */
void kn_overflow_replace_head(struct kn_unexpected *head);

/* For a search that found nothing in the queue. */
bool kn_overflow_peek(struct kn_queue *queue, int source, int tag, struct kn_status *status);
struct kn_unexpected *kn_overflow_take(struct kn_queue *queue, int source, int tag);

/* The entry that a KN_PACKET_CANCEL names, or NULL. */
struct kn_unexpected *kn_overflow_take_rts(struct kn_queue *queue, const struct kn_peer *peer,
                                           const struct kn_header *header);

/* Takes a message out of its queue. */
KN_INLINE void kn_unexpected_unqueue(struct kn_queue *queue, struct kn_unexpected *message)
{
    kn_queue_remove(queue, &message->match);
    if (kn_unlikely(message->overflow))
        kn_overflow_replace_head(message);
}

/* Takes the oldest message that a receive with that source and tag matches, if there is one. */
KN_INLINE struct kn_unexpected *kn_unexpected_take(struct kn_queue *queue, int source, int tag)
{
    if (!kn_queue_first(queue))
        return NULL;
    struct kn_unexpected *message =
        (struct kn_unexpected *)kn_queue_find_message(queue, source, tag);
    if (message)
        kn_unexpected_unqueue(queue, message);
    else if (kn_unlikely(kn_held_flow()->overflow_entries))
        return kn_overflow_take(queue, source, tag);
    return message;
}
