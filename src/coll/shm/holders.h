/* Who holds the region of a set of segments. The last holder frees it.
 *
 * After a failure or a revocation, some members may never learn of a region, and others only when
 * the rest have let go. So the holders are counted outside it, in a record of the node, and joining
 * fails once it has been freed. The region begins with a list of the members, through which a
 * survivor lets go for those that have died. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

/* What a rank of the node needs to join. */
struct kn_region_ticket {
    /* 0 if there is no region. */
    uint64_t name;
    uint32_t bytes, members;
    uint32_t record, generation;
};

/* A member's entry in that list. */
struct kn_holder {
    int proc;
    atomic_bool holds;
    /* See kn_loan_abandon(). */
    uint16_t abandoned_buffers;
};

/* Allocates a sparse region, if it can. The caller then holds it, as after kn_holders_join(). */
struct kn_region_ticket kn_holders_create(size_t bytes, int members);

/* Says whether the caller now holds the region. */
bool kn_holders_join(const struct kn_region_ticket *ticket);

/* For a member that has joined, and mapped the list. */
void kn_holders_enter(struct kn_holder *own);

/* `list` and `own` are NULL for a holder that has not entered. */
void kn_holders_let_go(const struct kn_region_ticket *ticket, struct kn_holder *list,
                       struct kn_holder *own);

/* Lets go for the ranks of the node that have failed since the last call. */
void kn_holders_remove_failed(void);
