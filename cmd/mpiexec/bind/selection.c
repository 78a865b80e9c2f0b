#include "bind/selection.h"

#include <stdlib.h>
#include <string.h>

#include "common/die.h"
#include "common/pool.h"

enum kn_level kn_selection_core_level(const struct kn_cpu_selection *selection)
{
    return selection->threads_as_cores ? KN_LEVEL_THREAD : KN_LEVEL_CORE;
}

bool kn_selection_limits(const struct kn_cpu_selection *selection)
{
    return kn_binding_has(selection->cores) || kn_binding_has(selection->excluded) ||
           selection->one_per;
}

struct kn_cpu_group kn_cpu_group_pick(struct kn_cpu_group group, enum kn_level level,
                                      const char *list, bool keeps_order)
{
    if (strcmp(list, "*") == 0)
        return group;
    struct kn_cpus wanted = {0};
    kn_cpus_parse(&wanted, list);
    struct kn_cpu_sequence numbers = kn_cpus_sequence(keeps_order ? list : kn_cpus_format(&wanted));
    struct kn_cpu_group *objects;
    size_t object_count = kn_cpu_group_split(group, level, &objects);
    struct kn_cpu *cpus = NULL;
    size_t count = 0;
    for (size_t i = 0; i < numbers.count; i++) {
        if (numbers.items[i] >= object_count)
            return (struct kn_cpu_group){0};
        for (size_t j = 0; j < objects[numbers.items[i]].count; j++) {
            KN_APPEND(cpus, count) = objects[numbers.items[i]].cpus[j];
            /* An object that is named twice counts twice. */
            cpus[count - 1].within[level] = (unsigned)i;
        }
    }
    return (struct kn_cpu_group){cpus, count};
}

static int compare_numbers(const void *one, const void *other)
{
    return (int)((const struct kn_cpu *)one)->number - (int)((const struct kn_cpu *)other)->number;
}

struct kn_cpu_group kn_selection_cpus(const struct kn_cpu_selection *selection, const char **why)
{
    struct kn_cpu_group group = kn_topology_load(why);
    if (group.count && kn_binding_has(selection->cores)) {
        *why = kn_pool_format("the allowed CPUs do not have all of the cores %s", selection->cores);
        group = kn_cpu_group_pick(group, kn_selection_core_level(selection), selection->cores,
                                  selection->order == KN_CPUS_AS_LISTED);
    }
    if (!group.count)
        return group;

    struct kn_cpus excluded = {0};
    kn_cpus_parse(&excluded, selection->excluded);
    enum kn_level unit = selection->one_per;
    struct kn_cpu *cpus = kn_pool_alloc(group.count, sizeof *cpus);
    size_t count = 0;
    for (const struct kn_cpu *cpu = group.cpus; cpu < group.cpus + group.count; cpu++)
        if (!kn_cpus_have(&excluded, cpu->number) &&
            (!unit || !count || cpu->within[unit] != cpus[count - 1].within[unit]))
            cpus[count++] = *cpu;
    if (selection->order == KN_CPUS_BY_NUMBER)
        qsort(cpus, count, sizeof *cpus, compare_numbers);
    *why = "every allowed CPU is excluded";
    return (struct kn_cpu_group){cpus, count};
}

uint32_t kn_selection_count(const struct kn_cpu_selection *selection, enum kn_level level)
{
    const char *why = NULL;
    struct kn_cpu_selection unsorted = *selection;
    if (unsorted.order == KN_CPUS_BY_NUMBER)
        unsorted.order = KN_CPUS_BY_TOPOLOGY;
    struct kn_cpu_group machine = kn_selection_cpus(&unsorted, &why);
    if (!machine.count && (level > KN_LEVEL_CORE || kn_selection_limits(selection)))
        kn_die("cannot count the places for ranks: %s", why);
    struct kn_cpu_group *objects;
    return (uint32_t)kn_cpu_group_split(machine.count ? machine : kn_topology_flat(), level,
                                        &objects);
}
