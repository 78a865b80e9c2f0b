#include "coll/shm/pool.h"

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "node/node.h"
#include "node/region.h"
#include "wireup/wireup.h"

/* So many small buffers are put to use before any is taken back. Two communicators that take turns
 * then keep theirs. */
enum { WARM_BUFFERS = 2 };

char *_Atomic *kn_pool_mappings;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct pool_buffer {
    /* NULL while the buffer is free, or its loan is in use. */
    struct kn_loan *_Atomic paused;
    struct kn_loan *borrower;
    bool was_used;
} buffers[KN_POOL_BUFFERS];

static void allocate_mappings(void)
{
    kn_pool_mappings =
        kn_allocate((size_t)kn_job.local_size * KN_POOL_BUFFERS, sizeof *kn_pool_mappings);
}

void kn_pool_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, allocate_mappings);
}

char *kn_pool_map(uint32_t name)
{
    const int number = (int)(name % KN_POOL_BUFFERS);
    struct kn_region region;
    kn_region_attach_or_die(kn_node->processes[name / KN_POOL_BUFFERS].pool +
                                kn_pool_offset(number),
                            kn_pool_buffer_bytes(number), &region);
    char *earlier = NULL;
    if (atomic_compare_exchange_strong(&kn_pool_mappings[name], &earlier, region.base))
        return region.base;
    kn_region_detach(&region, false);
    return earlier;
}

/* The region is sparse. */
static bool has_region(void)
{
    uint64_t *name = &kn_own_process_block->pool;
    if (!*name && kn_region_allocate(kn_pool_offset(KN_POOL_BUFFERS), name) != MPI_SUCCESS)
        kn_forget_fault();
    return *name;
}

static bool is_free(int number)
{
    return !buffers[number].borrower && !(kn_own_process_block->abandoned_buffers >> number & 1);
}

static bool take_back(int number)
{
    struct kn_loan *loan = atomic_exchange(&buffers[number].paused, NULL);
    if (!loan || loan->is_read(loan))
        return loan;
    buffers[number].paused = loan;
    return false;
}

/* One that has been used has its pages, and the readers have mapped it. */
static int choose(int first, int end)
{
    for (int number = first; number < end; number++)
        if (is_free(number) && (buffers[number].was_used || number < first + WARM_BUFFERS))
            return number;
    for (int number = first; number < end; number++)
        if (take_back(number) || is_free(number))
            return number;
    return -1;
}

bool kn_loan_begin(struct kn_loan *loan, size_t bytes, int usable)
{
    const bool is_small = bytes <= KN_SMALL_POOL_BUFFER_BYTES;
    const int first = is_small ? 0 : KN_SMALL_POOL_BUFFERS;
    const int end = is_small ? KN_MIN(usable, KN_SMALL_POOL_BUFFERS) : usable;
    pthread_mutex_lock(&mutex);
    const int number = first < end && has_region() ? choose(first, end) : -1;
    if (number >= 0) {
        buffers[number].borrower = loan;
        buffers[number].was_used = true;
    }
    pthread_mutex_unlock(&mutex);
    if (number < 0)
        return false;
    loan->number = number;
    loan->base = kn_pool_buffer(kn_pool_buffer_name(kn_job.local_rank, number));
    return true;
}

static bool unpause(struct kn_loan *loan)
{
    return atomic_compare_exchange_strong(&buffers[loan->number].paused, &(struct kn_loan *){loan},
                                          NULL);
}

bool kn_loan_resume(struct kn_loan *loan)
{
    if (!loan->base || unpause(loan))
        return loan->base;
    /* Another thread may only be looking at it. */
    pthread_mutex_lock(&mutex);
    if (!unpause(loan))
        loan->base = NULL;
    pthread_mutex_unlock(&mutex);
    return loan->base;
}

void kn_loan_pause(struct kn_loan *loan)
{
    /* Pairs with the exchange in take_back(). */
    atomic_store_explicit(&buffers[loan->number].paused, loan, memory_order_release);
}

void kn_loan_end(struct kn_loan *loan)
{
    pthread_mutex_lock(&mutex);
    buffers[loan->number].borrower = NULL;
    pthread_mutex_unlock(&mutex);
    loan->base = NULL;
}

uint32_t kn_loan_abandon(struct kn_loan *loan)
{
    if (!loan->base)
        return 0;
    struct pool_buffer *buffer = &buffers[loan->number];
    uint32_t bit = 0;
    pthread_mutex_lock(&mutex);
    if (buffer->borrower == loan) {
        bit = loan->is_read(loan) ? 0 : 1U << loan->number;
        kn_own_process_block->abandoned_buffers |= bit;
        buffer->paused = buffer->borrower = NULL;
    }
    pthread_mutex_unlock(&mutex);
    loan->base = NULL;
    return bit;
}

void kn_pool_give_back(int local_rank, uint32_t given)
{
    kn_node->processes[local_rank].abandoned_buffers &= ~given;
}
