#include "launcher/worlds.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/launch.h"

static void preset_mapping(struct kn_world *world)
{
    const char *mapping = kn_placement_describe(world->agent_of_rank, world->size);
    if (mapping) {
        kn_words_add(&world->preset, "PMI_process_mapping");
        kn_words_add(&world->preset, mapping);
    }
}

static void count_ranks(struct kn_launcher *launcher, struct kn_job_world *started)
{
    const struct kn_world *world = &started->world;
    started->share_count = launcher->agents.count;
    started->shares = kn_pool_alloc(started->share_count, sizeof *started->shares);
    started->has_ended = kn_pool_alloc(world->size, sizeof *started->has_ended);
    for (uint32_t rank = 0; rank < world->size; rank++) {
        struct kn_agent_record *agent = kn_agents_get(launcher, world->agent_of_rank[rank]);
        started->shares[agent->number].running = ++started->shares[agent->number].ranks;
        agent->running_ranks++;
        agent->most_running_ranks = KN_MAX(agent->most_running_ranks, agent->running_ranks);
    }
    launcher->running_ranks += world->size;
}

struct kn_job_world *kn_worlds_find(struct kn_launcher *launcher, uint32_t id)
{
    struct kn_job_world *world = launcher->newest_world;
    while (world && world->id != id)
        world = world->older;
    return world;
}

struct kn_job_world *kn_worlds_find_awaited(struct kn_launcher *launcher, const char *token)
{
    struct kn_job_world *world = launcher->newest_world;
    while (world && !(world->token && strcmp(world->token, token) == 0))
        world = world->older;
    return world;
}

void kn_worlds_drop_spawn_request(struct kn_spawn_request **place)
{
    struct kn_spawn_request *request = *place;
    *place = request->next;
    kn_pool_free(&request->pool);
    free(request);
}

void kn_worlds_close_share(struct kn_launcher *launcher, struct kn_job_world *world, uint32_t agent)
{
    world->shares[agent].is_closed = true;
    world->agents_open--;
    kn_worlds_forget_if_over(launcher, world);
}

void kn_worlds_forget_if_over(struct kn_launcher *launcher, struct kn_job_world *world)
{
    if (world->agents_open || (world->token && world->start_problem))
        return;
    kn_agents_order(launcher, KN_ORDER_FORGET, world->id, 0, (struct kn_view){0});
    struct kn_job_world **place = &launcher->newest_world;
    while (*place != world)
        place = &(*place)->older;
    *place = world->older;
    while (world->unfinished_spawns)
        kn_worlds_drop_spawn_request(&world->unfinished_spawns);
    kn_output_forget(world);
    kn_bytes_free(&world->puts);
    kn_pool_free(&world->pool);
    free(world);
}

struct kn_job_world *kn_worlds_start(struct kn_launcher *launcher,
                                     const struct kn_world *description,
                                     const struct kn_login **host_of_rank)
{
    while (launcher->next_world_id == KN_EVERY || kn_worlds_find(launcher, launcher->next_world_id))
        launcher->next_world_id++;
    struct kn_job_world *started = KN_NEW(struct kn_job_world);
    *started = (struct kn_job_world){
        .older = launcher->newest_world, .id = launcher->next_world_id++, .world = *description};
    launcher->newest_world = started;
    struct kn_pool *previous = kn_pool_use(&started->pool);
    struct kn_world *world = &started->world;
    world->name = kn_pool_format(KN_LAUNCH_FORMAT "_%u", launcher->id, started->id);
    started->agents_starting = started->agents_open =
        kn_agents_assign(launcher, world, started->id, host_of_rank);
    preset_mapping(world);
    if (!started->id)
        kn_input_start(launcher, world);
    world->output_kind = kn_output_kind(launcher);
    world->terminal_size = kn_console_size();
    count_ranks(launcher, started);

    struct kn_bytes packed = {0};
    kn_world_pack(world, &packed);
    kn_agents_order(launcher, KN_ORDER_START, started->id, 0, kn_view_of_bytes(&packed));
    /* A spawned world must not refer to its request or to its parent, which it may outlive. */
    if (started->id)
        kn_world_unpack(world, kn_view_of_bytes(&packed));
    kn_bytes_free(&packed);
    kn_pool_use(previous);
    return started;
}
