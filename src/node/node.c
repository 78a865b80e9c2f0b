#include "node/node.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/memory_tools.h"
#include "base/sysfs.h"
#include "wireup/wireup.h"

struct kn_node *kn_node;
struct kn_process_block *kn_own_process_block;

static size_t offset_of_control_blocks(int endpoint)
{
    return sizeof *kn_node + kn_job.local_size * (sizeof(struct kn_process_block) +
                                                  endpoint * sizeof(struct kn_control_block));
}

struct kn_control_block *kn_control_block_of(int local_rank, int endpoint)
{
    return (struct kn_control_block *)((char *)kn_node + offset_of_control_blocks(endpoint)) +
           local_rank;
}

size_t kn_node_bytes(void)
{
    return KN_ROUND_UP(offset_of_control_blocks(KN_MOST_ENDPOINTS), (size_t)getpagesize());
}

int kn_node_reserve(uint64_t offset, size_t bytes)
{
    /* The limit holds for a memfd too, and passing it would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur)
        return kn_fail(
            MPI_ERR_NO_MEM,
            "shared memory would pass the file size limit of %llu bytes; raise ulimit -f",
            (unsigned long long)limit.rlim_cur);
    while (fallocate(kn_job.shared_fd, 0, (off_t)offset, (off_t)bytes) != 0)
        if (errno != EINTR)
            return kn_fail(MPI_ERR_NO_MEM, "cannot reserve %zu bytes of shared memory: %s", bytes,
                           strerror(errno));
    return MPI_SUCCESS;
}

int kn_node_map(uint64_t offset, size_t bytes, void **base)
{
    *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, kn_job.shared_fd, (off_t)offset);
    if (*base == MAP_FAILED)
        return kn_fail(MPI_ERR_NO_MEM,
                       "cannot map %zu bytes of shared memory: %s; see ulimit -v and "
                       "vm.max_map_count",
                       bytes, strerror(errno));
    return MPI_SUCCESS;
}

int kn_node_open_endpoint(int endpoint)
{
    if (endpoint)
        KN_TRY(kn_node_reserve(offset_of_control_blocks(endpoint),
                               kn_job.local_size * sizeof(struct kn_control_block)));
    kn_own_process_block->endpoints |= UINT64_C(1) << endpoint;
    return MPI_SUCCESS;
}

int kn_node_open(void)
{
    void *base;
    KN_TRY(kn_node_reserve(0, offset_of_control_blocks(1)));
    KN_TRY(kn_node_map(0, kn_node_bytes(), &base));
    kn_node = base;
    kn_own_process_block = &kn_node->processes[kn_job.local_rank];

    uint64_t mask[KN_LENGTH(kn_node->cpus)];
    if (sched_getaffinity(0, sizeof mask, (cpu_set_t *)mask) != 0)
        memset(mask, 0xff, sizeof mask);
    for (size_t i = 0; i < KN_LENGTH(mask); i++)
        if (mask[i])
            atomic_fetch_or_explicit(&kn_node->cpus[i], mask[i], memory_order_relaxed);
    if (kn_job.local_size > 1)
        kn_own_process_block->locality = kn_locality_find();
    kn_own_process_block->is_under_memcheck = kn_runs_under(KN_MEMCHECK);
    const int described = kn_sysfs_described_cpus();
    if (described)
        atomic_store_explicit(&kn_node->described_cpus, described, memory_order_relaxed);
    /* Pairs with the acquire in kn_node_cpus(). */
    atomic_fetch_add_explicit(&kn_node->arrived, 1, memory_order_release);
    return MPI_SUCCESS;
}

int kn_node_cpus(void)
{
    if (atomic_load_explicit(&kn_node->arrived, memory_order_acquire) < (uint32_t)kn_job.local_size)
        return 0;
    int cpus = atomic_load_explicit(&kn_node->described_cpus, memory_order_relaxed);
    if (cpus)
        return cpus;
    for (size_t i = 0; i < KN_LENGTH(kn_node->cpus); i++)
        cpus += __builtin_popcountll(atomic_load_explicit(&kn_node->cpus[i], memory_order_relaxed));
    return cpus;
}

double kn_node_quota(void)
{
    if (atomic_load_explicit(&kn_node->quota, memory_order_relaxed) == 0)
        atomic_store_explicit(&kn_node->quota, (float)kn_cpu_quota(), memory_order_relaxed);
    return atomic_load_explicit(&kn_node->quota, memory_order_relaxed);
}

bool kn_node_is_first_to_fail(void)
{
    return !kn_node || !atomic_exchange_explicit(&kn_node->failed, 1, memory_order_relaxed);
}
