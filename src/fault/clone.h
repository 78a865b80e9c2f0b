/* The private communicator of a window or a file. It fails as a whole, and every survivor learns of
 * that: when a member dies, or when a revocation has kept one from making the window or file.
 * These need its lock. */
#pragma once

#include "comm/comm.h"
#include "p2p/p2p.h"

/* For its owner's own messages, which then fail along with its collectives. */
KN_INLINE struct kn_envelope kn_clone_envelope(struct kn_comm *clone, int rank, int tag)
{
    const bool may_fail = kn_group_may_be_tolerant(clone->group);
    return (struct kn_envelope){&clone->base, may_fail ? KN_SUBCONTEXT_SETUP : KN_SUBCONTEXT_USER,
                                rank, tag};
}

/* Call it before any such message. */
KN_INLINE void kn_clone_prepare(struct kn_comm *clone)
{
    clone->base.setup_fails_with_collectives = true;
}

/* It also sees a death with which the endpoint has not caught up. A packet handler may call it. */
bool kn_clone_has_failed(struct kn_comm *clone);

/* Like kn_fail(), for one that has. */
KN_COLD int kn_fail_for_clone(const struct kn_comm *clone);

/* Whether the error class or code stands for a death or a revocation. */
bool kn_error_is_fault(int rc);

/* Takes and returns the result of a collective on the clone, or on its parent as it is made. After
 * a fault the members are out of step, so this returns only once the clone has failed. */
int kn_clone_note_result(struct kn_comm *clone, int rc);
