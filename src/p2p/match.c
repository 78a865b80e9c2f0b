#include "p2p/match.h"

#include "base/memory.h"

/* Walking this many entries costs about as much as hashing one. */
enum { SHORT_SEARCH = 8 };

/* A receive is hashed as it is, wildcards and all. A message is also hashed with its source, or
 * its tag, replaced by the wildcard. */
enum key_kind { AS_IT_IS, WITHOUT_SOURCE, WITHOUT_TAG };

struct table {
    struct kn_bucket_link *buckets;
    /* There are at least as many buckets as entries, and their number is a power of two. */
    size_t size, entries;
};

struct kn_queue_index {
    struct table tables[KN_MATCH_KEYS];
    uint64_t next_order;
    size_t wildcards;
};

KN_INLINE uint64_t key_of(int source, int tag, enum key_kind kind)
{
    return (uint64_t)(uint32_t)(kind == WITHOUT_TAG ? MPI_ANY_TAG : tag) << 32 |
           (uint32_t)(kind == WITHOUT_SOURCE ? MPI_ANY_SOURCE : source);
}

/* The multiplier's halves, the golden ratio and the root of two, spread runs of sources and tags.
 */
KN_INLINE struct kn_bucket_link *bucket_of(const struct table *table, uint64_t key)
{
    return &table->buckets[key * UINT64_C(0x9e3779b96a09e667) >>
                           (64 - __builtin_ctzll(table->size))];
}

KN_INLINE bool has_wildcard(const struct kn_match_entry *entry)
{
    return entry->source == MPI_ANY_SOURCE || entry->tag == MPI_ANY_TAG;
}

KN_INLINE void insert(struct table *table, struct kn_match_entry *entry, enum key_kind kind)
{
    struct kn_bucket_link *bucket = bucket_of(table, key_of(entry->source, entry->tag, kind));
    struct kn_bucket_link *circle = &entry->bucket_links[kind];
    circle->next = bucket;
    circle->previous = bucket->previous;
    bucket->previous->next = circle;
    bucket->previous = circle;
}

KN_INLINE void unhash(struct kn_queue_index *index, struct kn_match_entry *entry,
                      enum key_kind kind)
{
    const struct kn_bucket_link *circle = &entry->bucket_links[kind];
    circle->previous->next = circle->next;
    circle->next->previous = circle->previous;
    index->tables[kind].entries--;
}

KN_HOT void kn_queue_unhash(struct kn_queue *queue, struct kn_match_entry *entry)
{
    queue->index->wildcards -= has_wildcard(entry);
#pragma GCC unroll 3
    for (enum key_kind kind = AS_IT_IS; kind <= WITHOUT_TAG; kind++)
        if (entry->hashed >> kind & 1)
            unhash(queue->index, entry, kind);
}

KN_INLINE bool is_hashed(const struct kn_link *link, enum key_kind kind)
{
    return ((const struct kn_match_entry *)link)->hashed >> kind & 1;
}

/* Doubles the table, and puts back what was hashed. */
static KN_NOINLINE void grow(struct kn_queue *queue, enum key_kind kind)
{
    struct table *table = &queue->index->tables[kind];
    free(table->buckets);
    table->size = KN_MAX(2 * table->size, 4 * SHORT_SEARCH);
    table->buckets = kn_allocate(table->size, sizeof *table->buckets);
    for (size_t i = 0; i < table->size; i++)
        table->buckets[i].next = table->buckets[i].previous = &table->buckets[i];
    for (struct kn_link *link = queue->entries.first; is_hashed(link, kind); link = link->next)
        insert(table, (struct kn_match_entry *)link, kind);
}

