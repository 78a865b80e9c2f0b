#include "agent/crews.h"

#include <stdlib.h>

#include "agent/pmi.h"
#include "agent/start.h"
#include "base/memory.h"

void kn_crew_add(const struct kn_message *order)
{
    struct kn_crew *crew = KN_NEW(struct kn_crew);
    /* The start counts as a user, so that a crew of which no rank starts is closed too. */
    *crew = (struct kn_crew){.older = kn_agent.newest_crew, .users = 1, .id = order->world};
    kn_agent.newest_crew = crew;
    struct kn_pool *previous = kn_pool_use(&crew->pool);
    kn_world_unpack(&crew->world, order->body);
    kn_pmi_preset(crew);
    kn_crew_start(crew);
    kn_pool_use(previous);
    kn_crew_release(crew);
}

struct kn_crew *kn_crew_find(uint32_t id)
{
    struct kn_crew *crew = kn_agent.newest_crew;
    while (crew && crew->id != id)
        crew = crew->older;
    return crew;
}

void kn_crew_release(struct kn_crew *crew)
{
    if (--crew->users == 0 && crew->id && crew->rank_count)
        kn_agent_report_on(crew->ranks, KN_REPORT_CLOSED, 0, (struct kn_span){0});
}

void kn_crew_forget(struct kn_crew *crew)
{
    for (struct kn_rank **place = &kn_agent.newest_rank; *place;) {
        if ((*place)->crew == crew)
            *place = (*place)->older;
        else
            place = &(*place)->older;
    }
    struct kn_crew **place = &kn_agent.newest_crew;
    while (*place != crew)
        place = &(*place)->older;
    *place = crew->older;
    kn_bytes_free(&crew->fresh_puts);
    kn_pool_free(&crew->pool);
    free(crew);
}
