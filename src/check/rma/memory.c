#include "check/rma/memory.h"

#include "base/memory.h"
#include "check/buffers.h"
#include "check/memory/memory.h"
#include "checked_api.h"

struct watched {
    struct kn_side side;
    struct kn_memory_watch watch;
};

void kn_window_memory_add(struct kn_checked_win *checked, const struct kn_checked_call *call,
                          const void *base, MPI_Aint size)
{
    if (size <= 0)
        return;
    struct watched *watched = KN_NEW(struct watched);
    watched->side = call->side;
    kn_memory_watch_begin(&watched->watch, base);
    kn_map_put(&checked->memory, (uintptr_t)base, watched);
}

static void check(struct watched *watched, const struct kn_checked_call *call)
{
    char how[KN_HOW_BYTES];
    if (watched && kn_memory_is_gone(&watched->watch, how))
        kn_finding(KN_FINDING_IN_USE, watched->side, call->side, "base of %s %s before %s",
                   watched->side.call, how, call->side.call);
}

static void forget(struct watched *watched)
{
    if (watched)
        kn_memory_watch_end(&watched->watch);
    free(watched);
}

void kn_window_memory_check(struct kn_checked_win *checked, const struct kn_checked_call *call)
{
    for (size_t i = 0; i < checked->memory.capacity; i++)
        check(checked->memory.entries[i].value, call);
}

void kn_window_memory_forget(struct kn_checked_win *checked)
{
    for (size_t i = 0; i < checked->memory.capacity; i++)
        forget(checked->memory.entries[i].value);
    kn_map_clear(&checked->memory);
}

int kn_checked_win_attach(struct kn_checked_call *call, __typeof__(kn_win_attach) *core,
                          struct kn_win *win, void *base, MPI_Aint size)
{
    kn_check_range(call, "base", base, size);
    KN_TRY(core(win, base, size));
    kn_window_memory_add(win->checked, call, base, size);
    return MPI_SUCCESS;
}

int kn_checked_win_detach(struct kn_checked_call *call, __typeof__(kn_win_detach) *core,
                          struct kn_win *win, const void *base)
{
    KN_TRY(core(win, base));
    struct watched *watched = kn_map_get(&win->checked->memory, (uintptr_t)base);
    check(watched, call);
    forget(watched);
    kn_map_remove(&win->checked->memory, (uintptr_t)base);
    return MPI_SUCCESS;
}
