#include "agent/worlds.h"

#include <stdlib.h>

#include "agent/pmi.h"
#include "agent/start.h"
#include "base/memory.h"

void kn_local_world_add(const struct kn_control_message *order)
{
    struct kn_local_world *local = KN_NEW(struct kn_local_world);
    /* The start counts as a user, so that a world of which no rank starts is closed too. */
    *local =
        (struct kn_local_world){.older = kn_agent.newest_world, .users = 1, .id = order->world};
    kn_agent.newest_world = local;
    struct kn_pool *previous = kn_pool_use(&local->pool);
    kn_world_unpack(&local->world, order->body);
    kn_pmi_preset(local);
    kn_local_world_start(local);
    kn_pool_use(previous);
    kn_local_world_release(local);
}

struct kn_local_world *kn_local_world_find(uint32_t id)
{
    struct kn_local_world *local = kn_agent.newest_world;
    while (local && local->id != id)
        local = local->older;
    return local;
}

void kn_local_world_release(struct kn_local_world *local)
{
    if (--local->users == 0 && local->id && local->rank_count)
        kn_agent_report_on(local->ranks, KN_REPORT_CLOSED, 0, (struct kn_view){0});
}

void kn_local_world_forget(struct kn_local_world *local)
{
    for (struct kn_rank **place = &kn_agent.newest_rank; *place;) {
        if ((*place)->local == local)
            *place = (*place)->older;
        else
            place = &(*place)->older;
    }
    struct kn_local_world **place = &kn_agent.newest_world;
    while (*place != local)
        place = &(*place)->older;
    *place = local->older;
    kn_bytes_free(&local->fresh_puts);
    kn_pool_free(&local->pool);
    free(local);
}
