/* Memory that the ranks of a node share, for the direct paths of collectives and windows. */
#pragma once

#include "base/compiler.h"

struct kn_region {
    void *base;
    size_t bytes;
    /* What another rank of the node needs, beside the size, to attach it: its offset in the node's
     * file. Never 0. Once the region is freed, one of any size may get the same name. */
    uint64_t name;
};

/* Set unless KOINE_TRANSPORTS leaves shared memory out. */
extern bool kn_node_shares_memory;

/* Whether packets to that process travel through shared memory, or it is this one and they would.
 * Only then may the two share a region. */
bool kn_shm_reaches(int proc);

/* What a region of that size takes. */
size_t kn_whole_pages(size_t bytes);

/* The memory is zeroed, page-aligned and reserved: touching it cannot fail. */
int kn_region_create(size_t bytes, struct kn_region *region);
void kn_region_create_or_die(size_t bytes, struct kn_region *region);
/* The same, but like malloc()'s its pages get their memory when first touched. */
int kn_region_create_sparse(size_t bytes, struct kn_region *region);
int kn_region_attach(uint64_t name, size_t bytes, struct kn_region *region);
void kn_region_attach_or_die(uint64_t name, size_t bytes, struct kn_region *region);
/* With `last`, which just one rank gives, once no other uses the region, it is freed too. */
void kn_region_detach(struct kn_region *region, bool last);

/* A sparse region that is not mapped. Any of its pages may be attached, by their offset. */
int kn_region_allocate(size_t bytes, uint64_t *name);
void kn_region_free(uint64_t name, size_t bytes);

/* Gives the memory back, but leaves the region for another rank to free. Says whether it could. */
bool kn_region_discard(uint64_t name, size_t bytes);
