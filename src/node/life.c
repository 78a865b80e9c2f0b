#include "node/life.h"

#include <string.h>

#include "base/error.h"
#include "base/futex.h"
#include "node/node.h"
#include "wireup/node.h"

static struct kn_life *life_of(int local_rank)
{
    return &kn_node->processes[local_rank].life;
}

/* Waiters use the futex directly. One that died in pthread_mutex_lock() with the holder's thread
 * id, in another namespace, would be taken for the holder. */
static _Atomic uint32_t *word_of(struct kn_life *life, enum kn_life_holder holder)
{
    return (_Atomic uint32_t *)&life->mutexes[holder].__data.__lock;
}

int kn_life_hold(enum kn_life_holder holder)
{
    pthread_mutex_t *mutex = &kn_own_process_block->life.mutexes[holder];
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    const int error = pthread_mutex_init(mutex, &attributes) ?: pthread_mutex_trylock(mutex);
    pthread_mutexattr_destroy(&attributes);
    return error
               ? kn_fail(MPI_ERR_OTHER, "fault tolerance needs robust mutexes: %s", strerror(error))
               : MPI_SUCCESS;
}

static bool has_exited(int local_rank, enum kn_life_holder holder)
{
    return *word_of(life_of(local_rank), holder) & FUTEX_OWNER_DIED;
}

bool kn_life_is_ending(int local_rank)
{
    return has_exited(local_rank, KN_DETECTOR_THREAD) && !life_of(local_rank)->has_left;
}

static bool is_gone(int local_rank)
{
    struct kn_life *life = life_of(local_rank);
    if (!life->is_gone && kn_node_rank_is_gone(local_rank))
        life->is_gone = true;
    return life->is_gone;
}

bool kn_life_has_ended(int local_rank)
{
    return kn_life_is_ending(local_rank) && has_exited(local_rank, KN_STARTING_THREAD) &&
           (!life_of(local_rank)->shares_pointers || is_gone(local_rank));
}

bool kn_any_life_is_ending(void)
{
    for (int i = 0; kn_node->has_deaths && i < kn_job.local_size; i++)
        if (kn_life_is_ending(i) && !is_gone(i))
            return true;
    return false;
}

/* False, at once, if that thread has exited. The kernel wakes one waiter, which wakes the rest. */
static bool sleep_on(struct kn_life *life, enum kn_life_holder holder, int64_t timeout,
                     const atomic_bool *stops)
{
    _Atomic uint32_t *word = word_of(life, holder);
    const uint32_t value = atomic_fetch_or(word, FUTEX_WAITERS) | FUTEX_WAITERS;
    if (value & FUTEX_OWNER_DIED)
        return false;
    if (!*stops && !life->has_left)
        kn_futex_wait(word, value, timeout);
    if (*word & FUTEX_OWNER_DIED)
        kn_futex_wake_all(word);
    return true;
}

bool kn_life_await_end(struct kn_life *life, const atomic_bool *stops)
{
    while (sleep_on(life, KN_DETECTOR_THREAD, KN_SECOND, stops))
        if (*stops || life->has_left)
            return false;
    return !life->has_left;
}

void kn_life_await(int local_rank, int64_t timeout, const atomic_bool *stops)
{
    for (enum kn_life_holder holder = 0; holder < KN_LIFE_HOLDERS; holder++)
        if (sleep_on(life_of(local_rank), holder, timeout, stops))
            return;
    /* Nothing tells when the last thread has exited. */
    if (!life_of(local_rank)->has_left && !kn_life_has_ended(local_rank))
        usleep(500);
}

void kn_life_interrupt(int local_rank)
{
    for (enum kn_life_holder holder = 0; holder < KN_LIFE_HOLDERS; holder++) {
        *word_of(life_of(local_rank), holder) &= ~FUTEX_WAITERS;
        kn_futex_wake_all(word_of(life_of(local_rank), holder));
    }
}
