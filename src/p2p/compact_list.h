/* A list of messages in 17 bytes each, which finds the oldest with a tag in constant time. A zeroed
 * list is empty. */
#pragma once

#include <stdint.h>

struct kn_compact_entry {
    /* The message, in a form that is the owner's; 0 once it is taken. */
    uint64_t message;
    int32_t tag;
    /* The place of the next in its chain, plus one. */
    uint32_t next;
};

struct kn_compact_list {
    struct kn_compact_entry *items;
    uint32_t begin, end, capacity;
    struct kn_compact_chain *chains;
};

void kn_compact_list_add(struct kn_compact_list *list, struct kn_compact_entry entry);

/* These return NULL if there is none. */
struct kn_compact_entry *kn_compact_list_first(struct kn_compact_list *list);
/* The oldest with that tag, or with `after`, the next. */
struct kn_compact_entry *kn_compact_list_find(struct kn_compact_list *list, int tag,
                                              struct kn_compact_entry *after);

void kn_compact_list_destroy(struct kn_compact_list *list);
