/* Checking windows as they are made and freed. */
#include "check/rma/create.h"

#include <sys/stat.h>

#include "base/fork.h"
#include "base/hash.h"
#include "base/memory.h"
#include "check/buffers.h"
#include "check/memory/heap.h"
#include "check/mutex.h"
#include "check/packets.h"
#include "check/rma/contents.h"
#include "check/rma/memory.h"
#include "check/rma/target.h"
#include "checked_api.h"
#include "object/info.h"
#include "rma/memory_tools.h"
#include "wireup/wireup.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_list windows;

/* What a dynamic window may get, or another rank of a shared one may put in a window of its own. */
static const struct kn_range anywhere = {0, UINTPTR_MAX};

/* With the mutex. Returns whether there was any. */
static bool mark_aliased_windows(struct kn_range reach)
{
    bool found = false;
    KN_LIST_FOR_EACH (link, &windows) {
        struct kn_checked_win *other = KN_CONTAINER(link, struct kn_checked_win, link);
        if (reach.start < other->reach.end && other->reach.start < reach.end) {
            other->is_aliased = true;
            found = true;
        }
    }
    return found;
}

static void enlist(struct kn_checked_win *checked)
{
    const struct kn_win *win = checked->win;
    const bool is_bounded = !checked->is_dynamic && win->flavor != MPI_WIN_FLAVOR_SHARED;
    const uintptr_t base = (uintptr_t)win->base;
    checked->reach =
        is_bounded ? (struct kn_range){base, base + (size_t)win->bounds.size} : anywhere;
    KN_HOLD_MUTEX(&mutex);
    checked->is_aliased = mark_aliased_windows(checked->reach) || !is_bounded;
    kn_list_append(&windows, &checked->link);
}

static void delist(struct kn_checked_win *checked)
{
    KN_HOLD_MUTEX(&mutex);
    kn_list_remove(&windows, &checked->link);
}

/* Containers on one node may have clocks of their own. */
static uint64_t time_id(void)
{
    struct stat namespace;
    return kn_hash_number(kn_hash_number(0, (uint64_t)kn_job.node),
                          stat("/proc/self/ns/time", &namespace) == 0 ? namespace.st_ino : 0);
}

static void read_hints(struct kn_win *win)
{
    const bool is_same_op = strcmp(kn_info_find(win->hints, "accumulate_ops"), "same_op") == 0;
    KN_HOLD(win->endpoint);
    win->checked->is_same_op = is_same_op;
}

static int follow(const struct kn_checked_call *call, struct kn_comm *comm, struct kn_win *win)
{
    struct kn_checked_win *checked = win->checked = KN_NEW(struct kn_checked_win);
    checked->win = win;
    checked->comm = kn_retain(win->comm);
    checked->parent = kn_retain(comm);
    checked->made = call->side;
    checked->is_dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    checked->time_id = time_id();
    checked->is_whole = (kn_checks(KN_FINDING_CONFLICT) || kn_checks(KN_FINDING_EPOCH)) &&
                        kn_check_reaches_all(comm);
    read_hints(win);
    enlist(checked);
    kn_win_tell_tools(win, true);
    return MPI_SUCCESS;
}

int kn_checked_win_create(struct kn_checked_call *call, __typeof__(kn_win_create) *core, void *base,
                          MPI_Aint size, MPI_Aint disp_unit, struct kn_info *info,
                          struct kn_comm *comm, struct kn_win **win)
{
    kn_check_range(call, "base", base, size);
    KN_TRY(core(base, size, disp_unit, info, comm, win));
    KN_TRY(follow(call, comm, *win));
    kn_window_memory_add((*win)->checked, call, base, size);
    return MPI_SUCCESS;
}

