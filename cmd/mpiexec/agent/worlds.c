#include "agent/worlds.h"

#include <stdlib.h>

#include "agent/reports.h"
#include "base/memory.h"

struct kn_local_world *kn_local_world_add(struct kn_agent *agent, uint32_t id)
{
    struct kn_local_world *local = KN_NEW(struct kn_local_world);
    *local =
        (struct kn_local_world){.older = agent->newest_world, .agent = agent, .users = 1, .id = id};
    agent->newest_world = local;
    return local;
}

struct kn_local_world *kn_local_world_find(struct kn_agent *agent, uint32_t id)
{
    struct kn_local_world *local = agent->newest_world;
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
    struct kn_agent *agent = local->agent;
    for (struct kn_rank **place = &agent->newest_rank; *place;) {
        if ((*place)->local == local)
            *place = (*place)->older;
        else
            place = &(*place)->older;
    }
    struct kn_local_world **place = &agent->newest_world;
    while (*place != local)
        place = &(*place)->older;
    *place = local->older;
    kn_bytes_free(&local->fresh_puts);
    kn_pool_free(&local->pool);
    free(local);
}
