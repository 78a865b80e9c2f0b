/* Not every call takes the checker's path. The others are seen where the library's lock passes from
 * one thread to another. */
#include "check/threads.h"

#include <mpi.h>

#include "tool/stuck/thread_level.h"
#include "wireup/wireup.h"

/* NULL if any thread may call. It is stored last. */
static const struct kn_thread *_Atomic main_thread;
static struct kn_side init;

static bool is_forbidden(const char *call)
{
    return main_thread && main_thread != &kn_thread && kn_thread_level_applies(call);
}

void kn_check_thread(struct kn_side side)
{
    if (is_forbidden(side.call))
        kn_finding(KN_FINDING_THREAD, side, init,
                   "%s is called by a second thread, but under %s only the thread that initialized "
                   "MPI may call it",
                   side.call, kn_concurrent_calls.level);
}

static struct kn_side side_of(struct kn_thread_call call)
{
    return (struct kn_side){kn_job.rank, call.call, call.site};
}

static void check_change(const struct kn_thread *former)
{
    const struct kn_concurrent_calls *calls = &kn_concurrent_calls;
    if (is_forbidden(kn_call))
        kn_check_thread(kn_side_here());
    if (kn_thread_level_note_change(former))
        kn_finding(KN_FINDING_THREAD, side_of(calls->second), side_of(calls->waiting),
                   "%s is called while another thread is in %s, which %s does not allow",
                   calls->second.call, calls->waiting.call, calls->level);
}

void kn_check_threads_start(int level)
{
    if (!kn_checks(KN_FINDING_THREAD))
        return;
    init = kn_side_here();
    main_thread = level == MPI_THREAD_SERIALIZED ? NULL : &kn_thread;
    kn_library_thread_changes = check_change;
}

void kn_check_threads_end(void)
{
    struct kn_thread_call waiting;
    if (kn_checks(KN_FINDING_THREAD) && kn_other_thread_waits(&waiting))
        kn_fatal_finding(KN_FINDING_THREAD, kn_side_here(), side_of(waiting),
                         "%s ends MPI while another thread waits in %s", kn_call, waiting.call);
}
