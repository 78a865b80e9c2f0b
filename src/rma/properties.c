/* What can be asked of a window: its attributes, hints, group and shared memory. */
#include <string.h>

#include "comm/memory_kinds.h"
#include "core_api.h"
#include "object/info.h"
#include "rma/epoch.h"

/* Only no_locks and the granularity have an effect; the other hints are kept and reported back. */
static const char *const switches[] = {"no_locks", "same_size", "same_disp_unit"};

static bool is_ordering(const char *value)
{
    if (strcmp(value, "none") == 0)
        return true;
    for (;; value += 4) {
        if (strspn(value, "raw") != 3 || value[0] == 'a' || value[1] != 'a' || value[2] == 'a')
            return false;
        if (value[3] != ',')
            return !value[3];
    }
}

static bool is_choice_of_ops(const char *value)
{
    return strcmp(value, "same_op") == 0 || strcmp(value, "same_op_no_op") == 0;
}

static bool is_number(const char *value)
{
    return *value && !value[strspn(value, "0123456789")];
}

static const struct {
    const char *key, *preset;
    bool (*is_valid)(const char *value);
} texts[] = {
    {"accumulate_ordering", "rar,raw,war,waw", is_ordering},
    {"accumulate_ops", "same_op_no_op", is_choice_of_ops},
    {"mpi_accumulate_granularity", "0", is_number},
};

int kn_win_set_info(struct kn_win *win, struct kn_info *info)
{
    for (size_t i = 0; i < KN_LENGTH(switches); i++) {
        bool before = kn_info_find_switch(win->hints, switches[i], false);
        kn_info_put_switch(win->hints, switches[i], kn_info_find_switch(info, switches[i], before));
    }
    for (size_t i = 0; i < KN_LENGTH(texts); i++) {
        const char *value = kn_info_find(info, texts[i].key);
        if (value && texts[i].is_valid(value))
            kn_info_put(win->hints, texts[i].key, value);
    }
    const bool no_locks = kn_info_find_switch(win->hints, "no_locks", false);
    KN_HOLD(win->endpoint);
    win->has_no_locks_hint = no_locks;
    kn_win_update_listening(win);
    return MPI_SUCCESS;
}

void kn_win_init_hints(struct kn_win *win, struct kn_info *info)
{
    win->hints = kn_info_new();
    for (size_t i = 0; i < KN_LENGTH(texts); i++)
        kn_info_put(win->hints, texts[i].key, texts[i].preset);
    kn_memory_kinds_assert(win->hints, info);
    kn_win_set_info(win, info);
}

int kn_win_get_info(struct kn_win *win, struct kn_info **info_used)
{
    *info_used = kn_info_new();
    kn_info_put_all(*info_used, win->hints);
    kn_memory_kinds_report(*info_used, win->comm->group->session);
    return MPI_SUCCESS;
}

static const void *predefined_attribute(const struct kn_win *win, int keyval)
{
    static const int model = MPI_WIN_UNIFIED;
    switch (keyval) {
    case MPI_WIN_BASE:
        return win->base;
    case MPI_WIN_SIZE:
        return &win->bounds.size;
    case MPI_WIN_DISP_UNIT:
        return &win->narrow_unit;
    case MPI_WIN_CREATE_FLAVOR:
        return &win->flavor;
    default:
        return &model;
    }
}

int kn_win_get_attr(struct kn_win *win, int win_keyval, void *attribute_val, int *flag)
{
    if (win_keyval < MPI_WIN_BASE || win_keyval > MPI_WIN_MODEL)
        return kn_attr_get(&win->object, win_keyval, attribute_val, flag);
    *(const void **)attribute_val = predefined_attribute(win, win_keyval);
    *flag = true;
    return MPI_SUCCESS;
}

int kn_win_get_group(struct kn_win *win, struct kn_group **group)
{
    *group = kn_retain(win->comm->group);
    return MPI_SUCCESS;
}

static int first_rank_with_memory(const struct kn_win *win)
{
    for (int rank = 0; rank < win->size; rank++)
        if (kn_win_bounds_of(win, rank).size)
            return rank;
    return 0;
}

int kn_win_shared_query(struct kn_win *win, int rank, MPI_Aint *size, MPI_Aint *disp_unit,
                        void *baseptr)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return kn_fail(MPI_ERR_RMA_FLAVOR, "win is dynamic, so it has no memory to share");
    if (rank == MPI_PROC_NULL)
        rank = first_rank_with_memory(win);
    KN_TRY(kn_win_check_rank(win, "rank", rank));
    struct kn_target *target = kn_win_target(win, rank);
    KN_TRY(kn_win_check(win));
    const bool is_mapped = target->is_queried = target->is_mapped;
    if (is_mapped && target->locks && !target->locks->is_queried)
        target->locks->is_queried = true;
    /* MPI_Win_lock_all may have left this lock for later. */
    if (is_mapped && win->lock_server && win->epoch == KN_EPOCH_LOCK_ALL)
        KN_TRY(kn_epoch_open_target(win, rank, &target) ?: kn_win_check(win));
    if (!is_mapped && win->flavor == MPI_WIN_FLAVOR_SHARED)
        return kn_fail(MPI_ERR_NO_MEM, "the memory of rank %d could not be mapped; see ulimit -v",
                       rank);
    if (is_mapped)
        kn_own_process_block->life.shares_pointers = true;
    *size = is_mapped ? target->bounds.size : 0;
    *disp_unit = target->bounds.unit;
    memcpy(baseptr, &target->base, sizeof target->base);
    return MPI_SUCCESS;
}
