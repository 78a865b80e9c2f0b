/* Windows of one-sided communication (RMA), and their targets. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "comm/comm.h"
#include "gpu/ipc.h"
#include "p2p/wait.h"
#include "rma/mapping.h"
#include "rma/route.h"
#include "rma/rwlock.h"
#include "rma/state.h"
#include "rma/update.h"

/* Who updates a part's elements, in a window that may use a NIC's atomics. See fabric/grants.c. */
enum kn_atomics_mode { KN_ATOMICS_UNDECIDED, KN_ATOMICS_BY_NIC, KN_ATOMICS_BY_CPU };

/* What a rank has allocated for a window, if that is a whole region. See retired.h. */
struct kn_win_allocation {
    /* 0 once the rank has freed the window. */
    _Atomic uint64_t window_id;
    uint64_t region, bytes;
};

/* The locks of one rank's part of a window: MPI_Win_lock's, and the accumulate lock. */
struct kn_win_locks {
    KN_APART struct kn_rwlock lock;
    KN_APART struct kn_acc_lock acc_lock;
    _Atomic uint32_t atomics_mode;
    /* Zeroed, unless the part is device memory that other ranks of the node may map. */
    struct kn_gpu_export export;

    /* The rest is for a window that may fail. */
    struct kn_win_allocation allocation;
    /* Whether another rank's program has the part's address. */
    atomic_bool is_queried;
    /* See users.h. A bit for each local rank. */
    atomic_bool refuses_users;
    _Atomic uint64_t users[];
};

struct kn_win_bounds {
    MPI_Aint size, unit;
};

/* A rank of this node whose locks can be mapped, and its part of the window unless that is private.
 */
struct kn_mappable_rank {
    int rank;
    bool is_private;
    struct kn_shared_address memory, locks;
    /* Of private memory; see node/single_copy.h. */
    uint64_t location;
};

enum kn_lock_state { KN_NOT_IN_EPOCH, KN_IN_EPOCH_UNLOCKED, KN_LOCKED_SHARED, KN_LOCKED_EXCLUSIVE };

enum kn_busy { KN_BUSY_WITH_MESSAGES = 1, KN_BUSY_ON_FABRIC = 2, KN_BUSY_WITH_SHORT_GETS = 4 };

/* What can be done in a target's mapped memory without its route: puts, gets and flushes; and
 * accumulations. */
enum kn_fast_path { KN_FAST_COPIES = 1, KN_FAST_UPDATES = 2 };

/* A rank as this process's operations see it. It is made on first use, and lasts with the window.
 */
struct kn_target {
    /* Whether operations may be issued with no further check or lock. */
    bool is_open;
    /* Any of enum kn_fast_path; and the same while it is open, else none, so one test will do. */
    uint8_t fast_paths, open_fast_paths;
    /* Whether its route is kn_route_direct, or wraps that; and whether the program may know `base`.
     */
    bool is_mapped, is_queried;
    const struct kn_route *route;
    struct kn_win_bounds bounds;
    /* On a direct route. */
    char *base;
    struct kn_acc_lock *acc_lock;
    /* That of the window's endpoint, kept here to save atomic updates two loads. */
    struct kn_control_block *control;
    struct kn_rwlock *lock;
    struct kn_mapping *mappings[2];
    /* On the single-copy route. The last is any unlock of enum kn_sync_flag. */
    uint64_t location;
    struct kn_short_gets *short_gets;
    unsigned unlock_after_sync;
    /* Private to the route. */
    void *state;
    /* See fabric/state.h; or NULL. */
    struct kn_target_fabric *fabric;

    struct kn_win *win;
    int rank;
    /* Unless this is KN_NOT_IN_EPOCH, the target is in the window's `in_epoch` list. */
    enum kn_lock_state lock_state;
    /* Any of enum kn_busy. */
    unsigned busy_for;
    struct kn_link known, in_epoch, busy;
    /* Another rank's, if they are mapped. */
    struct kn_win_locks *locks;
    /* Set by kn_target_fail(), which gives the text, or as the whole window fails. */
    bool has_failed;
    char *failure;
    /* What `route` was until the window failed. */
    const struct kn_route *former_route;
};

