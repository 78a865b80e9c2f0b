/* The library's one lock. An entry point holds it throughout, except while it waits and while a
 * user's callback runs.
 *
 * Below MPI_THREAD_MULTIPLE the lock is biased: the thread that initialized MPI is favoured, and
 * only notes that it is inside. Any other thread may still call, as the standard allows for
 * sessions, MPI_T and info objects. It first revokes the bias, with a barrier on every core, and
 * waits until the favoured thread has left. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

extern _Thread_local struct kn_thread {
    /* The MPI function that is running, or NULL. */
    const char *_Atomic call;
    /* The handle of that function's communicator, window or file, where a request has none. */
    int subject;
    /* How many KN_UNLOCKED statements are running. */
    unsigned pauses;
    atomic_bool skips_lock;
    /* Set from before the lock is taken until after it is given up. */
    bool holds_lock;
    /* Calls that signal handlers are making meanwhile. */
    unsigned char interruptions;
} kn_thread __attribute__((tls_model("initial-exec")));

#define kn_call atomic_load_explicit(&kn_thread.call, memory_order_relaxed)

/* Whether several of the application's threads may be inside at once. */
extern bool kn_threaded;

/* From inside an entry point. With false, the calling thread becomes the favoured one. */
void kn_lock_set_threaded(bool threaded);

/* The profiler. While there is one, no thread is favoured, so the usual path needs no test. */
extern const struct kn_call_observer {
    /* Without the lock. Calls that a user's callback makes are part of the one that ran it. */
    void (*call_begins)(const char *call);
    void (*call_ends)(void);
    /* The calling thread has had nothing to do from that time until now. */
    void (*idled)(int64_t since);
} * _Atomic kn_installed_observer;

#define kn_observer atomic_load_explicit(&kn_installed_observer, memory_order_relaxed)

void kn_lock_acquire(const char *call);
void kn_lock_release(void);

/* Whether another thread is waiting to acquire it. */
bool kn_lock_is_wanted(void);

KN_INLINE void kn_name_call(const char *call)
{
    atomic_store_explicit(&kn_thread.call, call, memory_order_relaxed);
}

KN_INLINE void kn_enter(const char *call)
{
    kn_name_call(call);
    /* Whoever revokes the bias supplies the fence. The acquire pairs with grant_bias(). */
    atomic_signal_fence(memory_order_seq_cst);
    if (kn_unlikely(!atomic_load_explicit(&kn_thread.skips_lock, memory_order_acquire)))
        kn_lock_acquire(call);
}

KN_INLINE void kn_leave(void)
{
    /* Pairs with the acquire in try_revoke_bias(). */
    atomic_store_explicit(&kn_thread.call, NULL, memory_order_release);
    if (kn_unlikely(kn_thread.holds_lock))
        kn_lock_release();
}

/* For the library's own thread. Fails if the favoured thread stays inside for a few milliseconds.
 */
bool kn_lock_borrow(const char *call);
/* For the lock's holder: whether it is that thread. */
bool kn_lock_is_borrowed(void);
void kn_lock_give_back(void);

/* Runs `statement` without the lock: other threads may change any shared state meanwhile. */
#define KN_UNLOCKED(statement)                                                                     \
    do {                                                                                           \
        const char *kn_call_ = kn_call;                                                            \
        int kn_subject_ = kn_thread.subject;                                                       \
        kn_thread.pauses++;                                                                        \
        kn_leave();                                                                                \
        statement;                                                                                 \
        kn_enter(kn_call_);                                                                        \
        kn_thread.pauses--;                                                                        \
        kn_thread.subject = kn_subject_;                                                           \
    } while (0)
