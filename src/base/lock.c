#include "base/lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory_tools.h"
#include "base/thread.h"
#include "base/thread_sanitizer.h"

/* The holder is rarely in for longer than this many pauses, and sleeping costs far more. */
enum { SPINS = 100 };

/* A mutex goes to whoever is running, so a thread whose calls never wait would keep it, and its
 * CPU, for whole time slices. It yields after this many calls that kept another waiting. */
enum { CALLS_PER_TURN = 64 };

/* Revoking the bias costs as much as some hundreds of locked calls, so it comes back only after
 * this many in which no other thread took the lock. Without membarrier() it costs far more. */
enum { CALLS_BEFORE_BIAS = 4096, CALLS_BEFORE_COSTLY_BIAS = 1 << 20 };

#define SHORTEST_PAUSE (10 * KN_MICROSECOND)
#define LONGEST_PAUSE KN_MILLISECOND
#define MONITOR_PATIENCE (2 * KN_MILLISECOND)
/* Far longer than a store takes to become visible. */
#define IN_PLACE_OF_BARRIER (100 * KN_MICROSECOND)

/* Neither a thread's address nor NULL, so it equals no lock's bias. */
#define NO_IDENTITY ((struct kn_thread *)1)

_Thread_local struct kn_thread kn_thread = {.identity = NO_IDENTITY};
const struct kn_call_observer *_Atomic kn_installed_observer;
void (*kn_library_thread_changes)(const struct kn_thread *former);
atomic_bool kn_checks_calls;

static struct kn_lock *_Atomic locks[KN_MOST_LOCKS];
static pthread_key_t exit_key;
static bool has_exit_key;
static atomic_bool is_prepared, lacks_barrier;

void kn_lock_register(struct kn_lock *lock, int index)
{
    pthread_mutex_init(&lock->mutex, NULL);
    lock->index = index;
    locks[index] = lock;
}

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void kn_lock_prepare_revocation(void)
{
    if (!is_prepared)
        is_prepared = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/* Spins at first, and then sleeps for ever longer. False once the deadline has passed. */
static bool pause_until(int64_t deadline, int attempt)
{
    if (attempt < SPINS) {
        kn_relax();
        return true;
    }
    struct timespec pause =
        kn_timespec(KN_MIN(SHORTEST_PAUSE * (attempt - SPINS + 1), LONGEST_PAUSE));
    nanosleep(&pause, NULL);
    return kn_now() < deadline;
}

static bool take_mutex(struct kn_lock *lock, int64_t deadline)
{
    for (int attempt = 0; pthread_mutex_trylock(&lock->mutex) != 0; attempt++) {
        if (attempt == SPINS && deadline == INT64_MAX)
            return pthread_mutex_lock(&lock->mutex) == 0;
        if (!pause_until(deadline, attempt))
            return false;
    }
    return true;
}

static bool is_inside(const struct kn_thread *thread, const struct kn_lock *lock)
{
    return atomic_load_explicit(&thread->lock, memory_order_acquire) == lock;
}

/* With the mutex, which keeps the owner from ending. */
static bool revoke_bias(struct kn_lock *lock, int64_t deadline)
{
    struct kn_thread *owner = atomic_load_explicit(&lock->bias, memory_order_relaxed);
    if (!owner || owner == &kn_thread)
        return true;
    atomic_store_explicit(&lock->bias, NULL, memory_order_seq_cst);
    /* After the barrier, the owner's next call takes the mutex, and its present one is visible. */
    kn_lock_prepare_revocation();
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        lacks_barrier = true;
        usleep(IN_PLACE_OF_BARRIER / KN_MICROSECOND);
    }
    for (int attempt = 0; is_inside(owner, lock); attempt++) {
        if (!pause_until(deadline, attempt)) {
            atomic_store_explicit(&lock->bias, owner, memory_order_release);
            return false;
        }
    }
    return true;
}

/* A holder that only polls gives way to a contender. */
static KN_NOINLINE bool contend(struct kn_lock *lock, bool has_mutex, int64_t deadline)
{
    atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
    has_mutex = has_mutex || take_mutex(lock, deadline);
    const bool is_exclusive = has_mutex && revoke_bias(lock, deadline);
    atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
    if (has_mutex && !is_exclusive)
        pthread_mutex_unlock(&lock->mutex);
    return is_exclusive;
}

