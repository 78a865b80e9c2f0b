#include "plan/policy.h"

#include "base/compiler.h"
#include "bind/selection.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "plan/compound_flags.h"
#include "plan/pinning.h"

static void choose_selection(const struct kn_placement_options *placement,
                             struct kn_cpu_selection *selection)
{
    *selection = (struct kn_cpu_selection){
        .cores = placement->map.cores ? placement->map.cores : placement->cores,
        .order = placement->map.is_ordered ? KN_CPUS_AS_LISTED : placement->bind.order,
        .threads_as_cores = placement->threads_as_cores};
    bool binds_to_list = placement->bind.kind == KN_BIND_OBJECTS && !placement->bind.level;
    if (!selection->cores && (binds_to_list || selection->order == KN_CPUS_AS_LISTED))
        kn_die("cpu-list and ordered need a list of cores, from -cpu-list or -map-by pe-list=");
}

static uint32_t cores_per_rank(const struct kn_placement_options *placement)
{
    return placement->map.cores_per_rank ? placement->map.cores_per_rank
                                         : placement->cores_per_rank;
}

static void choose_objects(const struct kn_placement_options *placement, struct kn_binding *binding)
{
    const struct kn_bind_options *bind = &placement->bind;
    bool is_ordered = binding->selection.order == KN_CPUS_AS_LISTED;
    binding->kind = bind->kind;
    binding->level = bind->level;
    binding->width = bind->width;
    binding->lists = bind->lists;
    binding->is_optional = bind->is_optional;
    binding->refuses_overload = bind->overload ? bind->overload == KN_OVERLOAD_REFUSED : is_ordered;
    if (bind->kind == KN_BIND_NONE || bind->kind == KN_BIND_CPU_LISTS)
        return;
    if (cores_per_rank(placement) > 1 && bind->level > KN_LEVEL_CORE)
        kn_die("PE= and -cpus-per-proc bind to cores, so -bind-to cannot name a larger object");
    if (cores_per_rank(placement) || is_ordered) {
        binding->kind = KN_BIND_OBJECTS;
        binding->level = bind->level ? bind->level : kn_selection_core_level(&binding->selection);
        binding->width = KN_MAX(cores_per_rank(placement), bind->width);
    } else if (bind->kind == KN_BIND_OBJECTS && !bind->level) {
        /* Every rank has the whole of a list that is not ordered. */
        binding->kind = KN_BIND_NONE;
    }
}

static void choose_mapping(const struct kn_placement_options *placement, struct kn_binding *binding)
{
    const struct kn_map_options *map = &placement->map;
    struct kn_mapping *mapping = &binding->mapping;
    struct kn_ranking *ranking = &binding->ranking;
    *mapping = (struct kn_mapping){.level = map->level,
                                   .stride = map->stride,
                                   .must_fit = cores_per_rank(placement) > 1 ||
                                               (binding->width > 1 && map->yields_to_width)};
    *ranking = placement->rank.ranking;
    bool is_given = map->across_hosts || placement->ranks.count;
    if (placement->ranks.count && placement->ranks.level < KN_LEVEL_MACHINE) {
        *mapping = (struct kn_mapping){.level = placement->ranks.level,
                                       .run = placement->ranks.count,
                                       .must_fit = mapping->must_fit};
    } else if (map->stride && !map->level) {
        mapping->level = binding->level;
    } else if (!is_given && ranking->level > KN_LEVEL_CORE && ranking->level < KN_LEVEL_MACHINE) {
        /* Ranks can take turns among packages only if there are some on each. */
        mapping->level = ranking->level;
    } else if (!is_given && !placement->rank.is_given && placement->bind.implies_mapping &&
               !binding->width) {
        mapping->level = binding->level;
        ranking->order = KN_RANK_BY_FILLING;
    }
    if (binding->selection.order)
        *mapping = (struct kn_mapping){0};
    /* Without hwloc, no more is lost than by the default. */
    binding->is_optional |= binding->kind == KN_BIND_SHARE && mapping->level <= KN_LEVEL_CORE;
    if (!ranking->level)
        ranking->level = mapping->level ? mapping->level : KN_LEVEL_MACHINE;
}

static void choose_binding(const struct kn_placement_options *placement, struct kn_binding *binding)
{
    choose_selection(placement, &binding->selection);
    choose_objects(placement, binding);
    choose_mapping(placement, binding);
}

struct kn_binding kn_policy_binding_of_host(const struct kn_options *options,
                                            const struct kn_host *host)
{
    struct kn_options own = *options;
    kn_flag_bind_to(
        &(struct kn_flag_use){.options = &own,
                              .name = kn_pool_format("binding= of the host %s", host->login.host),
                              .value = host->binding});
    struct kn_binding binding = {.host = host->login.host};
    choose_binding(&own.placement, &binding);
    return binding;
}

