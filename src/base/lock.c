#include "base/lock.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The holder is rarely in for longer than this many pauses, and sleeping costs far more. */
enum { SPINS = 100 };

/* A mutex goes to whoever is running, so a thread whose calls never wait would keep it, and its
 * CPU, for whole time slices. It steps back after this many calls that kept another waiting. */
enum { CALLS_PER_TURN = 64 };

enum { BORROW_TRIES = 8, MICROSECONDS_BETWEEN_TRIES = 250 };

/* Revoking the bias costs as much as some hundreds of locked calls, so it comes back only after
 * this many in which no other thread took the lock. */
enum { CALLS_BEFORE_BIAS = 4096 };

_Thread_local struct kn_thread kn_thread;
bool kn_threaded = true;
const struct kn_call_observer *_Atomic kn_installed_observer;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int contenders;
/* The mutex guards these, and every change of the favoured thread's skips_lock. */
static struct kn_thread *favoured;
/* Whether that thread may be inside without the mutex. It outlasts skips_lock by up to one call. */
static bool is_biased;
static unsigned calls_until_bias;

static KN_NOINLINE void contend(void)
{
    atomic_fetch_add_explicit(&contenders, 1, memory_order_relaxed);
    int spins = 0;
    while (spins < SPINS && pthread_mutex_trylock(&mutex) != 0) {
        kn_relax();
        spins++;
    }
    if (spins == SPINS)
        pthread_mutex_lock(&mutex);
    atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
}

KN_INLINE void take_mutex(const char *call)
{
    kn_thread.holds_lock = true;
    /* A thread that revokes the bias must not take this one to be inside. */
    atomic_store_explicit(&kn_thread.call, NULL, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (kn_unlikely(kn_observer) && !kn_thread.pauses)
        kn_observer->call_begins(call);
    if (kn_unlikely(pthread_mutex_trylock(&mutex) != 0))
        contend();
    kn_name_call(call);
}

static void grant_bias(void)
{
    if (!favoured || calls_until_bias)
        return;
    is_biased = true;
    atomic_store_explicit(&favoured->skips_lock, true, memory_order_release);
}

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* After this, the favoured thread's next call takes the mutex, and its present one is visible. */
static void stop_skipping(void)
{
    /* This may take milliseconds, so it is not done at start-up. */
    static bool registered;
    if (!registered)
        registered = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    atomic_store_explicit(&favoured->skips_lock, false, memory_order_seq_cst);
    /* Where the kernel refuses, wait far longer than a store takes to become visible. */
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        usleep(1000);
}

/* Says whether the favoured thread is kept out; if not, gives it some time without the mutex. */
static KN_NOINLINE bool try_revoke_bias(void)
{
    if (is_biased && atomic_load_explicit(&favoured->skips_lock, memory_order_relaxed))
        stop_skipping();
    /* Pairs with the release in kn_leave(). */
    is_biased = is_biased && atomic_load_explicit(&favoured->call, memory_order_acquire);
    if (!is_biased)
        return true;
    pthread_mutex_unlock(&mutex);
    usleep(MICROSECONDS_BETWEEN_TRIES);
    pthread_mutex_lock(&mutex);
    return false;
}

static KN_NOINLINE void settle_bias(void)
{
    if (favoured == &kn_thread) {
        is_biased = atomic_load_explicit(&kn_thread.skips_lock, memory_order_relaxed);
        if (calls_until_bias && --calls_until_bias == 0)
            grant_bias();
        return;
    }
    calls_until_bias = CALLS_BEFORE_BIAS;
    if (!is_biased)
        return;
    /* A favoured thread that waits steps out for a contender. */
    atomic_fetch_add_explicit(&contenders, 1, memory_order_relaxed);
    while (!try_revoke_bias())
        calls_until_bias = CALLS_BEFORE_BIAS;
    atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
}

KN_NOINLINE void kn_lock_acquire(const char *call)
{
    /* Many programs catch a signal to call MPI_Abort, which must not wait for its own thread. */
    if (kn_unlikely(kn_thread.holds_lock)) {
        kn_thread.interruptions++;
        return;
    }
    take_mutex(call);
    if (kn_unlikely(favoured))
        settle_bias();
}

KN_NOINLINE void kn_lock_release(void)
{
    if (kn_unlikely(kn_thread.interruptions)) {
        kn_thread.interruptions--;
        return;
    }
    static unsigned calls;
    bool turn_is_over = kn_unlikely(kn_lock_is_wanted()) && ++calls % CALLS_PER_TURN == 0;
    if (kn_unlikely(kn_observer) && !kn_thread.pauses)
        kn_observer->call_ends();
    pthread_mutex_unlock(&mutex);
    atomic_signal_fence(memory_order_seq_cst);
    kn_thread.holds_lock = false;
    if (turn_is_over)
        sched_yield();
}

static void favour_nobody(void)
{
    if (favoured)
        atomic_store_explicit(&favoured->skips_lock, false, memory_order_relaxed);
    favoured = NULL;
    is_biased = false;
}

/* The holder may be a thread that a forked child lacks, and the child's exit handlers may call
 * MPI_Finalized. */
static void forget_holder(void)
{
    if (!kn_thread.holds_lock)
        pthread_mutex_init(&mutex, NULL);
    favour_nobody();
}

KN_AT_LOAD void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_holder);
}

bool kn_lock_is_wanted(void)
{
    return atomic_load_explicit(&contenders, memory_order_relaxed) > 0;
}

static void thread_ends(void *thread)
{
    pthread_mutex_lock(&mutex);
    if (favoured == thread)
        favour_nobody();
    pthread_mutex_unlock(&mutex);
}

void kn_lock_set_threaded(bool threaded)
{
    if (!kn_thread.holds_lock)
        kn_lock_acquire(kn_call);
    kn_threaded = threaded;
    favour_nobody();
    pthread_key_t key;
    if (!threaded && !kn_observer && pthread_key_create(&key, thread_ends) == 0 &&
        pthread_setspecific(key, &kn_thread) == 0) {
        favoured = &kn_thread;
        grant_bias();
    }
}

static bool is_borrowed;

bool kn_lock_is_borrowed(void)
{
    return is_borrowed;
}

bool kn_lock_borrow(const char *call)
{
    /* This thread makes no call that an observer should see. */
    kn_thread.pauses = 1;
    take_mutex(call);
    for (int i = 0; i < BORROW_TRIES; i++) {
        is_borrowed = try_revoke_bias();
        if (is_borrowed)
            return true;
    }
    kn_lock_give_back();
    return false;
}

void kn_lock_give_back(void)
{
    is_borrowed = false;
    grant_bias();
    kn_leave();
}
