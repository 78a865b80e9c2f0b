#include "bind/bind.h"

#include <string.h>

#include "base/compiler.h"
#include "bind/topology.h"
#include "common/die.h"
#include "common/pool.h"

static enum kn_level core_level(const struct kn_binding *binding)
{
    return binding->threads_as_cores ? KN_LEVEL_THREAD : KN_LEVEL_CORE;
}

static void add_group(struct kn_cpus *cpus, struct kn_cpu_group group)
{
    for (size_t i = 0; i < group.count; i++)
        kn_cpus_add(cpus, group.cpus[i].number);
}

/* The objects that a list such as "0-2,5" counts out; none if it names one that is not there. */
static struct kn_cpu_group select_objects(struct kn_cpu_group group, enum kn_level level,
                                          const char *list)
{
    if (strcmp(list, "*") == 0)
        return group;
    struct kn_cpus wanted = {0};
    kn_cpus_parse(&wanted, list);
    struct kn_cpu_group *objects;
    size_t object_count = kn_cpu_group_split(group, level, &objects);
    struct kn_cpu *cpus = NULL;
    size_t count = 0;
    unsigned found = 0;
    for (unsigned i = 0; i < object_count; i++) {
        if (!kn_cpus_have(&wanted, i))
            continue;
        found++;
        for (size_t j = 0; j < objects[i].count; j++)
            KN_APPEND(cpus, count) = objects[i].cpus[j];
    }
    return (struct kn_cpu_group){cpus, found == kn_cpus_count(&wanted) ? count : 0};
}

static struct kn_cpu_group usable_cpus(const struct kn_binding *binding, const char **why)
{
    struct kn_cpu_group machine = kn_topology_load(why);
    if (!machine.count || !binding->cpu_set || !*binding->cpu_set)
        return machine;
    *why = kn_pool_format("the allowed CPUs do not have all of the cores %s", binding->cpu_set);
    return select_objects(machine, core_level(binding), binding->cpu_set);
}

/* Whole cores where there are enough, and one hardware thread or more otherwise. */
static void give_share(struct kn_cpus *cpus, struct kn_cpu_group group, size_t index, size_t ranks)
{
    struct kn_cpu_group *units;
    size_t count = kn_cpu_group_split(group, KN_LEVEL_CORE, &units);
    if (count < ranks)
        count = kn_cpu_group_split(group, KN_LEVEL_THREAD, &units);
    if (count < ranks)
        add_group(cpus, group);
    for (size_t i = count * index / ranks; i < count * (index + 1) / ranks; i++)
        add_group(cpus, units[i]);
}

static void give_objects(struct kn_cpus *cpus, struct kn_cpu_group group, enum kn_level level,
                         size_t first, size_t width)
{
    struct kn_cpu_group *objects;
    size_t count = kn_cpu_group_split(group, level, &objects);
    for (size_t i = 0; i < KN_MIN(width, count); i++)
        add_group(cpus, objects[(first + i) % count]);
}

/* The object of `level` that holds the first CPU of `part`. */
static struct kn_cpu_group enclosing(struct kn_cpu_group machine, struct kn_cpu_group part,
                                     enum kn_level level)
{
    struct kn_cpu_group *objects;
    size_t i = kn_cpu_group_split(machine, level, &objects) - 1;
    while (objects[i].cpus > part.cpus)
        i--;
    return objects[i];
}

/* Ranks take turns among the objects of the `spread` level, and are then bound within theirs. */
static void distribute(const struct kn_binding *binding, struct kn_cpu_group machine,
                       struct kn_cpus *cpus, uint32_t count)
{
    struct kn_cpu_group *domains;
    size_t domain_count =
        kn_cpu_group_split(machine, binding->spread ? binding->spread : KN_LEVEL_MACHINE, &domains);
    size_t run = KN_MAX(binding->run, 1);
    size_t *ranks_in = kn_pool_alloc(domain_count, sizeof *ranks_in);
    size_t *placed_in = kn_pool_alloc(domain_count, sizeof *placed_in);
    for (size_t i = 0; i < count; i++)
        ranks_in[i / run % domain_count]++;

    size_t width = KN_MAX(binding->width, 1);
    enum kn_level level = binding->level == KN_LEVEL_CORE ? core_level(binding) : binding->level;
    for (size_t i = 0; i < count; i++) {
        size_t domain = i / run % domain_count;
        size_t index = placed_in[domain]++;
        if (binding->kind != KN_BIND_OBJECTS)
            give_share(&cpus[i], domains[domain], index, ranks_in[domain]);
        else if (binding->spread && level > binding->spread)
            add_group(&cpus[i], enclosing(machine, domains[domain], level));
        else
            give_objects(&cpus[i], domains[domain], level, index * KN_MAX(binding->stride, width),
                         width);
    }
}

