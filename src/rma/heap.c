/* A small block is cut from a slab of blocks of one size, and a large one has a region of its own.
 * A region goes back to the node once nothing in it is allocated. */
#include "rma/heap.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/block_cache.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/memory.h"
#include "base/memory_tools.h"
#include "core_api.h"
#include "rma/fork_copy.h"
#include "rma/mapping.h"
#include "wireup/wireup.h"

enum {
    LOG_LARGEST_BLOCK = 17,
    /* One block that stays keeps its whole slab. */
    SMALLEST_SLAB = 512 << 10,
    LARGEST_SLAB = 4 << 20,
    /* A few freed regions are kept for programs that allocate and free in a loop. */
    LARGEST_SPARE = 16 << 20,
};

/* By whether a forked child shares them, and by the logarithm of their blocks' size. */
static struct size_class {
    struct kn_list slabs_with_room;
    size_t bytes;
} classes[2][LOG_LARGEST_BLOCK + 1];

struct kn_slab {
    struct kn_link link;
    struct size_class *class;
    struct kn_mapping *mapping;
    size_t block_bytes, blocks, used;
    /* A bit for each block in use. The words before `first_open` are full. */
    size_t first_open;
    uint64_t words[];
};

static struct kn_block_cache spare_regions;

static int allocate_region(size_t bytes, enum kn_sharing sharing, struct kn_mapping **mapping)
{
    *mapping = kn_block_cache_take(&spare_regions, bytes, 2 * bytes, NULL);
    if (!*mapping)
        KN_TRY(kn_mapping_create(bytes, mapping));
    (*mapping)->is_allocated = true;
    if (sharing != KN_SHARED)
        (*mapping)->fork_copy = kn_fork_copy_begin(&(*mapping)->region);
    return MPI_SUCCESS;
}

static void free_region(struct kn_mapping *mapping)
{
    kn_fork_copy_end(mapping->fork_copy);
    mapping->fork_copy = NULL;
    mapping->is_allocated = false;
    if (mapping->region.bytes <= LARGEST_SPARE)
        mapping = kn_block_cache_put(&spare_regions, mapping, mapping->region.bytes);
    kn_mapping_close(mapping);
}

static int add_slab(struct size_class *class, size_t block_bytes, enum kn_sharing sharing)
{
    struct kn_mapping *mapping;
    KN_TRY(allocate_region(KN_MIN(KN_MAX(class->bytes, SMALLEST_SLAB), LARGEST_SLAB), sharing,
                           &mapping));
    const size_t blocks = mapping->region.bytes / block_bytes;
    struct kn_slab *slab = kn_allocate(1, sizeof *slab + KN_ROUND_UP(blocks, 64) / 8);
    *slab = (struct kn_slab){
        .class = class, .mapping = mapping, .block_bytes = block_bytes, .blocks = blocks};
    mapping->slab = slab;
    class->bytes += mapping->region.bytes;
    kn_list_append(&class->slabs_with_room, &slab->link);
    return MPI_SUCCESS;
}

static int allocate_small(size_t bytes, enum kn_sharing sharing, void **base)
{
    int log_size = 64 - __builtin_clzll(bytes - 1);
    struct size_class *class = &classes[sharing == KN_SHARED][log_size];
    if (!class->slabs_with_room.first)
        KN_TRY(add_slab(class, (size_t)1 << log_size, sharing));
    struct kn_slab *slab = (struct kn_slab *)class->slabs_with_room.first;
    while (slab->words[slab->first_open] == UINT64_MAX)
        slab->first_open++;
    const int bit = __builtin_ctzll(~slab->words[slab->first_open]);
    slab->words[slab->first_open] |= UINT64_C(1) << bit;
    *base = (char *)slab->mapping->region.base + (slab->first_open * 64 + bit) * slab->block_bytes;
    if (++slab->used == slab->blocks)
        kn_list_remove(&class->slabs_with_room, &slab->link);
    return MPI_SUCCESS;
}

static size_t block_at(const struct kn_slab *slab, const void *base)
{
    return ((uintptr_t)base - slab->mapping->shared.range.start) / slab->block_bytes;
}

