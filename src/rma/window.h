/* Windows of one-sided communication (RMA), and their targets. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "comm/comm.h"
#include "p2p/wait.h"
#include "rma/mapping.h"
#include "rma/route.h"
#include "rma/rwlock.h"
#include "rma/update.h"

/* The locks of one rank's part of a window: MPI_Win_lock's, and the accumulate lock. */
struct kn_win_locks {
    KN_APART struct kn_rwlock lock;
    KN_APART struct kn_acc_lock acc_lock;
};

struct kn_win_bounds {
    MPI_Aint size, unit;
};

/* A rank of this node whose part of the window can be mapped. */
struct kn_mappable_rank {
    int rank;
    struct kn_shared_address memory, locks;
};

enum kn_lock_state { KN_NOT_IN_EPOCH, KN_IN_EPOCH_UNLOCKED, KN_LOCKED_SHARED, KN_LOCKED_EXCLUSIVE };

enum kn_busy { KN_BUSY_WITH_MESSAGES = 1, KN_BUSY_ON_FABRIC = 2 };

/* A rank as this process's operations see it. It is made on first use, and lasts with the window.
 */
struct kn_target {
    /* Whether operations may be issued with no further check or lock. */
    bool is_open;
    const struct kn_route *route;
    struct kn_win_bounds bounds;
    /* On a direct route. `acc_lock` is NULL if no other process can reach the memory. */
    char *base;
    struct kn_acc_lock *acc_lock;
    struct kn_rwlock *lock;
    struct kn_mapping *mappings[2];
    /* Private to the route. */
    void *state;
    /* See fabric.h; or NULL. */
    struct kn_target_fabric *fabric;

    struct kn_win *win;
    int rank;
    /* Unless this is KN_NOT_IN_EPOCH, the target is in the window's `in_epoch` list. */
    enum kn_lock_state lock_state;
    /* Any of enum kn_busy. */
    unsigned busy_for;
    struct kn_link known, in_epoch, busy;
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

    /* The other parts. `all_bounds` is NULL if all are alike. Mappable ranks are in order, and
     * include this process if it can be mapped. */
    struct kn_win_bounds *all_bounds;
    struct kn_mappable_rank *mappable_ranks;
    int mappable_count;
    /* See fabric.h; or NULL. */
    struct kn_win_fabric *fabric;

    /* As an origin. */
    enum kn_epoch epoch;
    bool skips_locks;
    struct kn_list known, in_epoch, busy;
    /* An operation that a dynamic window refused, until a synchronisation reports it. */
    struct {
        bool is_pending;
        int rank;
        uintptr_t address;
    } refusal;

    /* As a target. */
    bool is_posted, takes_messages;
    int completions_due, completions;
    /* See serve.c. */
    struct kn_map origins;
    struct kn_list lock_requests;
    struct kn_task granter;
};

/* How many windows some origin can only reach by messages. */
extern int kn_windows_taking_messages;

/* The window with that context id, or NULL. */
struct kn_win *kn_win_find(uint64_t id);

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

KN_INLINE struct kn_acc_lock *kn_win_own_acc_lock(const struct kn_win *win)
{
    return win->locks->lock.is_in_shared_memory ? &win->locks->acc_lock : NULL;
}

/* Fails with MPI_ERR_RANK unless the argument `name` is a rank of the window. */
int kn_win_check_rank(const struct kn_win *win, const char *name, int rank);

/* The target with that rank, which must be valid. */
struct kn_target *kn_win_target(struct kn_win *win, int rank);
void kn_win_close_targets(struct kn_win *win);
void kn_target_set_busy(struct kn_target *target, enum kn_busy reason, bool busy);

/* The target, if the rank is valid and the target open; else NULL. */
KN_INLINE struct kn_target *kn_win_open_target(const struct kn_win *win, int rank)
{
    if (kn_unlikely((unsigned)rank >= (unsigned)win->size))
        return NULL;
    struct kn_target *target = win->targets[rank];
    return kn_likely(target) && kn_likely(target->is_open) ? target : NULL;
}

/* Whether a piece of the stream lies in memory that is attached; if not, where it does not. */
bool kn_win_is_attached(const struct kn_win *win, const struct kn_data *data, size_t position,
                        size_t bytes, uintptr_t *bad_address);
int kn_fail_unattached(int rank, uintptr_t address);

/* Sets the hints to their defaults, and then to those in `info`. */
void kn_win_init_hints(struct kn_win *win, struct kn_info *info);

/* Calls of kn_win_progress_sometimes() until the next that does anything. */
extern int kn_win_calls_left;
void kn_win_progress(void);

/* For calls that need no progress themselves, but in which a program may spin. */
KN_INLINE void kn_win_progress_sometimes(void)
{
    if (kn_unlikely(--kn_win_calls_left < 0))
        kn_win_progress();
}
