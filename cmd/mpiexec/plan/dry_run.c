#include "plan/dry_run.h"

#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "bind/gpus.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/table.h"

struct machine {
    const char *host;
    uint32_t *ranks;
    uint32_t count, printed;
    bool is_here;
    struct kn_affinities *affinities;
    /* For the ranks of that program. */
    struct kn_gpu_shares gpus;
    const struct kn_program *program;
};

static struct machine **group_ranks(const struct kn_launch_plan *plan)
{
    struct machine **machine_of_rank = kn_pool_alloc(plan->world.size, sizeof *machine_of_rank);
    struct kn_table by_name = {0};
    for (uint32_t rank = 0; rank < plan->world.size; rank++) {
        const char *host = plan->host_of_rank[rank]->host;
        const char *key =
            plan->method.simulates || kn_host_is_here(host) ? "" : kn_word_lower(host);
        struct machine *machine = kn_table_get(&by_name, key);
        if (!machine) {
            kn_table_put(&by_name, key, machine = kn_pool_alloc(1, sizeof *machine));
            *machine = (struct machine){.host = host, .is_here = !*key};
        }
        KN_APPEND(machine->ranks, machine->count) = rank;
        machine_of_rank[rank] = machine;
    }
    return machine_of_rank;
}

/* As an agent here would lay the program's variables over its own. The first of a name counts. */
static struct kn_words environment_of(const struct kn_program *program)
{
    struct kn_words environment = {0};
    for (size_t i = program->environment.count; i > 0; i--)
        kn_words_add(&environment, program->environment.items[i - 1]);
    for (char **variable = environ; *variable; variable++)
        kn_words_add(&environment, *variable);
    return environment;
}

static const char *describe_gpus(const struct kn_world *world, const struct kn_program *program,
                                 struct machine *machine, size_t index)
{
    if (machine->program != program)
        machine->gpus = kn_bind_gpus(&world->binding, machine->affinities, machine->count,
                                     environment_of(program));
    machine->program = program;
    if (!machine->gpus.problem)
        return kn_gpu_shares_describe(&machine->gpus, index);
    if (machine->is_here)
        kn_die("%s", machine->gpus.problem);
    /* A login node seldom has the GPUs of the others. */
    return ", GPUs not known here";
}

static const char *describe_binding(const struct kn_world *world, const struct kn_program *program,
                                    struct machine *machine)
{
    if (!machine->affinities)
        machine->affinities = kn_bind(world, machine->host, machine->ranks, machine->count);
    if (machine->affinities->problem)
        kn_die("%s", machine->affinities->problem);
    const size_t index = machine->printed++;
    if (machine->affinities->warning && index == 0)
        warnx("%s", machine->affinities->warning);
    return kn_pool_format("%s%s", kn_affinities_describe(machine->affinities, index),
                          describe_gpus(world, program, machine, index));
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
    else if (plan->allocation.passed_over)
        printf("allocation: none, since %s\n", plan->allocation.passed_over);
    if (!plan->method.simulates &&
        (machine_of_rank[0]->count < world->size || !kn_host_is_here(plan->host_of_rank[0]->host)))
        printf("launcher: %s%s%s\n", command_line(plan->method.command),
               plan->method.reason ? ", since " : "", plan->method.reason ?: "");
    uint32_t rank = 0;
    for (size_t i = 0; i < world->program_count; i++) {
        const char *command = command_line(world->programs[i].arguments);
        for (uint32_t end = rank + world->programs[i].rank_count; rank < end; rank++)
            printf("rank %u on %s: %s: %s\n", rank, plan->host_of_rank[rank]->host,
                   describe_binding(world, &world->programs[i], machine_of_rank[rank]), command);
    }
}
