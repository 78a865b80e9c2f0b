#include "bind/bind.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compiler.h"
#include "bind/map.h"
#include "bind/selection.h"
#include "common/pool.h"

/* The ranks of one host. */
struct local {
    const struct kn_world *world;
    const struct kn_binding *binding;
    const uint32_t *ranks;
    uint32_t count;
    struct kn_cpus *cpus;
};

static void add_group(struct kn_cpus *cpus, struct kn_cpu_group group)
{
    for (size_t i = 0; i < group.count; i++)
        kn_cpus_add(cpus, group.cpus[i].number);
}

/* Each program's processes are ranked among themselves. */
static struct kn_place *map_and_rank(const struct local *local, struct kn_cpu_group machine)
{
    struct kn_place *places = kn_map(local->binding, machine, local->count);
    const struct kn_program *program = local->world->programs;
    for (uint32_t first = 0, next = 0, end = 0; first < local->count; first = next) {
        end += program++->rank_count;
        while (next < local->count && local->ranks[next] < end)
            next++;
        if (next - first > 1)
            kn_rank(local->binding->ranking, machine, places + first, next - first);
    }
    return places;
}

/* Whole cores where there are enough, and one hardware thread or more otherwise. */
static void give_shares(const struct local *local, struct kn_cpu_group machine)
{
    const struct kn_place *place = map_and_rank(local, machine);
    struct kn_objects threads = kn_objects_of(machine, KN_LEVEL_THREAD);
    struct kn_objects cores = local->binding->mapping.level == KN_LEVEL_THREAD
                                  ? threads
                                  : kn_objects_of(machine, KN_LEVEL_CORE);
    for (uint32_t i = 0; i < local->count; i++, place++) {
        const struct kn_objects *units =
            kn_objects_over(&cores, place->locale).count < place->sharers ? &threads : &cores;
        struct kn_stretch over = kn_objects_over(units, place->locale);
        bool is_divided = over.count >= place->sharers;
        size_t first = is_divided ? over.count * place->index / place->sharers : 0;
        size_t end = is_divided ? over.count * (place->index + 1) / place->sharers : over.count;
        for (size_t j = first; j < end; j++)
            add_group(&local->cpus[i], units->items[(over.first + j) % units->count]);
    }
}

/* Which of the objects has that turn, if one with a rank for each core is passed over. */
static size_t object_at_turn(const struct kn_objects *objects, struct kn_stretch over,
                             const struct kn_objects *cores, size_t turn)
{
    for (size_t round = 0;;) {
        size_t before = turn;
        for (size_t i = 0; i < over.count; i++) {
            struct kn_cpu_group object = objects->items[(over.first + i) % objects->count];
            struct kn_stretch cpus = {(size_t)(object.cpus - objects->items->cpus), object.count};
            if (round < kn_objects_over(cores, cpus).count && turn-- == 0)
                return i;
        }
        round = turn == before ? 0 : round + 1;
    }
}

/* Ranks that share a locale take its objects in turn. One that wants more takes those after it. */
static void give_objects(const struct local *local, struct kn_cpu_group machine)
{
    const struct kn_binding *binding = local->binding;
    const struct kn_place *place = map_and_rank(local, machine);
    struct kn_objects objects = kn_objects_of(machine, binding->level);
    struct kn_objects cores = kn_objects_of(machine, KN_LEVEL_CORE);
    size_t width = KN_MAX(binding->width, 1);
    for (uint32_t i = 0; i < local->count; i++, place++) {
        struct kn_stretch over = kn_objects_over(&objects, place->locale);
        size_t threads = cores.items[cores.of_cpu[place->locale.first]].count;
        size_t step = (width + threads - 1) / threads * threads;
        if (!binding->starts_on_core || step * place->sharers > over.count)
            step = width;
        size_t start = binding->level > KN_LEVEL_CORE && width == 1
                           ? object_at_turn(&objects, over, &cores, place->index)
                           : place->index * step;
        for (size_t j = 0; j < KN_MIN(width, objects.count); j++) {
            size_t offset = over.count < width ? j : (start + j) % over.count;
            add_group(&local->cpus[i], objects.items[(over.first + offset) % objects.count]);
        }
    }
}

