/* A list of messages in 17 bytes each, which finds the oldest with a tag in constant time. A zeroed
 * list is empty. */
#pragma once

#include <stdint.h>

struct kn_follower {
    /* The message, in a form that is the owner's; 0 once it is taken. */
    uint64_t message;
    int32_t tag;
    /* The place of the next in its chain, plus one. */
    uint32_t next;
};

struct kn_followers {
    struct kn_follower *items;
    uint32_t begin, end, capacity;
    struct kn_follower_chain *chains;
};

void kn_followers_add(struct kn_followers *followers, struct kn_follower follower);

/* These return NULL if there is none. */
struct kn_follower *kn_followers_first(struct kn_followers *followers);
/* The oldest with that tag, or with `after`, the next. */
struct kn_follower *kn_followers_find(struct kn_followers *followers, int tag,
                                      struct kn_follower *after);

void kn_followers_destroy(struct kn_followers *followers);
