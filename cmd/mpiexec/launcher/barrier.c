#include "launcher/barrier.h"

#include <stdlib.h>

/* How a rank ended that others wait for, or NULL. */
static const char *find_awaited_end(const struct kn_job_world *world)
{
    if (world->first_departure &&
        (world->is_in_barrier || world->most_inits > world->inits_of_departed))
        return world->first_departure;
    /* A script has gone on to its next MPI program. */
    return world->most_inits > world->inits_of_dead ? world->first_death : NULL;
}

static void release(struct kn_launcher *launcher, struct kn_job_world *world)
{
    kn_agents_order(launcher, KN_ORDER_RELEASE, world->id, 0, kn_view_of_bytes(&world->puts));
    kn_bytes_free(&world->puts);
    world->arrived = world->excused = 0;
    world->is_in_barrier = false;
    world->barriers++;
    for (uint32_t agent = 0; agent < world->share_count; agent++) {
        world->shares[agent].has_arrived = false;
        kn_barrier_excuse_if_empty(world, agent);
    }
}

void kn_barrier_check(struct kn_launcher *launcher, struct kn_job_world *world)
{
    const char *end = find_awaited_end(world);
    const uint32_t excused = world->first_death && !end ? world->excused : 0;
    if (world->arrived && world->arrived + excused == world->world.size) {
        release(launcher, world);
        end = find_awaited_end(world);
    }
    if (!end || world->start_problem || kn_ending_awaits_checkpoints(launcher))
        return;
    if (kn_launcher_is_tolerant(launcher) && !kn_ending_has_begun(launcher))
        kn_console_say(&launcher->console, "fault tolerance covers a rank only once it has joined "
                                           "the others in MPI_Init, so the job is ended");
    kn_ending_fail(launcher, EXIT_FAILURE,
                   kn_pool_format("%s, while other ranks wait for it", end));
}

void kn_barrier_on_initialized(struct kn_launcher *launcher, struct kn_job_world *world,
                               uint32_t inits)
{
    if (inits > world->most_inits) {
        world->most_inits = inits;
        world->barriers = 0;
    }
    kn_barrier_check(launcher, world);
}

void kn_barrier_on_arrived(struct kn_launcher *launcher, struct kn_job_world *world,
                           const struct kn_control_message *report)
{
    world->is_in_barrier = true;
    world->arrived += report->value;
    world->shares[report->agent].has_arrived = report->value;
    kn_bytes_append(&world->puts, report->body.data, report->body.size);
    kn_barrier_check(launcher, world);
}

void kn_barrier_excuse_if_empty(struct kn_job_world *world, uint32_t agent)
{
    const struct kn_world_share *share = &world->shares[agent];
    if (!share->running && !share->has_arrived)
        world->excused += share->ranks;
}

bool kn_barrier_share_has_joined(const struct kn_job_world *world, uint32_t agent)
{
    return world->most_inits && world->barriers + world->shares[agent].has_arrived >=
                                    kn_world_start_barriers(&world->world);
}