static const char *find_overload(const struct local *local, struct kn_cpu_group machine)
{
    const struct kn_binding *binding = local->binding;
    bool is_wide = binding->level > KN_LEVEL_CORE;
    enum kn_level unit = is_wide ? kn_selection_core_level(&binding->selection) : binding->level;
    size_t wanted = (size_t)local->count * (is_wide ? 1 : KN_MAX(binding->width, 1));
    size_t present = kn_objects_of(machine, unit).count;
    if (wanted <= present)
        return NULL;
    return kn_pool_format("%u ranks need %zu %s and may use %zu; overload-allowed lets them share",
                          local->count, wanted, unit == KN_LEVEL_CORE ? "cores" : "CPUs", present);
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
            group = kn_cpu_group_pick(machine, KN_LEVEL_PACKAGE, strsep(&cores, ":"), false);
        group = kn_cpu_group_pick(group, level, cores, false);
        if (!group.count)
            return false;
        add_group(cpus, group);
    }
    return true;
}

static bool give_physical_slots(struct kn_cpus *cpus, struct kn_cpu_group machine,
                                enum kn_level level, const char *slots)
{
    struct kn_cpus named = {0};
    bool is_list = kn_cpus_parse(&named, slots);
    struct kn_objects cores = kn_objects_of(machine, level);
    for (size_t i = 0; i < machine.count; i++)
        if (kn_cpus_have(&named, machine.cpus[i].number))
            add_group(cpus, cores.items[cores.of_cpu[i]]);
    return is_list && kn_cpus_count_common(named, cpus) == kn_cpus_count(&named);
}

static const char *follow_rank_file(const struct local *local, struct kn_cpu_group machine)
{
    const struct kn_binding *binding = local->binding;
    for (uint32_t i = 0; i < local->count; i++) {
        const char *slots = binding->lists.items[local->ranks[i]];
        if (!(binding->kind == KN_BIND_SLOTS ? give_slots : give_physical_slots)(
                &local->cpus[i], machine, kn_selection_core_level(&binding->selection), slots))
            return kn_pool_format("the allowed CPUs have no slot=%s for rank %u", slots,
                                  local->ranks[i]);
    }
    return NULL;
}

static const char *follow_cpu_lists(const struct local *local)
{
    const char *why = NULL;
    struct kn_cpus allowed = {0};
    add_group(&allowed, kn_topology_is_described() ? kn_topology_load(&why) : kn_topology_flat());
    struct kn_words lists = local->binding->lists;
    for (uint32_t i = 0; i < local->count; i++) {
        if (lists.count && (i < lists.count || local->binding->repeats_lists))
            kn_cpus_parse(&local->cpus[i], lists.items[i % lists.count]);
        else
            local->cpus[i] = allowed;
        if (kn_cpus_count_common(allowed, &local->cpus[i]) < kn_cpus_count(&local->cpus[i]))
            return kn_pool_format("cannot bind to CPU %s: the allowed CPUs are %s",
                                  kn_cpus_format(&local->cpus[i]), kn_cpus_format(&allowed));
    }
    return NULL;
}

/* What happens when nothing is asked for. It never fails, and loads hwloc only where it helps.
 * Returns why the ranks stay unbound, if they do. */
static const char *share_by_default(const struct local *local)
{
    if (local->count == 1)
        return "a lone rank has all CPUs";
    struct kn_cpu_group machine = kn_topology_flat();
    if (kn_topology_is_described() || (machine.count > 2 && local->count <= machine.count)) {
        const char *why = NULL;
        struct kn_cpu_group known = kn_topology_load(&why);
        /* Without hwloc, shares of several CPUs could be the two halves of the same cores. */
        if (!known.count && local->count < machine.count)
            return why;
        machine = known.count ? known : machine;
    }
    if (local->count > machine.count)
        return "ranks outnumber CPUs";
    give_shares(local, machine);
    return NULL;
}