/* The entries that are not hashed yet are always the newest. */
static KN_NOINLINE void hash_newest(struct kn_queue *queue, enum key_kind kind)
{
    if (!queue->index)
        queue->index = KN_NEW(struct kn_queue_index);
    struct kn_queue_index *index = queue->index;
    struct table *table = &index->tables[kind];
    struct kn_link *link = queue->entries.first;
    if (table->entries)
        for (link = queue->entries.last; !is_hashed(link->previous, kind);)
            link = link->previous;
    for (; link; link = link->next) {
        struct kn_match_entry *entry = (struct kn_match_entry *)link;
        if (kn_unlikely(table->entries++ == table->size))
            grow(queue, kind);
        insert(table, entry, kind);
        entry->hashed |= 1U << kind;
        entry->order = index->next_order++;
        index->wildcards += has_wildcard(entry);
    }
}

/* The oldest entry with that key, in a queue that is not empty. */
KN_INLINE struct kn_match_entry *look_up(struct kn_queue *queue, uint64_t key, enum key_kind kind)
{
    if (kn_unlikely(!is_hashed(queue->entries.last, kind)))
        hash_newest(queue, kind);
    struct kn_bucket_link *bucket = bucket_of(&queue->index->tables[kind], key);
    for (struct kn_bucket_link *circle = bucket->next; circle != bucket; circle = circle->next) {
        struct kn_match_entry *entry =
            KN_CONTAINER(circle - kind, struct kn_match_entry, bucket_links);
        if (kn_likely(key_of(entry->source, entry->tag, kind) == key))
            return entry;
    }
    return NULL;
}

/* Says whether the front of the queue settles the search. */
KN_INLINE bool search_front(const struct kn_queue *queue, int source, int tag, bool of_receives,
                            struct kn_match_entry **found)
{
    struct kn_match_entry *entry = kn_queue_first(queue);
    for (int i = 0; entry; i++, entry = (struct kn_match_entry *)entry->link.next) {
        if (i == SHORT_SEARCH || entry->hashed)
            return false;
        if (of_receives ? kn_matches(entry->source, entry->tag, source, tag)
                        : kn_matches(source, tag, entry->source, entry->tag))
            break;
    }
    *found = entry;
    return true;
}

static struct kn_match_entry *older(struct kn_match_entry *a, struct kn_match_entry *b)
{
    return a && (!b || a->order < b->order) ? a : b;
}

static KN_NOINLINE struct kn_match_entry *
or_older_wildcard(struct kn_match_entry *found, struct kn_queue *queue, int source, int tag)
{
    const uint64_t keys[] = {key_of(source, tag, WITHOUT_SOURCE), key_of(source, tag, WITHOUT_TAG),
                             key_of(MPI_ANY_SOURCE, tag, WITHOUT_TAG)};
    for (size_t i = 0; i < KN_LENGTH(keys); i++)
        found = older(found, look_up(queue, keys[i], AS_IT_IS));
    return found;
}

struct kn_match_entry *kn_queue_search_receives(struct kn_queue *queue, int source, int tag)
{
    struct kn_match_entry *found;
    if (search_front(queue, source, tag, true, &found))
        return found;
    found = look_up(queue, key_of(source, tag, AS_IT_IS), AS_IT_IS);
    return kn_unlikely(queue->index->wildcards) ? or_older_wildcard(found, queue, source, tag)
                                                : found;
}

/* With both wildcards the first message matches, so no search comes here. */
struct kn_match_entry *kn_queue_search_messages(struct kn_queue *queue, int source, int tag)
{
    struct kn_match_entry *found;
    if (search_front(queue, source, tag, false, &found))
        return found;
    enum key_kind kind = source == MPI_ANY_SOURCE ? WITHOUT_SOURCE
                         : tag == MPI_ANY_TAG     ? WITHOUT_TAG
                                                  : AS_IT_IS;
    return look_up(queue, key_of(source, tag, kind), kind);
}

void kn_queue_destroy(struct kn_queue *queue)
{
    for (int kind = 0; queue->index && kind < KN_MATCH_KEYS; kind++)
        free(queue->index->tables[kind].buckets);
    free(queue->index);
}