/* Keeps every other thread out. */
KN_INLINE bool exclude_others(struct kn_lock *lock, int64_t deadline)
{
    const bool has_mutex = pthread_mutex_trylock(&lock->mutex) == 0;
    return (has_mutex && !atomic_load_explicit(&lock->bias, memory_order_relaxed)) ||
           contend(lock, has_mutex, deadline);
}

static void release_mutex(struct kn_lock *lock)
{
    if (!lock->calls_until_bias && !kn_observer && !kn_call_is_checked())
        atomic_store_explicit(&lock->bias,
                              atomic_load_explicit(&lock->last_holder, memory_order_relaxed),
                              memory_order_release);
    pthread_mutex_unlock(&lock->mutex);
}

/* A thread whose end would go unnoticed cannot be a last holder, whose state others read. */
static KN_NOINLINE void become_last_holder(struct kn_lock *lock)
{
    if (!kn_thread.has_exit_handler)
        kn_thread.has_exit_handler = has_exit_key && pthread_setspecific(exit_key, &kn_thread) == 0;
    struct kn_thread *former = atomic_load_explicit(&lock->last_holder, memory_order_relaxed);
    if (lock == kn_library_lock && kn_library_thread_changes)
        kn_library_thread_changes(former);
    /* Pairs with the acquire in thread_ends(): this thread has done with the former's state. */
    atomic_store_explicit(&lock->last_holder, kn_thread.has_exit_handler ? &kn_thread : NULL,
                          memory_order_release);
    if (former)
        lock->calls_until_bias = lacks_barrier ? CALLS_BEFORE_COSTLY_BIAS : CALLS_BEFORE_BIAS;
    kn_thread.locks_used |= UINT64_C(1) << lock->index;
}

static void note_mutex(struct kn_lock *lock)
{
    kn_thread.identity = lock ? NO_IDENTITY : &kn_thread;
    kn_thread.mutex_of = lock;
    kn_thread.duties = (kn_thread.duties & ~KN_HOLDS_MUTEX) | (lock ? KN_HOLDS_MUTEX : 0);
    atomic_signal_fence(memory_order_seq_cst);
}

static bool acquire(struct kn_lock *lock, int64_t deadline)
{
    /* A thread that revokes the bias must not take this one to be inside. */
    atomic_store_explicit(&kn_thread.lock, NULL, memory_order_release);
    if (kn_runs_under(KN_THREAD_SANITIZER)) {
        kn_thread.duties |= KN_IS_HIDDEN;
        kn_tsan_locking();
    }
    note_mutex(lock);
    if (!exclude_others(lock, deadline)) {
        note_mutex(NULL);
        return false;
    }
    atomic_store_explicit(&kn_thread.lock, lock, memory_order_relaxed);
    if (kn_thread.is_progress_thread)
        return true;
    if (atomic_load_explicit(&lock->last_holder, memory_order_relaxed) != &kn_thread)
        become_last_holder(lock);
    else if (lock->calls_until_bias)
        lock->calls_until_bias--;
    return true;
}

static void release(void)
{
    struct kn_lock *lock = kn_thread.mutex_of;
    const bool turn_is_over =
        kn_unlikely(kn_lock_is_wanted(lock)) && ++kn_thread.contended_calls % CALLS_PER_TURN == 0;
    release_mutex(lock);
    atomic_signal_fence(memory_order_seq_cst);
    note_mutex(NULL);
    if (kn_runs_under(KN_THREAD_SANITIZER))
        kn_tsan_unlocked();
    if (turn_is_over)
        sched_yield();
}

KN_NOINLINE void kn_lock_slowly(struct kn_lock *lock)
{
    /* Many programs catch a signal to end the job, which must not wait for its own thread. */
    if (kn_unlikely(kn_thread.mutex_of)) {
        kn_thread.interruptions++;
        return;
    }
    if (kn_unlikely(kn_observer))
        kn_observe_beginning();
    acquire(lock, INT64_MAX);
}

KN_NOINLINE void kn_lock_move_slowly(struct kn_lock *lock)
{
    if (kn_thread.mutex_of == lock)
        return;
    if (kn_thread.mutex_of)
        release();
    acquire(lock, INT64_MAX);
}

struct kn_lock *kn_lock_switch(struct kn_lock *lock)
{
    struct kn_lock *former = kn_held_lock();
    if (lock == former)
        return former;
    if (lock) {
        kn_lock_move(lock);
        return former;
    }
    atomic_store_explicit(&kn_thread.lock, NULL, memory_order_release);
    if (kn_thread.mutex_of)
        release();
    return former;
}

