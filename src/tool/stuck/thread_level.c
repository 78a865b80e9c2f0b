#include "tool/stuck/thread_level.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "debug/site.h"
#include "node/node.h"
#include "p2p/endpoints.h"
#include "p2p/long_waits.h"
#include "tool/stuck/lines.h"

#define TIME_FOR_SITE (KN_SECOND / 2)

struct kn_concurrent_calls kn_concurrent_calls;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool kn_thread_level_applies(const char *call)
{
    /* MPI_T and sessions have levels of their own. A watchdog's abort ends the job in any case. */
    static const char *const exempt[] = {
        "MPI_T_",           "MPI_Session_",       "MPI_Abort",       "MPI_Info_",
        "MPI_Error_",       "MPI_Errhandler_",    "MPI_Add_error_",  "MPI_Remove_error_",
        "MPI_Init",         "MPI_Finalized",      "MPI_Get_version", "MPI_Get_library_version",
        "MPI_Query_thread", "MPI_Is_thread_main", "MPI_Abi_"};
    if (!call || !starts_with(call, "MPI_") || kn_threaded)
        return false;
    for (size_t i = 0; i < KN_LENGTH(exempt); i++)
        if (starts_with(call, exempt[i]))
            return false;
    return true;
}

bool kn_thread_level_note_change(const struct kn_thread *former)
{
    static const struct kn_thread *waiting_thread;
    struct kn_concurrent_calls *calls = &kn_concurrent_calls;
    if (waiting_thread == &kn_thread) {
        waiting_thread = NULL;
        calls->waiting.site = kn_site_here(NULL);
        return true;
    }
    /* A pause alone may be that of an error handler which threw an exception. */
    const bool has_waiter = kn_endpoints->poller || kn_waiting_of(kn_endpoints)->followers.first;
    if (!calls->second.call && has_waiter && former && former->pauses &&
        kn_thread_level_applies(former->call) && kn_thread_level_applies(kn_call)) {
        waiting_thread = former;
        calls->waiting.call = former->call;
        calls->second = (struct kn_thread_call){kn_call, kn_site_here(NULL)};
    }
    return false;
}

static void note_change(const struct kn_thread *former)
{
    kn_thread_level_note_change(former);
}

void kn_thread_level_watch(const char *level)
{
    kn_concurrent_calls.level = level;
    kn_library_thread_changes = note_change;
}

/* With all locks. Says whether there is no more to learn. */
static bool ask_first_wait(struct kn_thread_call *waiting)
{
    *waiting = (struct kn_thread_call){0};
    if (!kn_long_waits.first)
        return true;
    struct kn_long_wait *wait = KN_CONTAINER(kn_long_waits.first, struct kn_long_wait, link);
    *waiting = (struct kn_thread_call){wait->call, wait->site};
    kn_long_wait_ask_for_site(wait);
    return wait->site;
}

bool kn_other_thread_waits(struct kn_thread_call *waiting)
{
    if (!kn_long_wait_count)
        return false;
    for (const int64_t deadline = kn_now() + TIME_FOR_SITE;;) {
        bool is_known;
        KN_WITH_ALL_LOCKS(is_known = ask_first_wait(waiting));
        if (is_known || kn_now() > deadline)
            return waiting->call;
        KN_UNLOCKED(usleep(1000));
    }
}

void kn_warn_if_other_thread_waits(void)
{
    struct kn_thread_call waiting;
    if (!kn_other_thread_waits(&waiting) || atomic_exchange(&kn_node->has_warned_of_thread, true))
        return;
    char text[KN_MESSAGE_BYTES] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (!out)
        return;
    fputs(kn_call, out);
    kn_print_caller(out, kn_site_here(NULL));
    fprintf(out, ", ends MPI while another thread waits in %s", waiting.call);
    kn_print_caller(out, waiting.site);
    fclose(out);
    kn_warn("%s; that call may never return", text);
}
