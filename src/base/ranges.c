#include "base/ranges.h"

#include <search.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"

/* Ranges that overlap count as equal. */
static int compare(const void *left, const void *right)
{
    const struct kn_range *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

struct kn_range *kn_ranges_add(struct kn_ranges *set, struct kn_range *range)
{
    struct kn_range **node = tsearch(range, &set->tree, compare);
    if (!node)
        kn_fatal("out of memory: a range of addresses could not be recorded");
    return *node;
}

void kn_ranges_remove(struct kn_ranges *set, const struct kn_range *range)
{
    tdelete(range, &set->tree, compare);
}

struct kn_range *kn_ranges_find_overlap(const struct kn_ranges *set, const struct kn_range *range)
{
    struct kn_range **node = tfind(range, &set->tree, compare);
    return node ? *node : NULL;
}

struct kn_range *kn_ranges_find(const struct kn_ranges *set, uintptr_t address)
{
    return kn_ranges_find_overlap(set, &(struct kn_range){address, address + 1});
}

void kn_ranges_free_all(struct kn_ranges *set)
{
    tdestroy(set->tree, free);
    set->tree = NULL;
}

static void keep_node(const void *node, VISIT visit, int depth)
{
    static struct kept {
        const void *node;
        struct kept *next;
    } *volatile all;
    struct kept *kept = KN_NEW(struct kept);
    *kept = (struct kept){node, all};
    all = kept;
}

void kn_ranges_keep_reachable(const struct kn_ranges *set)
{
    twalk(set->tree, keep_node);
}