uint32_t kn_policy_count(const struct kn_options *options, struct kn_per_object each)
{
    if (!each.count || each.level == KN_LEVEL_MACHINE)
        return each.count;
    /* Intel's launcher also counts the CPUs that its pinning leaves out. */
    struct kn_cpu_selection selection = options->binding.selection;
    selection.excluded = NULL;
    selection.one_per = KN_LEVEL_UNSET;
    size_t objects = kn_selection_count(&selection, each.level);
    return (uint32_t)KN_MIN(each.count * objects, INT32_MAX);
}

uint32_t kn_policy_own_slots(const struct kn_options *options)
{
    const struct kn_binding *binding = &options->binding;
    struct kn_cpu_selection selection = binding->selection;
    enum kn_level level = kn_selection_core_level(&selection);
    uint32_t width = KN_MAX(cores_per_rank(&options->placement), 1);
    /* As in Intel's launcher, no pinning variable but the exclusion changes the count. */
    selection.one_per = KN_LEVEL_UNSET;
    const char *why = NULL;
    if (selection.excluded && !kn_selection_cpus(&selection, &why).count)
        selection.excluded = NULL;
    if (binding->width > 1 && (width > 1 || options->placement.bind.width)) {
        level = binding->level;
        width = binding->width;
    }
    return KN_MAX(kn_selection_count(&selection, level) / width, 1);
}

void kn_policy_choose(struct kn_options *options)
{
    struct kn_placement_options *placement = &options->placement;
    const struct kn_map_options *map = &placement->map;
    struct kn_policy *policy = &options->policy;
    policy->is_sequential = map->across_hosts == KN_MAP_IN_SEQUENCE;
    if (map->file && !policy->is_sequential)
        placement->rank_file = map->file;
    if (map->across_hosts == KN_MAP_BY_FILE && !placement->rank_file)
        kn_die("-map-by rankfile needs a file, as in rankfile:file=FILE");
    if (placement->rank_file) {
        *policy = (struct kn_policy){.no_oversubscription = policy->no_oversubscription};
        placement->rank.is_given = placement->map.spans_hosts = false;
        options->binding.kind =
            placement->has_physical_slots ? KN_BIND_PHYSICAL_SLOTS : KN_BIND_SLOTS;
        choose_selection(placement, &options->binding.selection);
        return;
    }

    /* A program that starts mpiexec in order to spawn has no ranks for it to bind. */
    if (!options->adopts_parent &&
        (placement->overrides_pinning || !kn_pinning_choose(options, &options->binding)))
        choose_binding(placement, &options->binding);
    if (placement->rank_map) {
        policy->is_sequential = placement->rank.is_given = placement->map.spans_hosts = false;
        return;
    }
    policy->per_host = kn_policy_count(options, placement->ranks);
    if (map->across_hosts == KN_MAP_BY_NODE)
        policy->round_robin = 1;
    else if (map->spans_hosts && map->level)
        policy->round_robin = kn_policy_count(options, (struct kn_per_object){1, map->level});
}

static bool read_triplet(const char *text, uint32_t *low, uint32_t *high, uint32_t *step)
{
    struct kn_words parts = kn_words_split(text, ":");
    const char *by = parts.count == 3 ? parts.items[2] : "1";
    uint32_t first;
    uint32_t last;
    if (!parts.count || parts.count > 3 || !kn_number_parse(parts.items[0], &first) ||
        !kn_number_parse(parts.items[parts.count > 1], &last) ||
        !kn_number_parse(by + (*by == '-'), step) || !*step ||
        (*by == '-' ? first < last : first > last))
        return false;
    *low = first <= last ? first : last + (first - last) % *step;
    *high = KN_MAX(first, last);
    return true;
}

size_t kn_policy_soften(const char *counts, size_t most)
{
    struct kn_words triplets = kn_words_split(counts, ",");
    size_t best = 0;
    for (size_t i = 0; i < triplets.count; i++) {
        uint32_t low;
        uint32_t high;
        uint32_t step;
        if (!read_triplet(triplets.items[i], &low, &high, &step))
            kn_die("-soft needs counts such as 2:8:2,16, not \"%s\"", counts);
        size_t top = KN_MIN(high, most);
        if (low <= top)
            best = KN_MAX(best, top - (top - low) % step);
    }
    if (!best)
        kn_die("-soft %s allows no count of ranks from 1 to %zu", counts, most);
    return best;
}
