/* The blocks of malloc(), and those of MPI_Alloc_mem and MPI_Win_allocate. The former are known
 * only where malloc.so has been preloaded. */
#pragma once

#include "debug/site.h"

struct kn_heap_block {
    uintptr_t start;
    size_t size;
    bool is_freed;
    /* The call that allocated it, or freed it: a site for MPI's, or else a return address. */
    const char *site;
    void *caller;
    /* If it is MPI's, and is held. */
    struct kn_mpi_block *held;
};

/* The second comes before the memory is freed, since another thread may then be given it. */
void kn_heap_add_window(const char *site, const void *base, size_t size);
void kn_heap_forget_window(const void *base);

bool kn_heap_block_around(uintptr_t address, struct kn_heap_block *block);

/* False if the record that was found for that address may be stale. It is slow. */
bool kn_heap_block_is_certain(const struct kn_heap_block *block, uintptr_t address);

/* While a block is held, kn_heap_block_update() learns whether it has been freed. Holding fails if
 * no block that is still allocated has that address. */
bool kn_heap_block_hold(uintptr_t address, struct kn_heap_block *block);
void kn_heap_block_update(struct kn_heap_block *block);
void kn_heap_block_release(const struct kn_heap_block *block);

/* "at file:line", or "in function". */
enum { KN_PLACE_BYTES = KN_SITE_BYTES + 32 };
void kn_heap_block_place(const struct kn_heap_block *block, char text[KN_PLACE_BYTES]);
