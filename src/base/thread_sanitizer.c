#include "base/thread_sanitizer.h"

#include <stdatomic.h>
#include <string.h>

#include "base/fork.h"
#include "base/memory_tools.h"

// NOLINTBEGIN(bugprone-reserved-identifier): from sanitizer/tsan_interface.h and the compilers.
KN_WEAK_IMPORT void __tsan_release(void *address);
/* Only in newer releases. */
KN_WEAK_IMPORT void __tsan_read_range_pc(const void *address, size_t bytes, void *pc);
KN_WEAK_IMPORT void __tsan_write_range_pc(const void *address, size_t bytes, void *pc);
KN_WEAK_IMPORT void *__tsan_get_current_fiber(void);
KN_WEAK_IMPORT void *__tsan_create_fiber(unsigned flags);
KN_WEAK_IMPORT void __tsan_destroy_fiber(void *fiber);
KN_WEAK_IMPORT void __tsan_switch_to_fiber(void *fiber, unsigned flags);
KN_WEAK_IMPORT void __tsan_set_fiber_name(void *fiber, const char *name);
// NOLINTEND(bugprone-reserved-identifier)
/* By their own names these would clash with GCC's built-in functions. */
KN_WEAK_IMPORT void read_range(const void *address, size_t bytes) __asm__("__tsan_read_range");
KN_WEAK_IMPORT void write_range(const void *address, size_t bytes) __asm__("__tsan_write_range");
/* Those for reads cover writes too. */
KN_WEAK_IMPORT void AnnotateIgnoreReadsBegin(const char *file, int line);
KN_WEAK_IMPORT void AnnotateIgnoreReadsEnd(const char *file, int line);
KN_WEAK_IMPORT void AnnotateIgnoreSyncBegin(const char *file, int line);
KN_WEAK_IMPORT void AnnotateIgnoreSyncEnd(const char *file, int line);

enum { SWITCH_WITHOUT_SYNC = 1 };

/* Operations take turns among so many. Awaiting one also ends the earlier ones of its fiber, which
 * may hide a race but makes none up. */
enum { FIBERS = 8 };

struct hiding {
    bool accesses, synchronisation;
};

static _Thread_local struct {
    struct hiding hiding;
    bool is_librarys;
} thread __attribute__((tls_model("initial-exec")));

/* Its address stands for the order of all calls. */
static char all_calls;

/* A mutex would be seen, and order the threads. */
static struct fiber {
    atomic_bool is_taken;
    void *handle;
} fibers[FIBERS];
static atomic_uint next_fiber;

static atomic_bool has_other_threads;

/* Returns the former state. */
static struct hiding hide(struct hiding wanted)
{
    const struct hiding former = thread.hiding;
    if (wanted.accesses != former.accesses)
        (wanted.accesses ? AnnotateIgnoreReadsBegin : AnnotateIgnoreReadsEnd)(__FILE__, __LINE__);
    if (wanted.synchronisation != former.synchronisation)
        (wanted.synchronisation ? AnnotateIgnoreSyncBegin : AnnotateIgnoreSyncEnd)(__FILE__,
                                                                                   __LINE__);
    thread.hiding = wanted;
    return former;
}

static const struct hiding nothing;

static void hide_library(void)
{
    hide((struct hiding){true, !atomic_load_explicit(&has_other_threads, memory_order_relaxed)});
}

void kn_tsan_expect_other_threads(void)
{
    atomic_store_explicit(&has_other_threads, true, memory_order_relaxed);
    hide((struct hiding){thread.hiding.accesses, false});
}

void *kn_tsan_run_hidden(void *(*run)(void *), void *argument)
{
    thread.is_librarys = true;
    hide_library();
    void *result = run(argument);
    hide(nothing);
    return result;
}

static void synchronise(void (*how)(void *), void *address)
{
    const struct hiding former = hide((struct hiding){thread.hiding.accesses, false});
    how(address);
    hide(former);
}

