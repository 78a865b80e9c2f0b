/* Exposing a window to a fabric, and agreeing on what the NIC's atomics are used for. */
#include "base/log.h"
#include "base/memory.h"
#include "core_api.h"
#include "object/info.h"
#include "rma/fabric/lock_server.h"
#include "rma/fabric/state.h"
#include "transport/capabilities.h"
#include "wireup/wireup.h"

/* The user's promise that every accumulation is of one predefined element. */
#define INTRINSIC_HINT "acc_single_intrinsic"

/* The hint has been checked, and is 0 unless it was given. */
static unsigned long long granularity_of(const struct kn_win *win)
{
    return strtoull(kn_info_find(win->hints, "mpi_accumulate_granularity"), NULL, 10);
}

static bool is_distant(int proc)
{
    return proc != kn_job.rank && !kn_shm_reaches(proc);
}

static bool is_foreign(int proc)
{
    return proc >= kn_job.size;
}

/* One of the window's, or -1. Ranks begin at different places, so that none is chosen by many. */
static int find_proc(const struct kn_win *win, bool (*is_wanted)(int proc))
{
    for (int64_t i = 0; i < win->size; i++) {
        const int proc = kn_win_proc(win, (int)((i + win->rank + kn_job.local_size) % win->size));
        if (is_wanted(proc))
            return proc;
    }
    return -1;
}

static const struct kn_transport *await_transport(const struct kn_win *win, int proc)
{
    KN_HOLD(win->endpoint);
    const struct kn_peer *peer = kn_peer_of(proc);
    KN_WAIT_UNTIL(!peer->is_unsettled || peer->failure);
    return peer->transport;
}

static bool expose_lock_word(struct kn_win_fabric *own)
{
    own->lock_word = KN_NEW_APART(uint64_t);
    return kn_memory_region_register(&own->lock, own->fabric, own->lock_word,
                                     sizeof *own->lock_word);
}

static struct kn_win_fabric_info offer_atomics(struct kn_win_fabric *own, int distant,
                                               bool has_intrinsic_hint,
                                               unsigned long long granularity)
{
    const struct kn_fabric *fabric = own->fabric;
    /* A library that has the target's processor do them is slower than batches of messages. */
    if (!fabric->has_atomics || !(fabric->offloads_atomics || has_intrinsic_hint))
        return (struct kn_win_fabric_info){0};
    /* Ranks of one node reach each other's NICs with no greeting, so each must have proved its own.
     */
    if (await_transport(own->win, distant) != &fabric->transport)
        return (struct kn_win_fabric_info){0};
    const enum kn_loopback loopback = kn_loopback_test(own->fabric);
    if (loopback != KN_LOOPBACK_WORKS)
        return (struct kn_win_fabric_info){.has_bad_atomics = loopback == KN_LOOPBACK_FAILED_NOW};
    return (struct kn_win_fabric_info){
        .network = kn_capabilities_network_id(&fabric->transport),
        .locks = fabric->offloads_atomics && !own->win->has_no_locks_hint && expose_lock_word(own),
        .accumulates = fabric->offloads_atomics && granularity <= sizeof(uint64_t),
        .has_intrinsic_hint = has_intrinsic_hint,
        .has_granularity_hint = granularity && granularity <= sizeof(uint64_t)};
}

struct kn_win_fabric_info kn_win_fabric_start(struct kn_win *win, const struct kn_info *info)
{
    const struct kn_win_fabric_info nothing = {0};
    struct kn_fabric *fabric = kn_fabric_for_windows();
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC || win->flavor == MPI_WIN_FLAVOR_SHARED ||
        !(fabric || (kn_meets_other_jobs && kn_fabrics_may_open())))
        return nothing;
    const bool has_intrinsic_hint = kn_info_find_switch(info, INTRINSIC_HINT, false);
    const unsigned long long granularity = granularity_of(win);
    const int distant = find_proc(win, is_distant), foreign = find_proc(win, is_foreign);
    /* A job on one node opens its fabric as it meets a process of another. */
    if (!fabric && foreign >= 0) {
        await_transport(win, foreign);
        fabric = kn_fabric_for_windows();
    }
    if (!fabric || distant < 0)
        return nothing;
    KN_HOLD(win->endpoint);
    struct kn_win_fabric *own = win->fabric = KN_NEW(struct kn_win_fabric);
    own->win = win;
    own->fabric = fabric;
    /* Messages still reach memory that cannot be registered. */
    const size_t bytes = (size_t)win->bounds.size;
    if (!bytes || win->has_gpu_memory ||
        !kn_memory_region_register(&own->memory, fabric, win->base, bytes))
        kn_atomics_mode_propose(win->locks, KN_ATOMICS_BY_CPU);
    return foreign < 0 ? offer_atomics(own, distant, has_intrinsic_hint, granularity) : nothing;
}

void kn_win_fabric_merge(struct kn_win_fabric_info *all, const struct kn_win_fabric_info *other,
                         int rank, const struct kn_win *win)
{
    if (other->has_bad_atomics && rank == win->rank && !(rank && all->has_bad_atomics))
        kn_warn("the atomics of %s failed a test, so locks and accumulations go by messages",
                win->fabric->fabric->title);
    if (!rank)
        *all = *other;
    all->network = all->network == other->network ? all->network : 0;
    all->locks &= other->locks;
    all->accumulates &= other->accumulates;
    all->has_intrinsic_hint &= other->has_intrinsic_hint;
    all->has_granularity_hint &= other->has_granularity_hint;
    all->has_bad_atomics |= other->has_bad_atomics;
}

int kn_win_fabric_agree(struct kn_win *win, struct kn_win_fabric_info all)
{
    all.accumulates |= all.has_intrinsic_hint;
    if (!all.network || !(all.locks || all.accumulates))
        return MPI_SUCCESS;
    if (all.has_intrinsic_hint)
        kn_info_put_switch(win->hints, INTRINSIC_HINT, true);
    KN_HOLD(win->endpoint);
    struct kn_win_fabric *own = win->fabric;
    own->uses = all;
    if (all.locks)
        kn_lock_server_open(win, own->fabric, &own->lock);
    /* No request may reach a rank before it knows which lock is meant. */
    return kn_barrier(win->comm, KN_BLOCKING_FORM);
}

void kn_win_fabric_stop_serving(struct kn_win *win)
{
    if (win->fabric)
        kn_grants_close(win);
}

void kn_win_fabric_stop(struct kn_win *win)
{
    struct kn_win_fabric *own = win->fabric;
    if (!own)
        return;
    kn_lock_server_close(win);
    kn_grants_close(win);
    kn_map_clear(&own->key_holders);
    kn_memory_region_deregister(&own->memory);
    kn_memory_region_deregister(&own->lock);
    free(own->lock_word);
    free(own);
    win->fabric = NULL;
}