/* A rank file's "2-3" names cores, and its "1:0-2" the cores of a package. ";" joins several. */
static bool give_slots(struct kn_cpus *cpus, struct kn_cpu_group machine, enum kn_level level,
                       const char *slots)
{
    struct kn_words pieces = kn_words_split(slots, ";");
    for (size_t i = 0; i < pieces.count; i++) {
        char *cores = pieces.items[i];
        struct kn_cpu_group group = machine;
        if (strchr(cores, ':'))
            group = select_objects(machine, KN_LEVEL_PACKAGE, strsep(&cores, ":"));
        group = select_objects(group, level, cores);
        if (!group.count)
            return false;
        add_group(cpus, group);
    }
    return true;
}

static const char *follow_rank_file(const struct kn_binding *binding, struct kn_cpu_group machine,
                                    struct kn_cpus *cpus, const uint32_t *ranks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const char *slots = binding->lists.items[ranks[i]];
        if (!give_slots(&cpus[i], machine, core_level(binding), slots))
            return kn_pool_format("the allowed CPUs have no slot=%s for rank %u", slots, ranks[i]);
    }
    return NULL;
}

static const char *follow_cpu_lists(struct kn_words lists, struct kn_cpus *cpus, uint32_t count)
{
    struct kn_cpus allowed = kn_cpus_allowed();
    for (uint32_t i = 0; i < count; i++) {
        kn_cpus_parse(&cpus[i], lists.items[i % lists.count]);
        for (unsigned cpu = 0; cpu < KN_MOST_CPUS; cpu++)
            if (kn_cpus_have(&cpus[i], cpu) && !kn_cpus_have(&allowed, cpu))
                return kn_pool_format("cannot bind to CPU %u: the allowed CPUs are %s", cpu,
                                      kn_cpus_format(&allowed));
    }
    return NULL;
}

/* What happens when nothing is asked for. It never fails, and loads hwloc only where it helps. */
static void share_equally(const struct kn_binding *binding, struct kn_affinities *affinities,
                          uint32_t count)
{
    if (count == 1) {
        affinities->why_unbound = "a lone rank has all CPUs";
        return;
    }
    struct kn_cpu_group machine = kn_topology_flat();
    bool is_described = kn_topology_is_described();
    if (is_described || (machine.count > 2 && count <= machine.count)) {
        struct kn_cpu_group known = kn_topology_load(&affinities->why_unbound);
        /* Without hwloc, shares of several CPUs could be the two halves of the same cores. */
        if (!known.count && count < machine.count)
            return;
        machine = known.count ? known : machine;
    }
    affinities->why_unbound = "ranks outnumber CPUs";
    if (count > machine.count)
        return;
    affinities->cpus = kn_pool_alloc(count, sizeof *affinities->cpus);
    distribute(binding, machine, affinities->cpus, count);
}

struct kn_affinities *kn_bind(const struct kn_binding *binding, const uint32_t *ranks,
                              uint32_t count)
{
    struct kn_affinities *affinities = kn_pool_alloc(1, sizeof *affinities);
    bool is_limited = binding->cpu_set && *binding->cpu_set;
    affinities->why_unbound = "as asked";
    if (binding->kind == KN_BIND_NONE && !is_limited)
        return affinities;
    if (binding->kind == KN_BIND_SHARE && !is_limited && !binding->spread) {
        share_equally(binding, affinities, count);
        return affinities;
    }
    affinities->cpus = kn_pool_alloc(count, sizeof *affinities->cpus);
    if (binding->kind == KN_BIND_CPU_LISTS) {
        affinities->problem = follow_cpu_lists(binding->lists, affinities->cpus, count);
        return affinities;
    }
    const char *why = NULL;
    struct kn_cpu_group machine = usable_cpus(binding, &why);
    if (!machine.count)
        affinities->problem = kn_pool_format("cannot bind as asked: %s", why);
    else if (binding->kind == KN_BIND_SLOTS)
        affinities->problem = follow_rank_file(binding, machine, affinities->cpus, ranks, count);
    else if (binding->kind == KN_BIND_NONE)
        for (uint32_t i = 0; i < count; i++)
            add_group(&affinities->cpus[i], machine);
    else
        distribute(binding, machine, affinities->cpus, count);
    return affinities;
}

const char *kn_affinities_describe(const struct kn_affinities *affinities, size_t index)
{
    if (!affinities->cpus)
        return kn_pool_format("not bound (%s)", affinities->why_unbound);
    return kn_pool_format("CPUs %s", kn_cpus_format(&affinities->cpus[index]));
}

uint32_t kn_bind_count(const struct kn_binding *binding, enum kn_level level)
{
    const char *why = NULL;
    struct kn_cpu_group machine = usable_cpus(binding, &why);
    if (!machine.count && (level > KN_LEVEL_CORE || binding->cpu_set))
        kn_die("cannot count the places for ranks: %s", why);
    struct kn_cpu_group *objects;
    return (uint32_t)kn_cpu_group_split(machine.count ? machine : kn_topology_flat(),
                                        level == KN_LEVEL_CORE ? core_level(binding) : level,
                                        &objects);
}
