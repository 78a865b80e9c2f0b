#include "plan/spawn.h"

#include <string.h>

#include "base/compiler.h"
#include "common/number.h"
#include "common/pool.h"
#include "control/message.h"
#include "control/pmi_request.h"

struct kn_spawn *kn_spawn_begin(const struct kn_world *parents, uint32_t parent_rank,
                                size_t running_ranks)
{
    struct kn_spawn *spawn = kn_pool_alloc(1, sizeof *spawn);
    spawn->running_ranks = running_ranks;
    for (spawn->parent = parents->programs; parent_rank >= spawn->parent->rank_count;
         spawn->parent++)
        parent_rank -= spawn->parent->rank_count;
    /* The parents hold the shares of the CPUs already, so their children are left unbound. */
    spawn->world = (struct kn_world){.universe_size = parents->universe_size,
                                     .directory = parents->directory,
                                     .binding.kind = KN_BIND_NONE,
                                     .readers = "",
                                     .merge_errors = parents->merge_errors};
    return spawn;
}

/* The values of the fields whose names match, in the order sent. */
static struct kn_words values_of(struct kn_words fields, const char *patterns)
{
    struct kn_words values = {0};
    for (size_t i = 0; i < fields.count; i++)
        if (kn_word_matches(fields.items[i], patterns))
            kn_words_add(&values, kn_pool_copy(strchr(fields.items[i], '=') + 1));
    return values;
}

static const char *info_value(struct kn_words fields, const char *key)
{
    struct kn_words pairs = values_of(fields, "info_key_*=* info_val_*=*");
    for (size_t i = 0; i + 1 < pairs.count; i += 2)
        if (strcmp(pairs.items[i], key) == 0)
            return pairs.items[i + 1];
    return NULL;
}

static const struct kn_login *find_host(const struct kn_launch_plan *plan, const char *name)
{
    bool is_here = kn_host_is_here(name);
    const struct kn_login *alias = NULL;
    for (size_t i = 0; i < plan->hosts.count + plan->world.size; i++) {
        const struct kn_login *login = i < plan->hosts.count
                                           ? &plan->hosts.items[i].login
                                           : plan->host_of_rank[i - plan->hosts.count];
        if (strcasecmp(login->host, name) == 0)
            return login;
        if (is_here && !alias && (plan->method.simulates || kn_host_is_here(login->host)))
            alias = login;
    }
    return alias;
}

static enum kn_host_health health_of(const struct kn_spawn *spawn, const struct kn_login *login)
{
    return spawn->health_of ? spawn->health_of(spawn->context, login->host) : KN_HOST_USABLE;
}

static void place_on_named_hosts(struct kn_spawn *spawn, const struct kn_launch_plan *plan,
                                 struct kn_words names, uint32_t count)
{
    for (uint32_t i = 0; i < count && !spawn->problem; i++) {
        const char *name = names.items[i % names.count];
        const struct kn_login *login = find_host(plan, name);
        KN_APPEND(spawn->host_of_rank, spawn->world.size) = login;
        if (!login)
            spawn->problem = kn_pool_format("%s is not a host of this job", name);
        else if (health_of(spawn, login) == KN_HOST_LOST)
            spawn->problem = kn_pool_format("the job has lost the host %s", name);
    }
}

/* Returns how many are left to place. */
static uint32_t place_on_vacant_slots(struct kn_spawn *spawn, uint32_t count)
{
    for (; count && spawn->vacant_count; spawn->vacant++, spawn->vacant_count--) {
        if (health_of(spawn, *spawn->vacant) == KN_HOST_USABLE) {
            KN_APPEND(spawn->host_of_rank, spawn->world.size) = *spawn->vacant;
            count--;
        }
    }
    return count;
}

/* Returns the hosts of the list's first `count` slots, or of all if it has fewer. */
static const struct kn_login **list_slots(const struct kn_launch_plan *plan, size_t count,
                                          size_t *all)
{
    struct kn_policy policy = plan->options.policy;
    policy.no_oversubscription = false;
    *all = KN_MIN(kn_placement_slots(plan->hosts, &policy), KN_MOST_RANKS);
    return kn_place(plan->hosts, &policy, KN_MIN(*all, count));
}

/* Children take the slots after those that the job has taken so far, and wrap around at the end. */
static void place_on_next_slots(struct kn_spawn *spawn, struct kn_launch_plan *plan, uint32_t count)
{
    size_t slots;
    const struct kn_login **places =
        list_slots(plan, spawn->health_of ? SIZE_MAX : plan->slots_taken + count, &slots);
    /* If no host has answered in time, they are more likely slow than down. */
    for (enum kn_host_health worst = KN_HOST_USABLE; worst < KN_HOST_LOST; worst++) {
        for (size_t passed_over = 0; count && passed_over < slots;) {
            const struct kn_login *login = places[plan->slots_taken++ % slots];
            passed_over = health_of(spawn, login) <= worst ? 0 : passed_over + 1;
            if (!passed_over) {
                KN_APPEND(spawn->host_of_rank, spawn->world.size) = login;
                count--;
            }
        }
    }
    if (count)
        spawn->problem = "the job has lost all the hosts of its list";
}

/* An mpiexec that has not started the job cannot tell which of its other hosts are lost. */
static void place_with_adopted_parent(struct kn_spawn *spawn, const struct kn_launch_plan *plan,
                                      uint32_t count)
{
    while (count--)
        KN_APPEND(spawn->host_of_rank, spawn->world.size) = plan->host_of_rank[0];
}

