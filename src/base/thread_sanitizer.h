/* What ThreadSanitizer is told. It sees the library's calls of memcpy() and free(), but none of the
 * atomic operations that order them, and nothing of what passes through other processes.
 *
 * So all that the library does is hidden from it, and it is told what MPI means for the program: a
 * call accesses its buffers, and what a thread did before a call comes before what another does
 * after a later call, since a chain of messages may have led from one to the other.
 *
 * Those from kn_tsan_run_hidden() on, except kn_tsan_leave(), are only for a process under it. */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "base/compiler.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
KN_WEAK_IMPORT void __tsan_acquire(void *address);

KN_INLINE bool kn_tsan_is_present(void)
{
    return __tsan_acquire;
}

/* For _exit(), in which the sanitizer would fail a hidden thread with a status of its own. */
KN_INLINE _Noreturn void kn_exit_at_once(int status)
{
    if (kn_tsan_is_present())
        syscall(SYS_exit_group, status);
    _exit(status);
}

/* Before a library is used that has threads of its own. Those are not hidden, so its mutexes must
 * be seen from then on. */
void kn_tsan_expect_other_threads(void);

/* For a thread of the library's own, which is hidden for all of `run`. */
void *kn_tsan_run_hidden(void *(*run)(void *), void *argument);

/* Around the holding of an endpoint's mutex, which is not to order the program's threads. The first
 * also hides the thread's accesses, until kn_tsan_leave(). */
void kn_tsan_locking(void);
void kn_tsan_unlocked(void);

/* The thread goes back to the program: from that call, or with NULL into a callback. */
void kn_tsan_leave(const char *call);

/* Calls `accesses`, whose calls of kn_tsan_access() are the calling thread's if `operation` is
 * NULL. Otherwise they are concurrent with all that the program does until kn_tsan_await() gets the
 * same pointer. */
void kn_tsan_show(void (*accesses)(void *state), void *state, void *operation);
void kn_tsan_access(const void *address, size_t bytes, bool is_write, void *return_address);
void kn_tsan_await(void *operation);

/* What the thread has done so far comes before the end of any later call. */
void kn_tsan_publish(void);