bool kn_lock_try(struct kn_lock *lock, int64_t patience)
{
    return acquire(lock, kn_now() + patience);
}

KN_NOINLINE void kn_leave_slowly(void)
{
    if (kn_unlikely(kn_thread.interruptions)) {
        kn_thread.interruptions--;
        atomic_store_explicit(&kn_thread.lock, kn_thread.mutex_of, memory_order_relaxed);
        return;
    }
    if (kn_thread.mutex_of)
        release();
    kn_end_call();
    if (kn_unlikely(kn_thread.duties & KN_IS_HIDDEN)) {
        kn_thread.duties &= ~KN_IS_HIDDEN;
        kn_tsan_leave(kn_call);
    }
}

void kn_lock_all_others(void)
{
    for (int i = 1; i < KN_MOST_LOCKS; i++)
        if (locks[i])
            exclude_others(locks[i], INT64_MAX);
}

static void unlock_others_below(int end)
{
    for (int i = 1; i < end; i++)
        if (locks[i])
            release_mutex(locks[i]);
}

bool kn_try_lock_all_others(void)
{
    for (int i = 1; i < KN_MOST_LOCKS; i++) {
        if (locks[i] && !exclude_others(locks[i], kn_now() + MONITOR_PATIENCE)) {
            unlock_others_below(i);
            return false;
        }
    }
    return true;
}

void kn_unlock_all_others(void)
{
    unlock_others_below(KN_MOST_LOCKS);
}

static void forget_last_holder(struct kn_lock *lock)
{
    atomic_store_explicit(&lock->bias, NULL, memory_order_relaxed);
    atomic_store_explicit(&lock->last_holder, NULL, memory_order_relaxed);
    lock->calls_until_bias = 0;
}

static void thread_ends(void *unused)
{
    kn_thread.has_exit_handler = false;
    for (int i = 0; i < KN_MOST_LOCKS; i++) {
        struct kn_lock *lock = locks[i];
        if (!lock || atomic_load_explicit(&lock->last_holder, memory_order_acquire) != &kn_thread)
            continue;
        exclude_others(lock, INT64_MAX);
        if (atomic_load_explicit(&lock->last_holder, memory_order_relaxed) == &kn_thread)
            forget_last_holder(lock);
        release_mutex(lock);
    }
}

/* A holder may be a thread that a forked child lacks, and the child's exit handlers may call MPI.
 */
static void reset_in_child(void)
{
    for (int i = 0; i < KN_MOST_LOCKS; i++) {
        struct kn_lock *lock = locks[i];
        if (!lock)
            continue;
        if (lock != kn_thread.mutex_of)
            pthread_mutex_init(&lock->mutex, NULL);
        atomic_store_explicit(&lock->contenders, 0, memory_order_relaxed);
        forget_last_holder(lock);
    }
}

KN_AT_LOAD void set_up_locks(void)
{
    kn_lock_register(kn_library_lock, 0);
    atomic_store_explicit(&kn_checks_calls, kn_memory_tools, memory_order_relaxed);
    has_exit_key = pthread_key_create(&exit_key, thread_ends) == 0;
    pthread_atfork(NULL, NULL, reset_in_child);
    if (kn_thread_count() == 1)
        kn_lock_prepare_revocation();
}

static void end_library_bias(void)
{
    /* Only the holder of the mutex may end a bias. */
    kn_lock_move_slowly(kn_library_lock);
    atomic_store_explicit(&kn_library_lock->bias, NULL, memory_order_relaxed);
}

void kn_start_checking_calls(void)
{
    atomic_store_explicit(&kn_checks_calls, true, memory_order_relaxed);
    end_library_bias();
}

void kn_install_observer(const struct kn_call_observer *observer)
{
    atomic_store_explicit(&kn_installed_observer, observer, memory_order_relaxed);
    kn_thread.duties |= KN_IS_OBSERVED;
    end_library_bias();
}

KN_NOINLINE void kn_observe_beginning(void)
{
    if (kn_thread.pauses)
        return;
    kn_thread.duties |= KN_IS_OBSERVED;
    kn_observer->call_begins(kn_call);
}

KN_NOINLINE void kn_observe_end(void)
{
    if (kn_thread.pauses)
        return;
    kn_thread.duties &= ~KN_IS_OBSERVED;
    kn_observer->call_ends();
}
