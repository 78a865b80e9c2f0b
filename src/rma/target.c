/* Finding targets, and choosing their routes. */
#include "base/memory.h"
#include "rma/fabric/fabric.h"
#include "rma/fault.h"
#include "rma/users.h"

int kn_win_check_rank(const struct kn_win *win, const char *name, int rank)
{
    if ((unsigned)rank < (unsigned)win->size)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_RANK, "%s is %d, but the window has ranks 0 to %d", name, rank,
                   win->size - 1);
}

static int compare_ranks(const void *rank, const void *mappable)
{
    return *(const int *)rank - ((const struct kn_mappable_rank *)mappable)->rank;
}

/* Messages reach any target, also a rank of the node for whose memory this process has no room.
 * NULL if the target's window has failed. */
static const struct kn_route *map_target(struct kn_target *target)
{
    const struct kn_win *win = target->win;
    const struct kn_mappable_rank *mappable = bsearch(
        &target->rank, win->mappable_ranks, win->mappable_count, sizeof *mappable, compare_ranks);
    if (!mappable || (mappable->is_private && win->lock_server) || win->has_failed)
        return &kn_route_messages;
    /* The target could not tell when this rank has freed the window; see retired.h. */
    if (win->may_fail && !win->locks->lock.is_in_shared_memory)
        return &kn_route_messages;
    KN_HOLD(kn_endpoints);
    char *address;
    if (kn_mapping_open(&mappable->locks, &target->mappings[0], &address) != MPI_SUCCESS)
        return &kn_route_messages;
    struct kn_win_locks *locks = target->locks = (struct kn_win_locks *)address;
    if (win->may_fail && !kn_win_locks_add_user(locks))
        return NULL;
    if (mappable->memory.region &&
        kn_mapping_open(&mappable->memory, &target->mappings[1], &target->base) != MPI_SUCCESS)
        return &kn_route_messages;
    target->lock = &locks->lock;
    target->acc_lock = &locks->acc_lock;
    target->location = mappable->location;
    return mappable->is_private ? &kn_route_single_copy : &kn_route_direct;
}

static const struct kn_route *choose_route(struct kn_target *target)
{
    struct kn_win *win = target->win;
    if (target->rank != win->rank)
        return map_target(target);
    target->base = win->base;
    target->lock = &win->locks->lock;
    target->acc_lock = &win->locks->acc_lock;
    return win->flavor == MPI_WIN_FLAVOR_DYNAMIC ? &kn_route_own_attached : &kn_route_direct;
}

static void free_target(struct kn_target *target)
{
    if (target->mappings[0]) {
        KN_HOLD(kn_endpoints);
        if (target->is_queried && target->mappings[1])
            target->mappings[1]->is_exposed = true;
        for (size_t i = 0; i < KN_LENGTH(target->mappings); i++)
            kn_mapping_close(target->mappings[i]);
    }
    free(target->short_gets);
    free(target->failure);
    free(target);
}

KN_NOINLINE struct kn_target *kn_win_make_target(struct kn_win *win, int rank)
{
    struct kn_target *target = KN_NEW_APART(struct kn_target);
    target->win = win;
    target->rank = rank;
    target->control = win->endpoint->control;
    target->bounds = kn_win_bounds_of(win, rank);
    /* Only the target knows what it has attached. */
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        target->bounds.size = INTPTR_MAX;
    KN_WIN_ACCESS(win, target->route = choose_route(target));
    const bool is_refused = !target->route;
    target->route = target->route ?: &kn_route_messages;
    target->is_mapped = target->route == &kn_route_direct;
    target->fast_paths = target->is_mapped ? KN_FAST_COPIES | KN_FAST_UPDATES : 0;
    /* Mapping gave up the window's lock, so another thread may have made the target meanwhile. In a
     * failed window this one may yet have to be released. */
    if (win->targets[rank] && !win->has_failed) {
        free_target(target);
    } else {
        win->targets[rank] = win->targets[rank] ?: target;
        kn_target_add_fabric(target);
        kn_list_append(&win->known, &target->known);
        if (win->has_failed)
            kn_target_halt(target);
    }
    KN_WAIT_UNTIL(!is_refused || win->has_failed);
    return win->targets[rank];
}

void kn_win_close_targets(struct kn_win *win)
{
    KN_LIST_FOR_EACH (link, &win->known) {
        struct kn_target *target = KN_CONTAINER(link, struct kn_target, known);
        const struct kn_route *route = target->former_route ?: target->route;
        if (route->close)
            route->close(target);
        free_target(target);
    }
    free(win->targets);
}
