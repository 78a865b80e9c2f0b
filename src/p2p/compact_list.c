#include "p2p/compact_list.h"

#include "base/compiler.h"
#include "base/log.h"
#include "base/memory.h"

enum { SMALLEST = 64, PLACES_PER_CHAIN = 8 };

/* The followers whose tags leave one remainder, oldest first, by their places plus one. */
struct kn_compact_chain {
    uint32_t first, last;
};

/* An odd number spreads tags that differ only in their high bits. */
static uint32_t chain_count(const struct kn_compact_list *followers)
{
    return followers->capacity / PLACES_PER_CHAIN | 1;
}

static struct kn_compact_chain *chain_of(const struct kn_compact_list *followers, int tag)
{
    return &followers->chains[(uint32_t)tag % chain_count(followers)];
}

static void append(struct kn_compact_list *followers, struct kn_compact_entry follower)
{
    struct kn_compact_chain *chain = chain_of(followers, follower.tag);
    follower.next = 0;
    followers->items[followers->end++] = follower;
    *(chain->first ? &followers->items[chain->last - 1].next : &chain->first) = followers->end;
    chain->last = followers->end;
}

/* Closes the gaps, and leaves room for as many again. */
static void rebuild(struct kn_compact_list *followers)
{
    uint32_t count = 0;
    for (uint32_t i = followers->begin; i < followers->end; i++)
        if (followers->items[i].message)
            followers->items[count++] = followers->items[i];
    if (count > UINT32_MAX / 2)
        kn_fatal("one rank has sent over 2^31 messages that were not received");
    followers->capacity = KN_MAX(2 * count, SMALLEST);
    followers->items =
        kn_reallocate(followers->items, followers->capacity, sizeof *followers->items);
    free(followers->chains);
    followers->chains = kn_allocate(chain_count(followers), sizeof *followers->chains);
    for (followers->begin = followers->end = 0; followers->end < count;)
        append(followers, followers->items[followers->end]);
}

void kn_compact_list_add(struct kn_compact_list *followers, struct kn_compact_entry follower)
{
    if (followers->end == followers->capacity)
        rebuild(followers);
    append(followers, follower);
}

struct kn_compact_entry *kn_compact_list_first(struct kn_compact_list *followers)
{
    for (; followers->begin < followers->end; followers->begin++)
        if (followers->items[followers->begin].message)
            return &followers->items[followers->begin];
    return NULL;
}

struct kn_compact_entry *kn_compact_list_find(struct kn_compact_list *followers, int tag,
                                              struct kn_compact_entry *after)
{
    if (!followers->end)
        return NULL;
    struct kn_compact_chain *chain = chain_of(followers, tag);
    uint32_t previous = after ? (uint32_t)(after - followers->items) + 1 : 0;
    for (uint32_t *link = after ? &after->next : &chain->first; *link;) {
        struct kn_compact_entry *follower = &followers->items[*link - 1];
        if (!follower->message) {
            *link = follower->next;
            if (!*link)
                chain->last = previous;
        } else if (follower->tag == tag) {
            return follower;
        } else {
            previous = *link;
            link = &follower->next;
        }
    }
    return NULL;
}

void kn_compact_list_destroy(struct kn_compact_list *followers)
{
    free(followers->items);
    free(followers->chains);
}
