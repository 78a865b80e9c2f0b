/* The checker's view of a window. Its endpoint's lock guards it.
 *
 * An origin keeps its unfinished accesses to each target, and finds the conflicts among them at
 * once (origin.h). It tells the target of them in the call that ends an active epoch; of those in
 * lock epochs, with the times at which they began and ended, at the next fence or as the window is
 * freed (message.h). The target finds the conflicts between origins (target.h). So the checker
 * needs nothing from a passive target. */
#pragma once

#include "check/check.h"
#include "check/rma/access.h"
#include "rma/window.h"

/* A call that opened an epoch. */
struct kn_opening {
    struct kn_side side;
    int assertion;
    struct kn_access period;
};

struct kn_checked_win {
    /* NULL once the core has freed it. */
    struct kn_win *win;
    /* The window's own communicator, and the one that it was made on. Both are retained. */
    struct kn_comm *comm, *parent;
    struct kn_side made;
    uint64_t time_id;
    bool is_dynamic;
    /* Whether the hint accumulate_ops is same_op. */
    bool is_same_op;
    /* Whether its ranks tell each other of their accesses. With ranks of other jobs, each checks
     * only its own calls. */
    bool is_whole;
    /* Whether no other access epoch has begun since the latest fence. */
    bool is_after_fence;
    /* The latest fence, post, and start or lock. */
    struct kn_opening fence, post, access;
    /* The first operation of that fence's epoch. */
    struct kn_side first_operation;

    /* See origin.c. */
    struct kn_map logs, repeatable;
    struct kn_list all_logs, used_logs;
    size_t open_count, passive_count, pending_count;
    int awaited_gets;

    /* See create.c, whose mutex guards the link. Whether another window may reach its part. */
    struct kn_link link;
    struct kn_range reach;
    atomic_bool is_aliased;

    /* See memory.c. */
    struct kn_map memory;

    /* See contents.c. */
    bool asserts_no_store;
    int snapshot_count;
    char *snapshot;
    struct kn_side snapshot_side;
    struct kn_suspected_store {
        struct kn_side since, assertion;
        size_t byte;
    } suspect;
};

KN_INLINE struct kn_side kn_access_side(const struct kn_checked_win *checked,
                                        const struct kn_access *access)
{
    return (struct kn_side){kn_procs_at(&checked->comm->base.peers, access->rank), access->function,
                            access->site};
}

/* An access by that call, which has begun by now. Only a passive one has a time. */
struct kn_access kn_access_open(const struct kn_checked_win *checked, struct kn_side side,
                                enum kn_access_kind kind, bool is_passive);

KN_INLINE struct kn_opening kn_opening_of(const struct kn_checked_win *checked,
                                          const struct kn_checked_call *call, int assertion,
                                          enum kn_access_kind kind)
{
    return (struct kn_opening){call->side, assertion,
                               kn_access_open(checked, call->side, kind, true)};
}

/* The present, as the `until` of each clock. */
struct kn_moment {
    int64_t clocks[KN_CLOCKS];
};

struct kn_moment kn_moment_now(const struct kn_checked_win *checked);

KN_INLINE void kn_access_close(struct kn_access *access, struct kn_moment moment)
{
    for (int clock = 0; clock < KN_CLOCKS; clock++)
        access->periods[clock].until = moment.clocks[clock];
}

/* Reports two accesses to the part of `rank`. */
KN_COLD void kn_report_conflict(const struct kn_checked_win *checked, int rank,
                                enum kn_conflict conflict, const struct kn_access *first,
                                const struct kn_access *second);

/* For messages, such as "bytes 8 to 15 of rank 1's window". */
struct kn_place_text {
    char text[96];
};

struct kn_place_text kn_place_text(const struct kn_checked_win *checked, int rank,
                                   struct kn_range range);
