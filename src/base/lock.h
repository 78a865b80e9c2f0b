/* The locks of endpoints, and what a thread notes while it is in an MPI call.
 *
 * A thread holds one lock at a time, and none while it sleeps or a user's callback runs. So there
 * is no order to keep, but any state may change wherever a thread moves to another lock.
 *
 * A lock is biased to the thread that uses it: that one takes no mutex, and only notes that it is
 * inside. Any other thread takes the mutex and revokes the bias, with a barrier on every core, and
 * then waits until the owner has left. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/compiler.h"

enum { KN_MOST_LOCKS = 64 };

struct kn_lock {
    /* The thread that needs no mutex, or NULL. */
    KN_APART struct kn_thread *_Atomic bias;
    atomic_int contenders;
    /* The application's thread that took it last, while that exists. */
    struct kn_thread *_Atomic last_holder;
    int index;

    KN_APART pthread_mutex_t mutex;
    unsigned calls_until_bias;
};

/* Endpoint 0's, which also guards whatever belongs to no endpoint. */
extern struct kn_lock *const kn_library_lock;

extern _Thread_local struct kn_thread {
    /* The lock that it holds, or NULL. */
    struct kn_lock *_Atomic lock;
    /* Its own address while it may use a bias, which is not while it holds a mutex. */
    struct kn_thread *identity;
    /* The MPI function that it called last. */
    const char *call;
    /* The handle of that function's communicator, window or file, where a request has none. */
    int subject;
    /* How many KN_UNLOCKED statements are running. */
    unsigned pauses;
    /* Any of KN_HOLDS_MUTEX, KN_IS_OBSERVED and KN_IS_HIDDEN (thread_sanitizer.h). */
    unsigned char duties;
    /* Calls that signal handlers are making while it holds a mutex. */
    unsigned char interruptions;
    /* Such a thread leaves a lock biased as it found it. */
    bool is_progress_thread;
    bool has_exit_handler;
    unsigned contended_calls;
    struct kn_lock *mutex_of;
    /* A bit for each lock whose last holder it may be. */
    uint64_t locks_used;
} kn_thread __attribute__((tls_model("initial-exec")));

enum { KN_HOLDS_MUTEX = 1, KN_IS_OBSERVED = 2, KN_IS_HIDDEN = 4 };

#define kn_call (kn_thread.call)

/* The library's lock must be held, unless no other thread has called yet. */
void kn_lock_register(struct kn_lock *lock, int index);

KN_INLINE struct kn_lock *kn_held_lock(void)
{
    return atomic_load_explicit(&kn_thread.lock, memory_order_relaxed);
}

/* Whether another thread is waiting for it. */
KN_INLINE bool kn_lock_is_wanted(const struct kn_lock *lock)
{
    return atomic_load_explicit(&lock->contenders, memory_order_relaxed) > 0;
}

/* The slow halves of the functions below. */
void kn_lock_slowly(struct kn_lock *lock);
void kn_lock_move_slowly(struct kn_lock *lock);
void kn_leave_slowly(void);

KN_INLINE bool kn_lock_is_biased_to_self(const struct kn_lock *lock)
{
    /* Whoever revokes the bias supplies the fence. The acquire pairs with release_mutex(). */
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&lock->bias, memory_order_acquire) == kn_thread.identity;
}

/* Whether the entry points take the checker's path. No lock is biased then. */
extern atomic_bool kn_checks_calls;

/* Before any other endpoint is in use, and from inside a call. */
void kn_start_checking_calls(void);

KN_INLINE bool kn_call_is_checked(void)
{
    return kn_unlikely(atomic_load_explicit(&kn_checks_calls, memory_order_relaxed));
}

/* For an entry point, which holds none yet. Says whether the call is checked, which costs nothing
 * with a bias. */
KN_INLINE bool kn_lock(struct kn_lock *lock)
{
    atomic_store_explicit(&kn_thread.lock, lock, memory_order_relaxed);
    if (kn_likely(kn_lock_is_biased_to_self(lock)))
        return false;
    kn_lock_slowly(lock);
    return kn_call_is_checked();
}

/* Gives up the lock that is held, if any, and takes this one. */
KN_INLINE void kn_lock_move(struct kn_lock *lock)
{
    /* Pairs with the acquire in is_inside(). */
    atomic_store_explicit(&kn_thread.lock, lock, memory_order_release);
    if (kn_unlikely(!kn_lock_is_biased_to_self(lock)))
        kn_lock_move_slowly(lock);
}

/* The same, where NULL stands for no lock, and with no effect if it is held. Returns the former. */
struct kn_lock *kn_lock_switch(struct kn_lock *lock);