static void free_small(struct kn_slab *slab, void *base)
{
    struct size_class *class = slab->class;
    const size_t block = block_at(slab, base);
    slab->words[block / 64] &= ~(UINT64_C(1) << block % 64);
    slab->first_open = KN_MIN(slab->first_open, block / 64);
    if (slab->used-- == slab->blocks)
        kn_list_append(&class->slabs_with_room, &slab->link);
    /* A class keeps its last small slab, for a loop that allocates and frees. */
    if (slab->used || class->bytes == SMALLEST_SLAB)
        return;
    kn_list_remove(&class->slabs_with_room, &slab->link);
    class->bytes -= slab->mapping->region.bytes;
    slab->mapping->slab = NULL;
    free_region(slab->mapping);
    free(slab);
}

static int allocate_shared(size_t bytes, size_t alignment, enum kn_sharing sharing, void **base)
{
    size_t slack = alignment > (size_t)getpagesize() ? alignment : 0;
    if (!slack && KN_MAX(bytes, alignment) <= 1 << LOG_LARGEST_BLOCK)
        return allocate_small(KN_MAX(bytes, alignment), sharing, base);
    struct kn_mapping *mapping;
    KN_TRY(allocate_region(bytes + slack, sharing, &mapping));
    *base = (void *)KN_ROUND_UP(mapping->shared.range.start, alignment);
    return MPI_SUCCESS;
}

int kn_heap_allocate(size_t bytes, size_t alignment, enum kn_sharing sharing, void **base)
{
    if (sharing != KN_PRIVATE && !kn_is_forked_child) {
        int rc = allocate_shared(KN_MAX(bytes, 1), alignment, sharing, base);
        if (rc == MPI_SUCCESS || sharing == KN_SHARED)
            return rc;
        kn_forget_fault();
    }
    if (posix_memalign(base, alignment, KN_MAX(bytes, 1)) != 0)
        return kn_fail(MPI_ERR_NO_MEM, "size is %zu, and there is not so much memory", bytes);
    return MPI_SUCCESS;
}

static bool is_allocated(const struct kn_mapping *mapping, const void *base)
{
    const struct kn_slab *slab = mapping->slab;
    if (!slab)
        return mapping->is_allocated && (uintptr_t)base % KN_CACHE_LINE == 0;
    const size_t block = block_at(slab, base);
    return (uintptr_t)base == mapping->shared.range.start + block * slab->block_bytes &&
           block < slab->blocks && slab->words[block / 64] >> block % 64 & 1;
}

void kn_heap_free(void *base)
{
    struct kn_mapping *mapping = kn_mapping_at(base);
    if (!mapping)
        free(base);
    else if (mapping->slab)
        free_small(mapping->slab, base);
    else
        free_region(mapping);
}

int kn_heap_alignment(const struct kn_info *info, size_t *alignment)
{
    const char *text = kn_info_find(info, "mpi_minimum_memory_alignment");
    size_t wanted = text ? strtoul(text, NULL, 10) : 0;
    *alignment = KN_MAX(wanted, KN_CACHE_LINE);
    if (wanted & (wanted - 1))
        return kn_fail(MPI_ERR_INFO_VALUE,
                       "mpi_minimum_memory_alignment is '%s', which is no power of two", text);
    return MPI_SUCCESS;
}

int kn_alloc_mem(MPI_Aint size, struct kn_info *info, void *baseptr)
{
    if (size < 0)
        return kn_fail(MPI_ERR_ARG, "size is %ld, but must not be negative", (long)size);
    /* These tools know the bounds and lifetime only of what malloc() gives. */
    const bool is_shared =
        kn_job.local_size > 1 && kn_shm_reaches(kn_job.rank) && !kn_runs_under(KN_ADDRESS_TOOLS);
    size_t alignment;
    void *base;
    KN_TRY(kn_heap_alignment(info, &alignment));
    KN_TRY(kn_heap_allocate((size_t)size, alignment, is_shared ? KN_SHARED_IF_POSSIBLE : KN_PRIVATE,
                            &base));
    memcpy(baseptr, &base, sizeof base);
    return MPI_SUCCESS;
}

int kn_free_mem(void *base)
{
    const struct kn_mapping *mapping = kn_mapping_at(base);
    if (mapping && !is_allocated(mapping, base))
        return kn_fail(MPI_ERR_BASE,
                       "base is %p, which MPI_Alloc_mem did not return, or which has been freed",
                       base);
    kn_heap_free(base);
    return MPI_SUCCESS;
}
