#include "launcher/requests.h"

#include <string.h>

#include "common/number.h"
#include "control/pmi_request.h"
#include "launcher/names.h"
#include "launcher/spawns.h"

static bool take_rank(const struct kn_job_world *world, struct kn_words fields, uint32_t *rank)
{
    return kn_number_parse(kn_pmi_field(fields, "rank"), rank) && *rank < world->world.size;
}

/* A request's value numbers the program that asks, among those that a rank's script runs. */
static bool serve_inactivity(struct kn_job_world *world, const struct kn_control_message *request,
                             struct kn_words fields)
{
    if (!world->inactive_after) {
        struct kn_pool *previous = kn_pool_use(&world->pool);
        world->inactive_after = kn_pool_alloc(world->world.size, sizeof *world->inactive_after);
        kn_pool_use(previous);
    }
    const char *command = kn_pmi_command(fields);
    uint32_t program = request->value, rank;
    if (strcmp(command, "has_any_left") == 0)
        return world->left_after >= program;
    if (strcmp(command, "is_inactive") == 0)
        return take_rank(world, fields, &rank) && world->inactive_after[rank] >= program;
    bool is_active = strcmp(kn_pmi_field(fields, "state"), "active") == 0;
    world->inactive_after[request->rank] = program - is_active;
    return true;
}

static void serve_disconnection(struct kn_launcher *launcher, struct kn_job_world *world,
                                const struct kn_control_message *request, struct kn_words fields)
{
    world->disconnected_ranks += strcmp(kn_pmi_field(fields, "disconnected"), "1") == 0 ? 1 : -1;
    kn_agents_reply(launcher, request, KN_PMI_YES);
}

/* The failure detector has found a rank's node silent. Where a cut leaves mpiexec in reach of both
 * sides, the first to ask goes on: a host that was given up gets no more answers. */
static void serve_silent_node(struct kn_launcher *launcher, const struct kn_job_world *world,
                              const struct kn_control_message *request, struct kn_words fields)
{
    uint32_t rank;
    if (kn_launcher_is_tolerant(launcher) && take_rank(world, fields, &rank) &&
        world->world.agent_of_rank[rank] != request->agent)
        kn_tree_give_up(&launcher->tree, world->world.agent_of_rank[rank],
                        kn_pool_format("it has not answered %s within KOINE_SILENCE_TIME",
                                       kn_agents_get(launcher, request->agent)->login.host));
    kn_agents_reply(launcher, request, KN_PMI_YES);
}

static bool has_ended(const struct kn_job_world *world, struct kn_words fields)
{
    uint32_t rank;
    return take_rank(world, fields, &rank) && world->has_ended[rank];
}

void kn_requests_serve(struct kn_launcher *launcher, struct kn_job_world *world,
                       const struct kn_control_message *request)
{
    struct kn_words fields = kn_pmi_parse(request->body);
    const char *command = kn_pmi_command(fields);
    if (strcmp(command, "spawn") == 0)
        kn_spawns_serve(launcher, world, request, fields);
    else if (strcmp(command, "spawn_status") == 0)
        kn_spawns_serve_status(launcher, request, fields);
    else if (strcmp(command, "set_disconnected") == 0)
        serve_disconnection(launcher, world, request, fields);
    else if (strcmp(command, "node_lost") == 0)
        serve_silent_node(launcher, world, request, fields);
    else if (strcmp(command, "has_failed") == 0)
        kn_agents_reply(launcher, request, has_ended(world, fields) ? KN_PMI_YES : KN_PMI_NO);
    else if (kn_word_matches(command, "set_state is_inactive has_any_left"))
        kn_agents_reply(launcher, request,
                        serve_inactivity(world, request, fields) ? KN_PMI_YES : KN_PMI_NO);
    else
        kn_agents_reply(launcher, request, kn_names_serve(launcher, request, fields));
}