KN_INLINE void kn_lock_restore(struct kn_lock *const *former)
{
    if (kn_held_lock() != *former)
        kn_lock_switch(*former);
}

/* Holds that lock, in place of the present one, until the end of the scope. */
#define KN_HOLD_LOCK(lock) KN_HOLD_NUMBERED(lock, __COUNTER__)
#define KN_HOLD_NUMBERED(lock, number) KN_HOLD_NAMED(lock, number)
#define KN_HOLD_NAMED(lock, number)                                                                \
    __attribute__((cleanup(kn_lock_restore), unused)) struct kn_lock *const kn_former_##number =   \
        kn_held_lock() == (lock) ? kn_held_lock() : kn_lock_switch(lock)

/* Runs `statement` with no lock: other threads may change any shared state meanwhile. */
#define KN_UNLOCKED(statement)                                                                     \
    do {                                                                                           \
        const char *kn_call_ = kn_call;                                                            \
        int kn_subject_ = kn_thread.subject;                                                       \
        kn_thread.pauses++;                                                                        \
        struct kn_lock *kn_former_ = kn_lock_switch(NULL);                                         \
        statement;                                                                                 \
        kn_lock_switch(kn_former_);                                                                \
        kn_thread.pauses--;                                                                        \
        kn_call = kn_call_;                                                                        \
        kn_thread.subject = kn_subject_;                                                           \
    } while (0)

#define KN_UNLOCKED_IF(condition, statement)                                                       \
    do {                                                                                           \
        if (kn_unlikely(condition))                                                                \
            KN_UNLOCKED(statement);                                                                \
        else                                                                                       \
            statement;                                                                             \
    } while (0)

/* A copy or a reduction of this many bytes is worth giving up the lock for. */
enum { KN_BULK_BYTES = 64 << 10 };

/* For the progress thread, which holds none. Fails if a thread stays inside for that long. */
bool kn_lock_try(struct kn_lock *lock, int64_t patience);

/* Runs `statement`, which must not wait, with every lock. It is for reports, and for a thread that
 * holds the library's lock, which it keeps throughout. */
#define KN_WITH_ALL_LOCKS(statement)                                                               \
    do {                                                                                           \
        kn_lock_all_others();                                                                      \
        statement;                                                                                 \
        kn_unlock_all_others();                                                                    \
    } while (0)

/* The same for a monitor, which will look again. It is false, and runs nothing, if a thread stays
 * inside: waiting for that one would shut all others out. */
#define KN_TRY_WITH_ALL_LOCKS(statement)                                                           \
    (kn_try_lock_all_others() && ((statement), kn_unlock_all_others(), true))

void kn_lock_all_others(void);
bool kn_try_lock_all_others(void);
void kn_unlock_all_others(void);

/* Makes the first revocation quick. It takes milliseconds if the process has several threads. */
void kn_lock_prepare_revocation(void);

/* If set, a thread of the program calls this when it has taken the library's lock and was not the
 * last to hold it. `former` is NULL if that thread has ended. The library's lock guards it. */
extern void (*kn_library_thread_changes)(const struct kn_thread *former);

/* The profiler. While there is one, no lock is biased, so kn_lock() needs no test for it. */
extern const struct kn_call_observer {
    /* With no lock. Calls that a user's callback makes are part of the one that ran it. */
    void (*call_begins)(const char *call);
    void (*call_ends)(void);
    /* The calling thread has had nothing to do from that time until now. */
    void (*idled)(int64_t since);
} * _Atomic kn_installed_observer;

#define kn_observer atomic_load_explicit(&kn_installed_observer, memory_order_relaxed)

/* Before any other endpoint is open, and from inside a call, of whose end the observer hears. */
void kn_install_observer(const struct kn_call_observer *observer);
void kn_observe_beginning(void);
void kn_observe_end(void);

/* An entry point begins with one of these two. The first is for one that goes on to kn_lock(). */
KN_INLINE void kn_name_call(const char *call)
{
    kn_call = call;
}

KN_INLINE void kn_begin_call(const char *call)
{
    kn_name_call(call);
    if (kn_unlikely(kn_observer))
        kn_observe_beginning();
}

/* For a call that takes no lock. */
KN_INLINE void kn_end_call(void)
{
    if (kn_unlikely(kn_thread.duties & KN_IS_OBSERVED))
        kn_observe_end();
}

/* Gives up the lock too, if one is held. */
KN_INLINE void kn_leave(void)
{
    /* Pairs with the acquire in is_inside(). */
    atomic_store_explicit(&kn_thread.lock, NULL, memory_order_release);
    if (kn_unlikely(kn_thread.duties))
        kn_leave_slowly();
}

KN_INLINE void kn_enter(const char *call)
{
    kn_name_call(call);
    kn_lock(kn_library_lock);
}