static void bind_as_asked(const struct local *local, struct kn_affinities *affinities)
{
    const struct kn_binding *binding = local->binding;
    const char *why = NULL;
    struct kn_cpu_group machine = kn_selection_cpus(&binding->selection, &why);
    bool is_limited = kn_selection_limits(&binding->selection);
    bool is_overloaded = binding->kind == KN_BIND_SHARE && local->count > machine.count;
    if (!machine.count && binding->is_optional && !is_limited) {
        affinities->why_unbound = why;
    } else if (!machine.count) {
        affinities->problem = kn_pool_format("cannot bind as asked: %s", why);
    } else if (is_overloaded && !is_limited) {
        affinities->why_unbound = "ranks outnumber CPUs";
    } else if (is_overloaded || binding->kind == KN_BIND_NONE) {
        for (uint32_t i = 0; i < local->count; i++)
            add_group(&local->cpus[i], machine);
    } else if (binding->kind == KN_BIND_SHARE) {
        give_shares(local, machine);
    } else if (binding->kind == KN_BIND_OBJECTS) {
        affinities->problem = binding->refuses_overload ? find_overload(local, machine) : NULL;
        give_objects(local, machine);
    } else {
        affinities->problem = follow_rank_file(local, machine);
    }
}

struct kn_affinities *kn_bind(const struct kn_world *world, const char *host, const uint32_t *ranks,
                              uint32_t count)
{
    const struct kn_binding *binding = &world->binding;
    for (size_t i = 0; i < world->host_binding_count; i++)
        if (strcasecmp(world->host_bindings[i].host, host) == 0)
            binding = &world->host_bindings[i];
    struct kn_affinities *affinities = kn_pool_alloc(1, sizeof *affinities);
    bool is_limited = kn_selection_limits(&binding->selection);
    if (binding->kind == KN_BIND_NONE && !is_limited) {
        affinities->why_unbound = "as asked";
        return affinities;
    }
    struct local local = {world, binding, ranks, count, kn_pool_alloc(count, sizeof *local.cpus)};
    if (binding->kind == KN_BIND_SHARE && !is_limited && !binding->mapping.level)
        affinities->why_unbound = share_by_default(&local);
    else if (binding->kind == KN_BIND_CPU_LISTS)
        affinities->problem = follow_cpu_lists(&local);
    else
        bind_as_asked(&local, affinities);
    /* A variable may be set for all jobs, also for those that have only a part of a host. */
    if (affinities->problem && kn_binding_has(binding->variable)) {
        affinities->warning =
            kn_pool_format("%s is ignored on %s: %s", binding->variable, host, affinities->problem);
        affinities->problem = NULL;
        local.binding = &(const struct kn_binding){0};
        memset(local.cpus, 0, count * sizeof *local.cpus);
        affinities->why_unbound = share_by_default(&local);
    }
    affinities->cpus = affinities->why_unbound ? NULL : local.cpus;
    return affinities;
}

const char *kn_affinities_describe(const struct kn_affinities *affinities, size_t index)
{
    if (!affinities->cpus)
        return kn_pool_format("not bound (%s)", affinities->why_unbound);
    return kn_pool_format("CPUs %s", kn_cpus_format(&affinities->cpus[index]));
}

const char *kn_bind_memory(const struct kn_binding *binding)
{
    if (!binding->memory_mode)
        return NULL;
    struct kn_cpus nodes = {0};
    kn_cpus_parse(&nodes, binding->memory_nodes);
    if (syscall(SYS_set_mempolicy, binding->memory_mode, nodes.set, KN_MOST_CPUS + 1) == 0)
        return NULL;
    return kn_pool_format("cannot bind memory to the NUMA nodes %s: %s", binding->memory_nodes,
                          errno == EINVAL ? "the job may use none of them" : strerror(errno));
}