void kn_tsan_publish(void)
{
    synchronise(__tsan_release, &all_calls);
}

void kn_tsan_await(void *operation)
{
    synchronise(__tsan_acquire, operation);
    /* Another thread's flush may find the operation over. */
    kn_tsan_publish();
}

void kn_tsan_locking(void)
{
    if (!thread.hiding.accesses)
        kn_tsan_publish();
    hide_library();
}

/* A callback of the program's may run now, and start or join a thread. */
void kn_tsan_unlocked(void)
{
    if (!thread.is_librarys)
        hide((struct hiding){thread.hiding.accesses, false});
}

/* That such a call has returned tells a correct program nothing of any other thread. */
static bool only_starts(const char *call)
{
    static const char *const calls[] = {"MPI_Send",  "MPI_Bsend",    "MPI_Isend", "MPI_Irecv",
                                        "MPI_Start", "MPI_Startall", "MPI_Put",   "MPI_Get"};
    for (size_t i = 0; call && i < KN_LENGTH(calls); i++)
        if (strcmp(call, calls[i]) == 0)
            return true;
    return false;
}

void kn_tsan_leave(const char *call)
{
    if (thread.is_librarys || !thread.hiding.accesses)
        return;
    const bool may_have_learnt = !only_starts(call);
    hide(nothing);
    if (may_have_learnt)
        __tsan_acquire(&all_calls);
}

void kn_tsan_access(const void *address, size_t bytes, bool is_write, void *return_address)
{
    if (__tsan_write_range_pc)
        (is_write ? __tsan_write_range_pc : __tsan_read_range_pc)(address, bytes, return_address);
    else
        (is_write ? write_range : read_range)(address, bytes);
}

static struct fiber *take_fiber(void)
{
    struct fiber *fiber;
    do
        fiber = &fibers[atomic_fetch_add_explicit(&next_fiber, 1, memory_order_relaxed) % FIBERS];
    /* Pairs with the release in kn_tsan_show(). */
    while (atomic_exchange_explicit(&fiber->is_taken, true, memory_order_acquire));
    if (!fiber->handle) {
        fiber->handle = __tsan_create_fiber(0);
        __tsan_set_fiber_name(fiber->handle, "a nonblocking MPI operation");
    }
    return fiber;
}

void kn_tsan_show(void (*accesses)(void *state), void *state, void *operation)
{
    if (thread.is_librarys || (operation && !__tsan_create_fiber))
        return;
    const struct hiding former = hide(nothing);
    struct fiber *fiber = operation ? take_fiber() : NULL;
    void *caller = fiber ? __tsan_get_current_fiber() : NULL;
    if (fiber)
        __tsan_switch_to_fiber(fiber->handle, 0);
    accesses(state);
    if (fiber) {
        __tsan_release(operation);
        __tsan_switch_to_fiber(caller, SWITCH_WITHOUT_SYNC);
        atomic_store_explicit(&fiber->is_taken, false, memory_order_release);
    }
    hide(former);
}

/* At exit the sanitizer fails a thread that is hidden, and sleeps a second if fibers remain. */
__attribute__((destructor(101))) static void end_process(void)
{
    if (!kn_runs_under(KN_THREAD_SANITIZER))
        return;
    /* exit() within a call may come from a signal handler, for which the sanitizer has set the
     * hiding aside, so that it cannot be ended. */
    if (thread.hiding.accesses && __tsan_create_fiber) {
        __tsan_switch_to_fiber(__tsan_create_fiber(0), 0);
        thread.hiding = nothing;
    }
    hide(nothing);
    for (struct fiber *fiber = fibers; fiber < fibers + FIBERS && !kn_is_forked_child; fiber++) {
        if (atomic_exchange_explicit(&fiber->is_taken, true, memory_order_acquire))
            continue;
        if (fiber->handle)
            __tsan_destroy_fiber(fiber->handle);
        fiber->handle = NULL;
        atomic_store_explicit(&fiber->is_taken, false, memory_order_release);
    }
}