int kn_checked_win_allocate(struct kn_checked_call *call, __typeof__(kn_win_allocate) *core,
                            int flavor, MPI_Aint size, MPI_Aint disp_unit, struct kn_info *info,
                            struct kn_comm *comm, void *baseptr, struct kn_win **win)
{
    KN_TRY(core(flavor, size, disp_unit, info, comm, baseptr, win));
    /* In a shared window, a buffer may reach from one rank's part into the next. */
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE)
        kn_heap_add_window(call->side.site, (*win)->base, (size_t)size);
    return follow(call, comm, *win);
}

int kn_checked_win_create_dynamic(struct kn_checked_call *call,
                                  __typeof__(kn_win_create_dynamic) *core, struct kn_info *info,
                                  struct kn_comm *comm, struct kn_win **win)
{
    KN_TRY(core(info, comm, win));
    return follow(call, comm, *win);
}

int kn_checked_win_set_info(struct kn_checked_call *call, __typeof__(kn_win_set_info) *core,
                            struct kn_win *win, struct kn_info *info)
{
    KN_TRY(core(win, info));
    read_hints(win);
    return MPI_SUCCESS;
}

static void check_epochs_ended(const struct kn_checked_win *checked, struct kn_side end)
{
    const struct kn_win *win = checked->win;
    if (checked->first_operation.call)
        kn_finding(KN_FINDING_EPOCH, checked->first_operation, end,
                   "no MPI_Win_fence has completed %s before %s", checked->first_operation.call,
                   end.call);
    const struct kn_side openers[] = {win->epoch > KN_EPOCH_FENCE ? checked->access.side
                                                                  : KN_NO_SIDE,
                                      win->is_posted ? checked->post.side : KN_NO_SIDE};
    for (size_t i = 0; i < KN_LENGTH(openers); i++)
        if (openers[i].call)
            kn_finding(KN_FINDING_EPOCH, openers[i], end, "the epoch of %s has not ended before %s",
                       openers[i].call, end.call);
}

void kn_check_open_epochs(void)
{
    KN_HOLD_MUTEX(&mutex);
    KN_LIST_FOR_EACH (link, &windows)
        check_epochs_ended(KN_CONTAINER(link, struct kn_checked_win, link), kn_side_here());
}

static void review_last_epochs(struct kn_checked_win *checked, const struct kn_checked_call *call)
{
    struct kn_opening own = kn_opening_of(checked, call, 0, KN_ACCESS_EXPOSURE), other;
    struct kn_heard heard = {0};
    if (kn_window_exchange(checked, &own, &other, &heard) == MPI_SUCCESS) {
        kn_review_passive(checked, &heard);
        kn_contents_settle(checked, &heard);
    }
    kn_forget_fault();
    kn_heard_clear(&heard);
}

/* Only the core knows whether the call goes on to the other ranks, so they are told after it. */
int kn_checked_win_free(struct kn_checked_call *call, __typeof__(kn_win_free) *core,
                        struct kn_win **win)
{
    if (kn_is_forked_child)
        return core(win);
    struct kn_checked_win *checked = (*win)->checked;
    kn_win_tell_tools(*win, false);
    /* Any other open epoch is an error. */
    if ((*win)->epoch == KN_EPOCH_FENCE && !(*win)->is_posted &&
        !checked->comm->base.has_failed_member)
        check_epochs_ended(checked, call->side);
    kn_window_memory_check(checked, call);
    if ((*win)->flavor == MPI_WIN_FLAVOR_ALLOCATE && (*win)->bounds.size)
        kn_heap_forget_window((*win)->base);
    /* A failed window is freed with an error. */
    const int rc = core(win);
    if (*win)
        return rc;
    kn_window_memory_forget(checked);
    delist(checked);
    checked->win = NULL;
    if (checked->is_whole && rc == MPI_SUCCESS)
        review_last_epochs(checked, call);
    kn_logs_clear(checked);
    kn_contents_forget(checked);
    kn_release(checked->comm);
    kn_release(checked->parent);
    free(checked);
    return rc;
}
