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
    /* What kn_comm_base_extend() made for it, while that exists. */
    struct kn_comm_base *extension;
};

void kn_contexts_open(struct kn_endpoint *endpoint);

/* Creates it if it is new. */
struct kn_context *kn_context_find(struct kn_endpoint *endpoint, uint64_t id);

/* Over every subcontext of every context. `visit` must not create or close one. */
void kn_queues_visit(struct kn_endpoint *endpoint,
                     void (*visit)(struct kn_queues *queues, void *state), void *state);

KN_INLINE struct kn_queues *kn_queues_named(struct kn_endpoint *endpoint,
                                            uint64_t id_and_subcontext)
{
    uint64_t subcontext = id_and_subcontext % KN_SUBCONTEXTS, id = id_and_subcontext - subcontext;
    struct kn_context *context = endpoint->recent_context;
    return &(kn_likely(context->id == id) ? context : kn_context_find(endpoint, id))
                ->subcontexts[subcontext];
}
