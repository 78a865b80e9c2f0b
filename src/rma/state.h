/* What the windows of one endpoint share. Its lock guards this and those windows. Endpoint 0's lock
 * guards the heap, the mappings and windows' hints, which no operation touches. */
#pragma once

#include "base/block_cache.h"
#include "base/map.h"
#include "endpoint/task.h"

struct kn_rma_state {
    /* By context id. */
    struct kn_map windows, failed_windows;
    /* How many of them some origin can only reach by messages. */
    int windows_taking_messages;
    unsigned progress_calls;
    /* See fault.h. */
    bool keeps_listening;

    /* See target_queue.h. */
    size_t pending_bytes;
    struct kn_list active_queues;
    struct kn_task queue_task;

    struct kn_block_cache spare_packets;
    /* See dispatch.c. */
    struct kn_list inbounds;

    /* See fabric/atomic_queue.c. */
    size_t atomic_updates;
    struct kn_list spare_updates, spare_words;
};

KN_INLINE struct kn_rma_state *kn_rma_state_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_RMA, sizeof(struct kn_rma_state));
}