/* The universe, less the share of the hosts that are lost. */
static size_t count_slots_left(const struct kn_spawn *spawn, const struct kn_launch_plan *plan)
{
    const size_t universe = plan->world.universe_size;
    if (!spawn->health_of)
        return universe;
    size_t slots, lost = 0;
    const struct kn_login **places = list_slots(plan, SIZE_MAX, &slots);
    for (size_t i = 0; i < slots; i++)
        lost += health_of(spawn, places[i]) == KN_HOST_LOST;
    return universe * (slots - lost) / slots;
}

/* Ranks may share slots, as they may at the start; but not so many that the hosts would stall. */
static const char *find_lack_of_room(const struct kn_spawn *spawn,
                                     const struct kn_launch_plan *plan, uint32_t count)
{
    enum { MOST_RANKS_PER_SLOT = 256 };
    bool is_strict = plan->options.policy.no_oversubscription;
    size_t slots = is_strict ? count_slots_left(spawn, plan) : plan->world.universe_size;
    size_t wanted = spawn->world.size + count;
    if (spawn->running_ranks + wanted <= slots * (is_strict ? 1 : MOST_RANKS_PER_SLOT))
        return NULL;
    return kn_pool_format(
        "there is no room for %zu more ranks beside the %zu that run: the job has %zu slots, and "
        "%s",
        wanted, spawn->running_ranks, slots,
        is_strict ? "-nooversubscribe is given"
                  : kn_pool_format("at most %d ranks may share one", MOST_RANKS_PER_SLOT));
}

/* Two fields of Koine's own: the parent's working directory, which takes the place of the one that
 * it started in; and the size of its world, which holds slots though mpiexec did not start it. */
static void learn_of_parent(struct kn_spawn *spawn, struct kn_launch_plan *plan,
                            struct kn_words fields, struct kn_program *program)
{
    const char *directory = kn_words_value(fields, "cwd");
    if (directory) {
        spawn->world.directory = kn_pool_copy(directory);
        program->directory = "";
    }
    uint32_t parents;
    if (plan->world.is_adopted && kn_number_parse(kn_pmi_field(fields, "parents"), &parents))
        plan->slots_taken = KN_MAX(plan->slots_taken, parents);
}

static void add_program(struct kn_spawn *spawn, struct kn_launch_plan *plan, struct kn_words fields)
{
    struct kn_program program = *spawn->parent;
    struct kn_words name = values_of(fields, "execname=?*");
    if (name.count != 1 || !kn_number_parse(kn_pmi_field(fields, "nprocs"), &program.rank_count) ||
        program.rank_count > KN_MOST_RANKS - spawn->world.size) {
        spawn->problem =
            kn_pool_format("a spawn needs a program, and at most %d ranks", KN_MOST_RANKS);
        return;
    }
    spawn->problem = find_lack_of_room(spawn, plan, program.rank_count);
    if (spawn->problem)
        return;
    learn_of_parent(spawn, plan, fields, &program);
    program.arguments = (struct kn_words){0};
    kn_words_extend(&program.arguments, plan->options.wrapper);
    kn_words_extend(&program.arguments, name);
    kn_words_extend(&program.arguments, values_of(fields, "arg[0-9]*=*"));
    const char *directory = info_value(fields, "wdir");
    program.directory = directory ? directory : program.directory;
    const char *search_path = info_value(fields, "path");
    program.search_path = search_path ? search_path : program.search_path;
    program.environment = (struct kn_words){0};
    kn_words_extend(&program.environment, spawn->parent->environment);
    kn_words_extend(&program.environment, kn_words_split(info_value(fields, "env"), "\n"));
    KN_APPEND(spawn->world.programs, spawn->world.program_count) = program;
    kn_words_extend(&spawn->world.preset, values_of(fields, "preput_key_*=* preput_val_*=*"));

    const char *hosts = info_value(fields, "host");
    struct kn_words names = kn_words_split(hosts ? hosts : info_value(fields, "hosts"), ",");
    if (names.count)
        place_on_named_hosts(spawn, plan, names, program.rank_count);
    else if (plan->world.is_adopted && kn_words_value(fields, "after_failure"))
        place_with_adopted_parent(spawn, plan, program.rank_count);
    else
        place_on_next_slots(spawn, plan, place_on_vacant_slots(spawn, program.rank_count));
}

bool kn_spawn_add(struct kn_spawn *spawn, struct kn_launch_plan *plan, struct kn_words fields)
{
    if (!spawn->problem)
        add_program(spawn, plan, fields);
    uint32_t so_far;
    uint32_t total;
    if (kn_number_parse(kn_pmi_field(fields, "spawnssofar"), &so_far) &&
        kn_number_parse(kn_pmi_field(fields, "totspawns"), &total) && so_far < total)
        return false;
    if (!spawn->problem && !spawn->world.size)
        spawn->problem = "a spawn needs at least one rank";
    if (!spawn->problem && spawn->world.preset.count % 2)
        spawn->problem = "a preput key has no value";
    /* As at the start, the universe is at least as large as all that runs in it. */
    spawn->world.universe_size =
        (uint32_t)KN_MAX(spawn->world.universe_size, spawn->running_ranks + spawn->world.size);
    return true;
}
