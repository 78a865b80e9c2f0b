#include "launcher/barrier.h"

#include <stdlib.h>

void kn_barrier_check(struct kn_launcher *launcher, const struct kn_job_world *world)
{
    bool is_waiting = world->is_in_barrier || world->most_inits > world->inits_of_departed;
    if (is_waiting && world->first_departure && !world->start_problem &&
        !kn_ending_awaits_checkpoints(launcher))
        kn_ending_fail(launcher, EXIT_FAILURE,
                       kn_pool_format("%s, while other ranks wait for it", world->first_departure));
}

void kn_barrier_on_arrived(struct kn_launcher *launcher, struct kn_job_world *world,
                           const struct kn_control_message *report)
{
    world->is_in_barrier = true;
    world->arrived += report->value;
    kn_bytes_append(&world->puts, report->body.data, report->body.size);
    if (world->arrived == world->world.size) {
        kn_agents_order(launcher, KN_ORDER_RELEASE, world->id, 0, kn_view_of_bytes(&world->puts));
        kn_bytes_free(&world->puts);
        world->arrived = 0;
        world->is_in_barrier = false;
    }
    kn_barrier_check(launcher, world);
}
