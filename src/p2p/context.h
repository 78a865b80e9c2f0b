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
    /* The communicator, or what kn_comm_base_extend() made, while that is open. */
    struct kn_comm_base *comm;
    /* The messages that matched probes have taken, and whose senders wait for an answer. */
    struct kn_list probed;
    /* A bit for each subcontext whose messages nobody will receive. */
    uint8_t discarded;
    bool is_to_purge;
    struct kn_link among_to_purge;
};

void kn_contexts_open(struct kn_endpoint *endpoint);

/* Creates it if it is new. */
struct kn_context *kn_context_find(struct kn_endpoint *endpoint, uint64_t id);

/* NULL unless one with that id is open on the endpoint. */
struct kn_comm_base *kn_comm_base_named(struct kn_endpoint *endpoint, uint64_t id);

/* Over the endpoint's open communicators and extensions. `visit` may open and close any. */
void kn_comm_bases_visit(struct kn_endpoint *endpoint, void (*visit)(struct kn_comm_base *comm));

/* Drops the messages of those subcontexts, also those that come after the communicator has closed
 * or before it opens. It does nothing for an id that another communicator may have later. */
void kn_context_discard(struct kn_endpoint *endpoint, uint64_t id, unsigned subcontexts);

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
