/* A region is a range of the node's shared file, named by its offset. Offsets are never reused. */
#include "transport/shm/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "transport/shm/node.h"
#include "wireup/wireup.h"

static size_t whole_pages(size_t bytes)
{
    return KN_ROUND_UP(KN_MAX(bytes, 1), (size_t)getpagesize());
}

static void free_memory(uint64_t name, size_t bytes)
{
    fallocate(kn_job.shared_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)name,
              (off_t)whole_pages(bytes));
}

static int map(uint64_t name, size_t bytes, bool reserve, struct kn_region *region)
{
    void *base;
    KN_TRY(kn_node_map(name, whole_pages(bytes), reserve, &base));
    *region = (struct kn_region){base, bytes, name};
    return MPI_SUCCESS;
}

static int create(size_t bytes, bool sparse, struct kn_region *region)
{
    /* The kernel would try, and end some process for lack of memory. */
    struct sysinfo machine;
    if (sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram + machine.totalswap)
        return kn_fail(MPI_ERR_NO_MEM, "%zu bytes of shared memory are more than this node has",
                       bytes);
    const uint64_t before = atomic_fetch_add(&kn_node->allocated, whole_pages(bytes));
    const uint64_t name = kn_node_bytes() + before;
    /* The last page makes the file long enough. */
    int rc = sparse ? kn_node_reserve(name + whole_pages(bytes) - 1, 1) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        rc = map(name, bytes, !sparse, region);
    if (rc == MPI_SUCCESS)
        return rc;
    free_memory(name, bytes);
    /* Under a limit on the file's size, a smaller region may still fit there. */
    atomic_compare_exchange_strong(&kn_node->allocated, &(uint64_t){before + whole_pages(bytes)},
                                   before);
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
    return map(name, bytes, false, region);
}

void kn_region_detach(struct kn_region *region, bool last)
{
    if (!region->base)
        return;
    munmap(region->base, whole_pages(region->bytes));
    if (last)
        free_memory(region->name, region->bytes);
    *region = (struct kn_region){0};
}
