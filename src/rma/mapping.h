/* The regions of window memory that this process has mapped: its own and those of the node's other
 * ranks. Each is mapped once, however many windows lie in it. */
#pragma once

#include "base/list.h"
#include "node/region.h"
#include "node/single_copy.h"

/* An address in a form that every rank of the node understands. `region` is 0 for none. */
struct kn_shared_address {
    uint64_t region, region_bytes, offset;
};

struct kn_mapping {
    struct kn_shared_range shared;
    struct kn_region region;
    long users;
    /* Whether this process made the region, and so frees it. */
    bool is_own;
    /* Whether the program has its address, and so may have it registered with a NIC. */
    bool is_exposed;
    /* The heap's: whether it has handed the region out, and how that is cut up, if it is. */
    bool is_allocated;
    struct kn_slab *slab;
    /* If it is a window's allocation, what the node is told of that; see retired.h. */
    struct kn_win_allocation *published;
    /* NULL if a forked child would share the memory. */
    struct kn_fork_copy *fork_copy;
    struct kn_link idle;
};

/* A new region, with one user. Each page is placed near whoever first touches it. */
int kn_mapping_create(size_t bytes, struct kn_mapping **mapping);

/* Adds a user to the mapping that holds `shared`, and gives the address. */
int kn_mapping_open(const struct kn_shared_address *shared, struct kn_mapping **mapping,
                    char **address);

/* Takes a user away. Accepts NULL. */
void kn_mapping_close(struct kn_mapping *mapping);

/* The mapping that holds the address, or NULL. */
struct kn_mapping *kn_mapping_at(const void *address);

/* Where those bytes are; `region` is 0 unless they lie in one mapping. */
struct kn_shared_address kn_shared_address_of(const void *address, size_t bytes);
