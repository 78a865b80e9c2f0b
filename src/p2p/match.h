/* The matching engine: queues that find their oldest match in constant time at any depth.
 *
 * Most matches are near the front, so a queue is a list, and only a search that goes deep hashes
 * the entries that are not hashed yet. The cost of hashing an entry is paid once. */
#pragma once

#include <mpi.h>

#include "base/list.h"

enum { KN_MATCH_KEYS = 3 };

/* The entries whose keys share a bucket form a circle with it, oldest first. */
struct kn_bucket_link {
    struct kn_bucket_link *next, *previous;
};

struct kn_match_entry {
    struct kn_link link;
    int source, tag;
    /* One bit for each kind of key under which it is hashed. */
    unsigned hashed;
    uint64_t order;
    struct kn_bucket_link bucket_links[KN_MATCH_KEYS];
};

/* Either receives, which may have wildcards, or messages. A zeroed queue is empty. */
struct kn_queue {
    struct kn_list entries;
    struct kn_queue_index *index;
};

KN_INLINE struct kn_match_entry *kn_queue_first(const struct kn_queue *queue)
{
    return (struct kn_match_entry *)queue->entries.first;
}

KN_INLINE bool kn_matches(int wanted_source, int wanted_tag, int source, int tag)
{
    return (kn_likely(wanted_source == source) || wanted_source == MPI_ANY_SOURCE) &&
           (kn_likely(wanted_tag == tag) || wanted_tag == MPI_ANY_TAG);
}

KN_INLINE void kn_queue_append(struct kn_queue *queue, struct kn_match_entry *entry, int source,
                               int tag)
{
    entry->source = source;
    entry->tag = tag;
    entry->hashed = 0;
    kn_list_append(&queue->entries, &entry->link);
}

void kn_queue_unhash(struct kn_queue *queue, struct kn_match_entry *entry);

KN_INLINE void kn_queue_remove(struct kn_queue *queue, struct kn_match_entry *entry)
{
    kn_list_remove(&queue->entries, &entry->link);
    if (kn_unlikely(entry->hashed))
        kn_queue_unhash(queue, entry);
}

struct kn_match_entry *kn_queue_search_receives(struct kn_queue *queue, int source, int tag);
struct kn_match_entry *kn_queue_search_messages(struct kn_queue *queue, int source, int tag);

/* The oldest receive that takes a message with that source and tag, or NULL. */
KN_INLINE struct kn_match_entry *kn_queue_find_receive(struct kn_queue *queue, int source, int tag)
{
    struct kn_match_entry *first = kn_queue_first(queue);
    if (!first || kn_likely(kn_matches(first->source, first->tag, source, tag)))
        return first;
    return kn_queue_search_receives(queue, source, tag);
}

/* The oldest message that a receive with that source and tag takes, or NULL. */
KN_INLINE struct kn_match_entry *kn_queue_find_message(struct kn_queue *queue, int source, int tag)
{
    struct kn_match_entry *first = kn_queue_first(queue);
    if (!first || kn_likely(kn_matches(source, tag, first->source, first->tag)))
        return first;
    return kn_queue_search_messages(queue, source, tag);
}

/* Frees the index of a queue that is no longer needed. */
void kn_queue_destroy(struct kn_queue *queue);