/* A fence's epoch only begins with its first operation; until then another kind may take over. */
enum kn_epoch { KN_NO_EPOCH, KN_EPOCH_FENCE, KN_EPOCH_START, KN_EPOCH_LOCK, KN_EPOCH_LOCK_ALL };

struct kn_win {
    struct kn_object object;
    int size, rank;
    /* By rank; NULL until first used. */
    struct kn_target **targets;
    /* A private duplicate, whose context id also names the window in packets. */
    struct kn_comm *comm;
    /* While it is made, where its ranks exchange their parts: the program's communicator, if
     * revoking that must interrupt them. */
    struct kn_comm *making_comm;
    /* The communicator's, which has the same index in every rank. */
    struct kn_endpoint *endpoint;
    struct kn_rma_state *rma;
    int flavor;
    struct kn_info *hints;

    /* This process's part. */
    char *base;
    struct kn_win_bounds bounds;
    /* The displacement unit as an int, for MPI_WIN_DISP_UNIT. */
    int narrow_unit;
    struct kn_win_locks *locks;
    /* What was allocated for the window, and the mapping that it keeps open; or NULL. */
    void *allocation;
    struct kn_mapping *mapping;
    /* In a dynamic window. Attachments of no bytes are only counted. */
    struct kn_ranges attached;
    size_t empty_attachments;
    /* Whether any of it has been device memory; see gpu.h. */
    bool has_gpu_memory;

    /* The other parts. `all_bounds` is NULL if all are alike. Mappable ranks are in order, and
     * include this process if it can be mapped. */
    struct kn_win_bounds *all_bounds;
    struct kn_mappable_rank *mappable_ranks;
    int mappable_count;
    /* See fabric/state.h; or NULL. */
    struct kn_win_fabric *fabric;

    /* As an origin. */
    enum kn_epoch epoch;
    bool skips_locks, has_failed_targets;
    /* Whether an operation has written with plain stores since the last full memory fence. */
    bool has_unfenced_stores;
    /* See kn_win_progress_sometimes(). */
    int calls_until_progress;
    /* See lock_cache.h. */
    int cached_locks;
    /* For each predefined operation, the last basic type that it was found to apply to. */
    const struct kn_type *last_checked_types[KN_OP_USER + 1];
    struct kn_list known, in_epoch, busy;
    /* See kn_win_note_refusal(): an error class or MPI_SUCCESS, and its text. */
    int refusal;
    struct kn_reason refusal_text;

    /* As a target. */
    bool is_posted, takes_messages;
    /* See kn_win_update_listening(). */
    bool has_network_origins, has_no_locks_hint, is_listening;
    int completions_due, completions;
    /* The group of the latest MPI_Win_post, or NULL. */
    struct kn_group *posted_group;
    /* See serve.c. */
    struct kn_map origins;
    struct kn_list lock_requests;
    struct kn_task granter;
    /* The peers that cache this rank's lock, by their process. */
    struct kn_map caching_origins;
    /* NULL unless every rank's lock is a word for the NIC; see fabric/lock_word.h. */
    struct kn_lock_server *lock_server;

    /* See fault.h and users.h. A window may fail if any of its ranks may tolerate failures. */
    bool may_fail, has_failed, has_released_targets, is_closing;
    int unlocked_accesses;
    struct kn_task drainer;

    /* NULL unless the job is checked; see check/rma/window.h. */
    struct kn_checked_win *checked;
};

KN_INLINE uint64_t kn_win_id(const struct kn_win *win)
{
    return win->comm->base.context_id;
}

KN_INLINE int kn_win_proc(const struct kn_win *win, int rank)
{
    return kn_procs_at(&win->comm->base.peers, rank);
}

KN_INLINE struct kn_win_bounds kn_win_bounds_of(const struct kn_win *win, int rank)
{
    return win->all_bounds ? win->all_bounds[rank] : win->bounds;
}

