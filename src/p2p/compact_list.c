#include "p2p/compact_list.h"

#include "base/compiler.h"
#include "base/log.h"
#include "base/memory.h"

enum { SMALLEST = 64, PLACES_PER_CHAIN = 8 };

/* The entries whose tags leave one remainder, oldest first, by their places plus one. */
struct kn_compact_chain {
    uint32_t first, last;
};

/* An odd number spreads tags that differ only in their high bits. */
static uint32_t chain_count(const struct kn_compact_list *list)
{
    return list->capacity / PLACES_PER_CHAIN | 1;
}

static struct kn_compact_chain *chain_of(const struct kn_compact_list *list, int tag)
{
    return &list->chains[(uint32_t)tag % chain_count(list)];
}

static void append(struct kn_compact_list *list, struct kn_compact_entry entry)
{
    struct kn_compact_chain *chain = chain_of(list, entry.tag);
    entry.next = 0;
    list->items[list->end++] = entry;
    *(chain->first ? &list->items[chain->last - 1].next : &chain->first) = list->end;
    chain->last = list->end;
}

/* Closes the gaps, and leaves room for as many again. */
static void rebuild(struct kn_compact_list *list)
{
    uint32_t count = 0;
    for (uint32_t i = list->begin; i < list->end; i++)
        if (list->items[i].message)
            list->items[count++] = list->items[i];
    if (count > UINT32_MAX / 2)
        kn_fatal("one rank has sent over 2^31 messages that were not received");
    list->capacity = KN_MAX(2 * count, SMALLEST);
    list->items = kn_reallocate(list->items, list->capacity, sizeof *list->items);
    free(list->chains);
    list->chains = kn_allocate(chain_count(list), sizeof *list->chains);
    for (list->begin = list->end = 0; list->end < count;)
        append(list, list->items[list->end]);
}

void kn_compact_list_add(struct kn_compact_list *list, struct kn_compact_entry entry)
{
    if (list->end == list->capacity)
        rebuild(list);
    append(list, entry);
}

struct kn_compact_entry *kn_compact_list_first(struct kn_compact_list *list)
{
    for (; list->begin < list->end; list->begin++)
        if (list->items[list->begin].message)
            return &list->items[list->begin];
    return NULL;
}

struct kn_compact_entry *kn_compact_list_find(struct kn_compact_list *list, int tag,
                                              struct kn_compact_entry *after)
{
    if (!list->end)
        return NULL;
    struct kn_compact_chain *chain = chain_of(list, tag);
    uint32_t previous = after ? (uint32_t)(after - list->items) + 1 : 0;
    for (uint32_t *link = after ? &after->next : &chain->first; *link;) {
        struct kn_compact_entry *entry = &list->items[*link - 1];
        if (!entry->message) {
            *link = entry->next;
            if (!*link)
                chain->last = previous;
        } else if (entry->tag == tag) {
            return entry;
        } else {
            previous = *link;
            link = &entry->next;
        }
    }
    return NULL;
}

void kn_compact_list_destroy(struct kn_compact_list *list)
{
    free(list->items);
    free(list->chains);
}
