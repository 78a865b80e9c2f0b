/* How the leaders of two groups talk while they make an intercommunicator.
 *
 * Each sends the other two messages, whatever fails meanwhile, so that neither is left waiting and
 * no message is left for a later call. In place of data, a message may have an error class. */
#pragma once

#include "comm/comm.h"
#include "p2p/p2p.h"

struct kn_leaders {
    struct kn_envelope other;
    /* Whose fault ends a wait for the other leader, or NULL. */
    const struct kn_comm *watched;
    int exchanges;
};

/* Both have more than one byte. */
int kn_leaders_exchange(struct kn_leaders *leaders, struct kn_data ours, struct kn_data theirs);

/* Makes the remaining exchanges with that error, and returns a code for it. */
int kn_leaders_fail(struct kn_leaders *leaders, int rc);
