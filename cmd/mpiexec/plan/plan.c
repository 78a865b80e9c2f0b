#include "plan/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "bind/cpus.h"
#include "common/die.h"
#include "common/pool.h"
#include "control/message.h"
#include "plan/job_hosts.h"
#include "plan/method_choice.h"
#include "plan/numbering.h"
#include "plan/policy.h"
#include "plan/variables.h"

static bool is_forwarded(const struct kn_launch_plan *plan,
                         const struct kn_environment_options *own, const char *variable)
{
    const struct kn_environment_options *all = &plan->options.environment;
    const char *name = kn_word_name(variable);
    for (size_t i = 0; i < own->names.count + all->names.count; i++)
        if (kn_word_matches(name, i < own->names.count ? own->names.items[i]
                                                       : all->names.items[i - own->names.count]))
            return true;
    return (own->forwarding ?: all->forwarding) != KN_FORWARD_NAMED &&
           !kn_variable_is_per_host(name);
}

static struct kn_words environment_of(const struct kn_launch_plan *plan,
                                      const struct kn_environment_options *own)
{
    struct kn_words variables = {0};
    for (size_t i = 0; i < plan->inherited.count; i++)
        if (is_forwarded(plan, own, plan->inherited.items[i]))
            kn_words_add(&variables, plan->inherited.items[i]);
    kn_words_extend(&variables, plan->options.environment.assignments);
    kn_words_extend(&variables, own->assignments);
    return variables;
}

bool kn_plan_is_here(const struct kn_launch_plan *plan, const char *host)
{
    return !plan->method.simulates && kn_host_is_here(host);
}

static void add_program(struct kn_launch_plan *plan, const struct kn_program_options *options,
                        size_t rank_count)
{
    struct kn_world *world = &plan->world;
    if (world->size + rank_count > KN_MOST_RANKS)
        kn_die("%zu ranks are more than the limit of %d", world->size + rank_count, KN_MOST_RANKS);
    world->size += (uint32_t)rank_count;
    struct kn_words arguments = {0};
    kn_words_extend(&arguments, plan->options.wrapper);
    kn_words_extend(&arguments, options->arguments);
    KN_APPEND(world->programs, world->program_count) = (struct kn_program){
        .rank_count = (uint32_t)rank_count,
        .arguments = arguments,
        .environment = environment_of(plan, &options->environment),
        .directory = options->directory ? options->directory : plan->options.directory,
        .search_path = options->search_path};
}

static void add_host_bindings(struct kn_launch_plan *plan, struct kn_hosts hosts)
{
    for (size_t i = 0; i < hosts.count; i++)
        if (hosts.items[i].binding)
            KN_APPEND(plan->world.host_bindings, plan->world.host_binding_count) =
                kn_policy_binding_of_host(&plan->options, &hosts.items[i]);
}

/* Programs with hosts of their own are placed there. The others share the common list. */
static void place_programs(struct kn_launch_plan *plan)
{
    const struct kn_options *options = &plan->options;
    struct kn_hosts *own_hosts = kn_pool_alloc(options->program_count, sizeof *own_hosts);
    for (size_t i = 0; i < options->program_count; i++) {
        const struct kn_program_options *program = &options->programs[i];
        if (i > 0)
            own_hosts[i] = kn_hosts_of_program(options, program, plan->allocation.hosts);
        add_host_bindings(plan, i > 0 ? own_hosts[i] : plan->hosts);
        size_t count = program->rank_count;
        if (!count)
            count = kn_placement_slots(own_hosts[i].count ? own_hosts[i] : plan->hosts,
                                       &options->policy);
        if (program->soft_counts)
            count = kn_policy_soften(program->soft_counts, count);
        add_program(plan, program, count);
        plan->slots_taken += own_hosts[i].count ? 0 : count;
    }
    const char *rank_file = options->placement.rank_file;
    if (rank_file && plan->world.size > plan->hosts.count)
        kn_die("the rank file %s has no line for rank %zu", rank_file, plan->hosts.count);

    const struct kn_login **common = kn_place(plan->hosts, &options->policy, plan->slots_taken);
    const struct kn_login **next = kn_pool_alloc(plan->world.size, sizeof *next);
    plan->host_of_rank = next;
    for (size_t i = 0; i < options->program_count; i++) {
        size_t count = plan->world.programs[i].rank_count;
        const struct kn_login **places =
            own_hosts[i].count ? kn_place(own_hosts[i], &options->policy, count) : common;
        kn_number_ranks(options, places, count);
        next = mempcpy(next, places, count * sizeof *next);
        common += own_hosts[i].count ? 0 : count;
    }
}

static bool has_stated_slots(const struct kn_launch_plan *plan)
{
    return plan->options.universe_size || plan->hosts.count > 1 || plan->hosts.items->slots;
}

static uint32_t universe_size(const struct kn_launch_plan *plan)
{
    if (plan->options.universe_size)
        return plan->options.universe_size;
    size_t slots = kn_placement_slots(plan->hosts, &(struct kn_policy){0});
    if (!has_stated_slots(plan)) {
        struct kn_cpus allowed = kn_cpus_allowed();
        slots = kn_cpus_count(&allowed);
    }
    return (uint32_t)KN_MIN(KN_MAX(slots, plan->world.size), INT32_MAX);
}

void kn_plan_make(struct kn_launch_plan *plan)
{
    struct kn_options *options = &plan->options;
    for (char **variable = environ; *variable; variable++)
        kn_words_add(&plan->inherited, *variable);
    plan->allocation = kn_allocation_find(options->adopts_parent, options->allocation_components);
    kn_policy_choose(options);
    plan->hosts = kn_hosts_of_job(options, plan->allocation.hosts);
    place_programs(plan);
    if (options->adopts_parent)
        plan->host_of_rank[0] = &kn_hosts_here(options).items->login;
    plan->method = kn_launch_method_choose(plan);

    struct kn_world *world = &plan->world;
    world->readers = options->readers;
    if (*world->readers && !kn_world_readers(world).count)
        kn_die("--stdin names rank %s of a job of %u ranks", world->readers, world->size);
    /* The shell's name for the directory, unlike the one with symbolic links resolved, is likely to
     * hold on every host. */
    char *directory = get_current_dir_name();
    if (!directory)
        kn_die("cannot find the working directory: %s", strerror(errno));
    world->directory = kn_pool_copy(directory);
    free(directory);
    world->universe_size = universe_size(plan);
    /* Ranks may share CPUs, so a count that the job fills would wrongly say that none can spawn. */
    world->hides_universe = !has_stated_slots(plan) && world->universe_size == world->size;
    world->binding = options->binding;
    world->merge_errors = options->output.merge;
    world->is_adopted = options->adopts_parent;
}
