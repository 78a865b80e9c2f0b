#include "plan/dry_run.h"

#include <stdio.h>

#include "bind/bind.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/table.h"

struct machine {
    uint32_t *ranks;
    uint32_t count, printed;
    struct kn_affinities *affinities;
};

static struct machine **group_ranks(const struct kn_launch_plan *plan)
{
    struct machine **machine_of_rank = kn_pool_alloc(plan->world.size, sizeof *machine_of_rank);
    struct kn_table by_name = {0};
    for (uint32_t rank = 0; rank < plan->world.size; rank++) {
        const char *host = plan->host_of_rank[rank]->host;
        const char *key = plan->method.simulates || kn_host_is_here(host) ? "" : kn_host_key(host);
        struct machine *machine = kn_table_get(&by_name, key);
        if (!machine)
            kn_table_put(&by_name, key, machine = kn_pool_alloc(1, sizeof *machine));
        KN_APPEND(machine->ranks, machine->count) = rank;
        machine_of_rank[rank] = machine;
    }
    return machine_of_rank;
}

static const char *describe_affinity(const struct kn_world *world, struct machine *machine)
{
    if (!machine->affinities)
        machine->affinities = kn_bind(&world->binding, machine->ranks, machine->count);
    if (machine->affinities->problem)
        kn_die("%s", machine->affinities->problem);
    return kn_affinities_describe(machine->affinities, machine->printed++);
}

static const char *command_line(struct kn_words words)
{
    struct kn_words quoted = {0};
    for (size_t i = 0; i < words.count; i++)
        kn_words_add(&quoted, kn_word_quote(words.items[i]));
    return kn_words_join(quoted, " ");
}

void kn_dry_run(const struct kn_launch_plan *plan)
{
    const struct kn_world *world = &plan->world;
    struct machine **machine_of_rank = group_ranks(plan);
    if (plan->allocation.system)
        printf("allocation: %s\n", plan->allocation.system);
    if (!plan->method.simulates &&
        (machine_of_rank[0]->count < world->size || !kn_host_is_here(plan->host_of_rank[0]->host)))
        printf("launcher: %s\n", command_line(plan->method.command));
    uint32_t rank = 0;
    for (size_t i = 0; i < world->program_count; i++) {
        const char *command = command_line(world->programs[i].arguments);
        for (uint32_t end = rank + world->programs[i].rank_count; rank < end; rank++)
            printf("rank %u on %s: %s: %s\n", rank, plan->host_of_rank[rank]->host,
                   describe_affinity(world, machine_of_rank[rank]), command);
    }
}
