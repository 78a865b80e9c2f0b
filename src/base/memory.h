/* Zeroed memory for bookkeeping, without which the job cannot go on: running out is fatal.
 * For a size that the user chose, call malloc() and return MPI_ERR_NO_MEM. */
#pragma once

#include <stdlib.h>

#define KN_NEW(type) ((type *)kn_allocate(1, sizeof(type)))
/* For what a thread writes on the message path. */
#define KN_NEW_APART(type) ((type *)kn_allocate_aligned(sizeof(type)))

__attribute__((malloc, returns_nonnull)) void *kn_allocate(size_t count, size_t size);
/* Shares no pair of cache lines with other memory. */
__attribute__((malloc, returns_nonnull)) void *kn_allocate_aligned(size_t bytes);
/* The added part is not zeroed. */
__attribute__((returns_nonnull)) void *kn_reallocate(void *memory, size_t count, size_t size);
__attribute__((malloc, returns_nonnull)) char *kn_copy_string(const char *text);
