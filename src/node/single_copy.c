#include "node/single_copy.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/memory_tools.h"
#include "base/settings.h"
#include "node/node.h"
#include "wireup/wireup.h"

/* The node's file is mapped for reading in views, which last. The kernel copies what lies in none.
 */
enum { VIEW_BYTES = 64 << 20, MOST_VIEWS = 16 };

enum reading { UNTRIED, WORKS, FAILS };

/* A process id may mean another process in the reader's namespace. So the reader first fetches this
 * word, whose value the process block repeats. */
static uint64_t proof;

/* An enum reading for each local rank; NULL if single copies are off. */
static _Atomic uint8_t *readings;

/* Guards the views, and the ranges against threads that lack endpoint 0's lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_ranges shared_ranges;
static atomic_size_t shared_range_count;
static struct view {
    uint64_t offset;
    const char *base;
} views[MOST_VIEWS];
static int view_count;

void kn_single_copy_allow(void)
{
    if (readings || !kn_setting_switch(KOINE_SINGLE_COPY))
        return;
    readings = kn_allocate((size_t)kn_job.local_size, sizeof *readings);
    proof = kn_hash_number((uint64_t)kn_now(), (uint64_t)kn_job.rank);
    kn_own_process_block->proof = proof;
    kn_own_process_block->pid = getpid();
    kn_own_process_block->proof_address = (uintptr_t)&proof;
}

void kn_shared_range_add(struct kn_shared_range *shared)
{
    pthread_mutex_lock(&mutex);
    kn_ranges_add(&shared_ranges, &shared->range);
    shared_range_count++;
    pthread_mutex_unlock(&mutex);
}

/* A forked child may free memory, and another thread may have held the mutex at the fork. */
void kn_shared_range_remove(struct kn_shared_range *shared)
{
    if (!kn_is_forked_child)
        pthread_mutex_lock(&mutex);
    kn_ranges_remove(&shared_ranges, &shared->range);
    shared_range_count--;
    if (!kn_is_forked_child)
        pthread_mutex_unlock(&mutex);
}

__attribute__((destructor(101))) static void keep_ranges_reachable(void)
{
    if (!kn_runs_under(KN_MEMCHECK) || pthread_mutex_trylock(&mutex) != 0)
        return;
    kn_ranges_keep_reachable(&shared_ranges);
    pthread_mutex_unlock(&mutex);
}

struct kn_shared_range *kn_shared_range_at(const void *address)
{
    return (struct kn_shared_range *)kn_ranges_find(&shared_ranges, (uintptr_t)address);
}

uint64_t kn_location_of(const struct kn_data *data)
{
    if (data->type || !readings)
        return 0;
    uint64_t location = (uintptr_t)data->base;
    /* Some processors ignore an address's highest bits, and allocators then keep tags there. */
    if (location >= KN_IN_NODE_FILE / 4)
        return 0;
    if (!atomic_load_explicit(&shared_range_count, memory_order_relaxed))
        return location;
    pthread_mutex_lock(&mutex);
    const struct kn_shared_range *shared = kn_shared_range_at(data->base);
    if (shared && data->bytes <= shared->range.end - location)
        location = KN_IN_NODE_FILE | (shared->name + (location - shared->range.start));
    pthread_mutex_unlock(&mutex);
    return location;
}

/* The id of a rank that has died may have passed to another process. */
static bool read_process(int local_rank, const struct iovec *from, int from_count,
                         const struct iovec *to, int to_count, size_t bytes)
{
    return process_vm_readv(kn_node->processes[local_rank].pid, to, (size_t)to_count, from,
                            (size_t)from_count, 0) == (ssize_t)bytes &&
           !kn_life_is_ending(local_rank);
}

bool kn_read_runs(int local_rank, const struct kn_runs *from, const struct kn_runs *to)
{
    return read_process(local_rank, from->runs, from->count, to->runs, to->count, from->bytes);
}

static bool read_run(int local_rank, uint64_t location, void *to, size_t bytes)
{
    if (location & KN_IN_NODE_FILE)
        return pread(kn_job.shared_fd, to, bytes, (off_t)(location - KN_IN_NODE_FILE)) ==
               (ssize_t)bytes;
    const struct iovec here = {to, bytes}, there = {(void *)(uintptr_t)location, bytes};
    return read_process(local_rank, &there, 1, &here, 1, bytes);
}

bool kn_can_read(int local_rank, uint64_t location)
{
    if (!readings || !location || location & KN_IN_NODE_FILE)
        return readings && location;
    if (readings[local_rank] == UNTRIED) {
        const struct kn_process_block *other = &kn_node->processes[local_rank];
        uint64_t found = 0;
        const bool works = other->proof_address &&
                           read_run(local_rank, other->proof_address, &found, sizeof found) &&
                           found == other->proof;
        readings[local_rank] = works ? WORKS : FAILS;
    }
    return readings[local_rank] == WORKS;
}

/* Under a limit, the address space is the program's. */
static const char *add_view(uint64_t offset)
{
    struct rlimit space;
    if (view_count == MOST_VIEWS || getrlimit(RLIMIT_AS, &space) || space.rlim_cur != RLIM_INFINITY)
        return NULL;
    void *base = mmap(NULL, VIEW_BYTES, PROT_READ, MAP_SHARED, kn_job.shared_fd, (off_t)offset);
    if (base == MAP_FAILED)
        return NULL;
    madvise(base, VIEW_BYTES, MADV_DONTDUMP);
    views[view_count++] = (struct view){offset, base};
    return base;
}

/* Where that byte of the node's file is mapped, or NULL. */
static const char *view(uint64_t offset)
{
    const uint64_t within = offset % VIEW_BYTES;
    const char *base = NULL;
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < view_count && !base; i++)
        base = views[i].offset == offset - within ? views[i].base : NULL;
    base = base ?: add_view(offset - within);
    pthread_mutex_unlock(&mutex);
    return base ? base + within : NULL;
}

static bool read_through_kernel(int local_rank, uint64_t location, const struct kn_data *to,
                                size_t offset, size_t bytes)
{
    if (!to->type)
        return read_run(local_rank, location + offset, to->base + offset, bytes);
    enum { BATCH_BYTES = 64 << 10 };
    char *batch = malloc(BATCH_BYTES);
    bool has_read = batch;
    for (size_t end = offset + bytes; has_read && offset < end; offset += BATCH_BYTES) {
        const size_t length = KN_MIN(BATCH_BYTES, end - offset);
        has_read = read_run(local_rank, location + offset, batch, length);
        if (has_read)
            kn_data_scatter(to, offset, batch, length);
    }
    free(batch);
    return has_read;
}

bool kn_read_location(int local_rank, uint64_t location, const struct kn_data *to, size_t offset,
                      size_t bytes)
{
    for (size_t end = offset + bytes, length; offset < end; offset += length) {
        length = KN_MIN(end - offset, VIEW_BYTES - (location + offset) % VIEW_BYTES);
        const char *from =
            location & KN_IN_NODE_FILE ? view(location - KN_IN_NODE_FILE + offset) : NULL;
        if (from)
            kn_data_store(to, offset, from, length, kn_outgrows_caches(to->bytes));
        else if (!read_through_kernel(local_rank, location, to, offset, length))
            return false;
    }
    /* A region that was discarded meanwhile has read as zeros. */
    atomic_thread_fence(memory_order_acquire);
    return !kn_node->processes[local_rank].has_lost_regions;
}
