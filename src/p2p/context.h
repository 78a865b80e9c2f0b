/* The queues of one communicator. A packet names them by the context id plus its subcontext. */
#pragma once

#include "p2p/comm_base.h"
#include "p2p/match.h"

struct kn_queues {
    struct kn_queue posted, unexpected;
};

struct kn_context {
    struct kn_queues subcontexts[KN_SUBCONTEXTS];
    uint64_t id;
    /* The channel that kn_comm_base_extend() made for it, while that exists. */
    struct kn_comm_base *extension;
};

/* The context that was last looked up, or one that no packet names. */
extern struct kn_context *kn_recent_context;

/* Creates it if it is new. */
struct kn_context *kn_context_find(uint64_t id);

/* Over every subcontext of every context. `visit` must not create or close one. */
void kn_queues_visit(void (*visit)(struct kn_queues *queues, void *state), void *state);

KN_INLINE struct kn_queues *kn_queues_named(uint64_t id_and_lane)
{
    uint64_t subcontext = id_and_lane % KN_SUBCONTEXTS, id = id_and_lane - subcontext;
    struct kn_context *context = kn_recent_context;
    return &(kn_likely(context->id == id) ? context : kn_context_find(id))->subcontexts[subcontext];
}