/* Fails with MPI_ERR_RANK unless the argument `name` is a rank of the window. */
int kn_win_check_rank(const struct kn_win *win, const char *name, int rank);

struct kn_target *kn_win_make_target(struct kn_win *win, int rank);

/* The target with that rank, which must be valid. Its first use may let other threads in. */
KN_INLINE struct kn_target *kn_win_target(struct kn_win *win, int rank)
{
    return kn_likely(win->targets[rank]) ? win->targets[rank] : kn_win_make_target(win, rank);
}

KN_INLINE void kn_target_set_open(struct kn_target *target, bool is_open)
{
    target->is_open = is_open;
    target->open_fast_paths = is_open ? target->fast_paths : 0;
}

void kn_win_close_targets(struct kn_win *win);
void kn_target_set_busy(struct kn_target *target, enum kn_busy reason, bool busy);

/* A route calls this when it finds that the target's process has failed, and the job goes on. It
 * then ends its waits and requests, and every later synchronisation with the target fails. */
KN_COLD void kn_target_fail(struct kn_target *target, const char *text);

/* Like kn_fail(), for a target that has failed. The first is for a request, and does not wait. */
KN_COLD int kn_fail_for_target(const struct kn_target *target);
KN_COLD int kn_target_report_failure(const struct kn_target *target);

KN_INLINE int kn_target_check(const struct kn_target *target)
{
    return kn_likely(!target->has_failed) ? MPI_SUCCESS : kn_target_report_failure(target);
}

/* Like kn_fail(), for a window that has failed; see fault.h. It first waits until nothing touches
 * this rank's part, or the buffers of its operations. */
KN_COLD int kn_win_report_failure(struct kn_win *win);

KN_INLINE int kn_win_check(struct kn_win *win)
{
    return kn_likely(!win->has_failed) ? MPI_SUCCESS : kn_win_report_failure(win);
}

/* The target, if the rank is valid and the target open; else NULL. */
KN_INLINE struct kn_target *kn_win_open_target(const struct kn_win *win, int rank)
{
    if (kn_unlikely((unsigned)rank >= (unsigned)win->size))
        return NULL;
    struct kn_target *target = win->targets[rank];
    return kn_likely(target) && kn_likely(target->is_open) ? target : NULL;
}

/* The same, if it has that fast path too. */
KN_INLINE const struct kn_target *kn_win_direct_target(const struct kn_win *win, int rank,
                                                       enum kn_fast_path path)
{
    if (kn_unlikely((unsigned)rank >= (unsigned)win->size))
        return NULL;
    const struct kn_target *target = win->targets[rank];
    return kn_likely(target) && kn_likely(target->open_fast_paths & path) ? target : NULL;
}

/* Whether a piece of the stream lies in memory that is attached; if not, where it does not. */
bool kn_win_is_attached(const struct kn_win *win, const struct kn_data *data, size_t position,
                        size_t bytes, uintptr_t *bad_address);
int kn_fail_unattached(int rank, uintptr_t address);

/* Keeps the error of an operation that its target could not carry out, until a synchronisation
 * reports it: memory was not attached, or a GPU failed. */
KN_COLD void kn_win_note_refusal(struct kn_win *win, int error_class);

/* Sets the hints to their defaults, and then to those in `info`. */
void kn_win_init_hints(struct kn_win *win, struct kn_info *info);

/* An origin on a network cannot wake this rank's progress thread. So that thread watches the
 * network for as long as such an origin may need an answer, or a target recall a lock. Call this
 * when the epoch, the no_locks hint or the cached locks have changed. */
void kn_win_update_listening(struct kn_win *win);

void kn_win_progress(struct kn_win *win);

/* For calls that need no progress themselves, but in which a program may spin. */
KN_INLINE void kn_win_progress_sometimes(struct kn_win *win)
{
    if (kn_unlikely(--win->calls_until_progress < 0))
        kn_win_progress(win);
}
