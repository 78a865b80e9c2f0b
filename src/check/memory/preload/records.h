/* A record of each block, found by any address within it with no lock.
 *
 * Level k has one record for every 32 * 16^k bytes of address space, and takes the blocks that are
 * at least that large, so no two of them begin in the same granule. A block is under 16 granules
 * long, which bounds the search backward. The records lie outside the heap, where an overrun does
 * not reach them, and take memory only where blocks of their level are. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

struct kn_record {
    /* The size plus one, above the low bits of the start; 0 if there is no block. */
    _Atomic uint64_t extent;
    /* The caller, KN_FREED, and a multiple of KN_ONE_HOLD. */
    _Atomic uint64_t state;
};

#define KN_FREED (UINT64_C(1) << 48)
#define KN_ONE_HOLD (KN_FREED << 1)

bool kn_records_open(void);

/* The block goes unrecorded if there is no memory. */
void kn_record_add(uintptr_t start, size_t size, uint64_t state);
void kn_record_remove(struct kn_record *record);

/* Of the block that begins there, or NULL. */
struct kn_record *kn_record_at(uintptr_t start);
size_t kn_record_size(const struct kn_record *record);

/* Of the block that holds the address or ends there, or NULL. */
struct kn_record *kn_record_around(uintptr_t address, uintptr_t *start, size_t *size);

/* How many blocks are said to hold the address. Of several, all but one are stale. */
int kn_records_holding(uintptr_t address);
