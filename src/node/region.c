/* A region is a range of the node's shared file, named by its offset. */
#include "node/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "node/node.h"
#include "wireup/wireup.h"

bool kn_node_shares_memory;

bool kn_shm_reaches(int proc)
{
    return kn_node_shares_memory && proc < kn_job.size && kn_job_node_of(proc) == kn_job.node;
}

size_t kn_whole_pages(size_t bytes)
{
    return KN_ROUND_UP(KN_MAX(bytes, 1), (size_t)getpagesize());
}

bool kn_region_discard(uint64_t name, size_t bytes)
{
    return !kn_is_forked_child &&
           fallocate(kn_job.shared_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)name,
                     (off_t)kn_whole_pages(bytes)) == 0;
}

void kn_region_free(uint64_t name, size_t bytes)
{
    /* The hole reads as zeros for the next region, unless a dying rank still writes there. */
    const bool may_be_reused = !kn_any_life_is_ending();
    if (kn_region_discard(name, bytes) && may_be_reused)
        kn_extents_give(&kn_node->extents, name - kn_node_bytes(), kn_whole_pages(bytes));
}

static int allocate(size_t bytes, bool sparse, uint64_t *name)
{
    /* The kernel would try, and end some process for lack of memory. */
    struct sysinfo machine;
    if (sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram + machine.totalswap)
        return kn_fail(MPI_ERR_NO_MEM, "%zu bytes of shared memory are more than this node has",
                       bytes);
    const size_t whole = kn_whole_pages(bytes);
    const uint64_t start = kn_node_bytes() + kn_extents_take(&kn_node->extents, whole);
    /* The last page makes the file long enough. */
    const int rc = sparse ? kn_node_reserve(start + whole - 1, 1) : kn_node_reserve(start, whole);
    if (rc == MPI_SUCCESS)
        *name = start;
    else
        kn_region_free(start, bytes);
    return rc;
}

int kn_region_allocate(size_t bytes, uint64_t *name)
{
    return allocate(bytes, true, name);
}

static int create(size_t bytes, bool sparse, struct kn_region *region)
{
    uint64_t name;
    KN_TRY(allocate(bytes, sparse, &name));
    const int rc = kn_region_attach(name, bytes, region);
    if (rc != MPI_SUCCESS)
        kn_region_free(name, bytes);
    return rc;
}

int kn_region_create(size_t bytes, struct kn_region *region)
{
    return create(bytes, false, region);
}

void kn_region_create_or_die(size_t bytes, struct kn_region *region)
{
    if (kn_region_create(bytes, region) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
}

int kn_region_create_sparse(size_t bytes, struct kn_region *region)
{
    return create(bytes, true, region);
}

int kn_region_attach(uint64_t name, size_t bytes, struct kn_region *region)
{
    void *base;
    KN_TRY(kn_node_map(name, kn_whole_pages(bytes), &base));
    *region = (struct kn_region){base, bytes, name};
    return MPI_SUCCESS;
}

void kn_region_attach_or_die(uint64_t name, size_t bytes, struct kn_region *region)
{
    if (kn_region_attach(name, bytes, region) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
}

void kn_region_detach(struct kn_region *region, bool last)
{
    if (!region->base)
        return;
    munmap(region->base, kn_whole_pages(region->bytes));
    if (last)
        kn_region_free(region->name, region->bytes);
    *region = (struct kn_region){0};
}
