#include "plan/compound_flags.h"

#include <ctype.h>
#include <linux/mempolicy.h>
#include <string.h>

#include "base/compiler.h"
#include "base/suggest.h"
#include "bind/cpus.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"

static const struct {
    const char *name;
    enum kn_level level;
} levels[] = {
    {"hwthread", KN_LEVEL_THREAD}, {"thread", KN_LEVEL_THREAD},   {"core", KN_LEVEL_CORE},
    {"l1cache", KN_LEVEL_L1},      {"l2cache", KN_LEVEL_L2},      {"l3cache", KN_LEVEL_L3},
    {"numa", KN_LEVEL_NUMA},       {"package", KN_LEVEL_PACKAGE}, {"socket", KN_LEVEL_PACKAGE},
    {"l1dcache", KN_LEVEL_L1},     {"l2ucache", KN_LEVEL_L2},     {"l3ucache", KN_LEVEL_L3},
    {"numanode", KN_LEVEL_NUMA},   {"node", KN_LEVEL_MACHINE},    {"board", KN_LEVEL_MACHINE},
    {"machine", KN_LEVEL_MACHINE},
};

static enum kn_level level_named(const struct kn_flag_use *use, const char *name)
{
    struct kn_suggestion suggestion = {.given = name};
    for (size_t i = 0; i < KN_LENGTH(levels); i++) {
        if (strcasecmp(name, levels[i].name) == 0)
            return levels[i].level;
        kn_suggestion_offer(&suggestion, levels[i].name);
    }
    if (strncasecmp(name, "gpu", strlen("gpu")) == 0)
        kn_die("%s does not take GPUs; -gpus-per-proc gives each rank those nearest to its CPUs",
               use->name);
    if (kn_flag_word_is(name, "dist pci ib ib[0-9]* hfi* hsn* eth* en en[0-9]*"))
        kn_die("%s %s is not supported: ranks cannot be placed by a device", use->name, name);
    if (suggestion.best)
        kn_die("%s does not know \"%s\"; did you mean %s?", use->name, name, suggestion.best);
    kn_die("%s does not know \"%s\"; the objects are hwthread, core, l1cache to l3cache, numa, "
           "package and node",
           use->name, name);
}

const char *kn_flag_cores(const struct kn_flag_use *use, const char *list)
{
    if (!kn_cpus_sequence(list).count)
        kn_die("%s needs a list of cores such as 0-3,8, not \"%s\"", use->name, list);
    return list;
}

struct kn_per_object kn_flag_slots(const struct kn_flag_use *use)
{
    enum kn_level level = kn_flag_word_is(use->value, "all hwthreads")      ? KN_LEVEL_THREAD
                          : kn_flag_word_is(use->value, "allcores cores")   ? KN_LEVEL_CORE
                          : kn_flag_word_is(use->value, "numas")            ? KN_LEVEL_NUMA
                          : kn_flag_word_is(use->value, "sockets packages") ? KN_LEVEL_PACKAGE
                                                                            : KN_LEVEL_MACHINE;
    return (struct kn_per_object){level < KN_LEVEL_MACHINE ? 1 : kn_flag_number(use, use->value, 1),
                                  level};
}

void kn_flag_cores_per_rank(const struct kn_flag_use *use, uint32_t *field, uint32_t count)
{
    struct kn_placement_options *placement = &use->options->placement;
    *field = count;
    placement->cores_per_rank_is_default = use->source == KN_FROM_DEFAULTS;
    /* It says what to bind to, and so takes the place of a site's default for that. */
    if (count && placement->bind.is_default && use->source != KN_FROM_DEFAULTS)
        placement->bind = (struct kn_bind_options){0};
}

static void modify_mapping(const struct kn_flag_use *use, const char *modifier)
{
    struct kn_placement_options *placement = &use->options->placement;
    struct kn_map_options *map = &placement->map;
    const char *value = modifier + strcspn(modifier, "=") + 1;
    if (kn_flag_word_is(modifier, "pe=*"))
        kn_flag_cores_per_rank(use, &map->cores_per_rank, kn_flag_number(use, value, 1));
    else if (kn_flag_word_is(modifier, "pe-list=*"))
        map->cores = kn_flag_cores(use, value);
    else if (kn_flag_word_is(modifier, "ordered"))
        map->is_ordered = true;
    else if (kn_flag_word_is(modifier, "span"))
        map->spans_hosts = true;
    else if (kn_flag_word_is(modifier, "file=*"))
        map->file = value;
    else if (kn_flag_word_is(modifier, "oversubscribe nooversubscribe"))
        use->options->policy.no_oversubscription = kn_flag_word_is(modifier, "no*");
    else if (kn_flag_word_is(modifier, "hwtcpus corecpus"))
        placement->threads_as_cores = kn_flag_word_is(modifier, "hwt*");
    else if (kn_flag_word_is(modifier, "nolocal"))
        placement->avoids_this_host = true;
    else if (isdigit((unsigned char)*modifier))
        map->stride = kn_flag_number(use, modifier, 1);
    else if (kn_flag_word_is(modifier, "inherit"))
        kn_die("%s %s is not supported: spawned ranks take the next slots, and are not bound",
               use->name, modifier);
    else if (!kn_flag_word_is(modifier, "noinherit"))
        kn_flag_refuse_word(use, modifier);
}

/* Of an earlier -map-by, only the modifiers that have flags of their own remain. */
static void begin_mapping(const struct kn_flag_use *use, const char *how, char **rest)
{
    struct kn_placement_options *placement = &use->options->placement;
    struct kn_map_options *map = &placement->map;
    if (map->gives_counts)
        placement->ranks.count = 0;
    *map = (struct kn_map_options){.across_hosts = KN_MAP_BY_SLOT,
                                   .yields_to_width = use->source == KN_FROM_DEFAULTS ||
                                                      kn_flag_word_is(use->own_name, "*rmaps_*")};
    if (kn_flag_word_is(how, "ppr")) {
        const char *count = strsep(rest, ":");
        const char *object = strsep(rest, ":,");
        if (!object)
            kn_die("%s needs ppr:COUNT:OBJECT, such as ppr:2:package", use->name);
        placement->ranks =
            (struct kn_per_object){kn_flag_number(use, count, 1), level_named(use, object)};
        map->gives_counts = true;
    } else if (kn_flag_word_is(how, "node")) {
        map->across_hosts = KN_MAP_BY_NODE;
    } else if (kn_flag_word_is(how, "seq")) {
        map->across_hosts = KN_MAP_IN_SEQUENCE;
    } else if (kn_flag_word_is(how, "rankfile")) {
        map->across_hosts = KN_MAP_BY_FILE;
    } else if (!kn_flag_word_is(how, "slot none")) {
        map->level = level_named(use, how);
    }
    placement->overrides_per_host |= use->source != KN_FROM_DEFAULTS;
}

void kn_flag_map_by(const struct kn_flag_use *use)
{
    char *rest = kn_pool_copy(use->value);
    const char *how = kn_flag_word_is(rest, "pe-list=*") ? "slot" : strsep(&rest, ":");
    if (*how)
        begin_mapping(use, how, &rest);
    /* Modifiers are separated by colons or commas, but pe-list= has commas of its own. */
    while (rest) {
        const char *modifier =
            strsep(&rest, kn_flag_word_is(rest, "pe-list=* file=*") ? ":" : ":,");
        if (*modifier)
            modify_mapping(use, modifier);
    }
    struct kn_placement_options *placement = &use->options->placement;
    const struct kn_map_options *map = &placement->map;
    bool names_cpus = map->level || map->cores || map->cores_per_rank ||
                      (map->gives_counts && placement->ranks.level < KN_LEVEL_MACHINE);
    placement->overrides_pinning |= names_cpus && use->source != KN_FROM_DEFAULTS;
}

void kn_flag_rank_by(const struct kn_flag_use *use)
{
    struct kn_rank_options rank = {.is_given = true};
    struct kn_words words = kn_words_split(use->value, ":,");
    for (size_t i = 0; i < words.count; i++) {
        if (kn_flag_word_is(words.items[i], "fill")) {
            rank.ranking.order = KN_RANK_BY_FILLING;
        } else if (kn_flag_word_is(words.items[i], "span")) {
            rank.ranking.order = KN_RANK_IN_TURNS;
            rank.spans_hosts = true;
        } else if (i > 0) {
            kn_flag_refuse_word(use, words.items[i]);
        } else if (!kn_flag_word_is(words.items[i], "slot")) {
            rank.ranking = (struct kn_ranking){KN_RANK_IN_TURNS, level_named(use, words.items[i])};
            rank.spans_hosts = kn_flag_word_is(words.items[i], "node");
        }
    }
    use->options->placement.rank = rank;
    bool names_cpus = rank.ranking.order && rank.ranking.level != KN_LEVEL_MACHINE;
    use->options->placement.overrides_pinning |= names_cpus && use->source != KN_FROM_DEFAULTS;
}

/* In user:0+2,1x3 the first rank has CPUs 0 and 2, and the next three have CPU 1. */
static struct kn_words read_cpu_lists(const struct kn_flag_use *use, const char *text)
{
    struct kn_words entries = kn_words_split(text, ",");
    struct kn_words lists = {0};
    bool are_valid = entries.count > 0;
    for (size_t i = 0; i < entries.count && are_valid; i++) {
        char *times = entries.items[i];
        const char *list = strsep(&times, "x");
        uint32_t count = 1;
        are_valid = kn_cpus_parse(&(struct kn_cpus){0}, list) &&
                    (!times || kn_number_parse(times, &count)) && count > 0;
        if (lists.count + count > KN_MOST_CPUS)
            kn_die("%s names CPUs for more than the limit of %d ranks", use->name, KN_MOST_CPUS);
        while (count--)
            kn_words_add(&lists, list);
    }
    if (!are_valid)
        kn_die("%s needs CPUs for each rank, such as user:0+2,1+3, not \"%s\"", use->name,
               use->value);
    return lists;
}

static void modify_binding(const struct kn_flag_use *use, const char *modifier)
{
    struct kn_bind_options *bind = &use->options->placement.bind;
    if (isdigit((unsigned char)*modifier) && bind->kind == KN_BIND_OBJECTS)
        bind->width = kn_flag_number(use, modifier, 1);
    else if (kn_flag_word_is(modifier, "report"))
        use->options->binding.report = true;
    else if (kn_flag_word_is(modifier, "ordered"))
        bind->order = KN_CPUS_AS_LISTED;
    else if (kn_flag_word_is(modifier, "overload overload-allowed"))
        bind->overload = KN_OVERLOAD_ALLOWED;
    else if (kn_flag_word_is(modifier, "no-overload"))
        bind->overload = KN_OVERLOAD_REFUSED;
    else if (kn_flag_word_is(modifier, "if-supported"))
        bind->is_optional = true;
    else
        kn_flag_refuse_word(use, modifier);
}

void kn_flag_bind_to(const struct kn_flag_use *use)
{
    struct kn_placement_options *placement = &use->options->placement;
    struct kn_bind_options *bind = &placement->bind;
    char *rest = kn_pool_copy(use->value);
    const char *what = strsep(&rest, ":");
    if (kn_flag_word_is(what, "user"))
        *bind = (struct kn_bind_options){.kind = KN_BIND_CPU_LISTS,
                                         .lists = read_cpu_lists(use, strsep(&rest, ""))};
    else if (kn_flag_word_is(what, "none"))
        *bind = (struct kn_bind_options){.kind = KN_BIND_NONE};
    else if (kn_flag_word_is(what, "cpu-list cpulist"))
        *bind = (struct kn_bind_options){.kind = KN_BIND_OBJECTS};
    else if (kn_flag_word_is(what, "rr"))
        *bind = (struct kn_bind_options){
            .kind = KN_BIND_OBJECTS, .level = KN_LEVEL_THREAD, .order = KN_CPUS_BY_NUMBER};
    else if (*what || !rest)
        *bind = (struct kn_bind_options){.kind = KN_BIND_OBJECTS,
                                         .level = level_named(use, what),
                                         .implies_mapping =
                                             kn_flag_word_is(use->name, "*--bind[-_]to")};
    struct kn_words modifiers = kn_words_split(rest, ":,");
    for (size_t i = 0; i < modifiers.count; i++)
        modify_binding(use, modifiers.items[i]);
    if (!*what)
        return;
    bind->is_default = use->source == KN_FROM_DEFAULTS;
    placement->overrides_pinning |= !bind->is_default;
    if (placement->cores_per_rank_is_default && !bind->is_default &&
        (bind->width || bind->level > KN_LEVEL_CORE))
        placement->cores_per_rank = placement->map.cores_per_rank = 0;
}

void kn_flag_bind_memory(const struct kn_flag_use *use)
{
    struct kn_binding *binding = &use->options->binding;
    char *nodes = kn_pool_copy(use->value);
    const char *how = strsep(&nodes, ":");
    binding->memory_mode = kn_flag_word_is(how, "bind")         ? MPOL_BIND
                           : kn_flag_word_is(how, "interleave") ? MPOL_INTERLEAVE
                                                                : MPOL_DEFAULT;
    binding->memory_nodes = nodes;
    if (binding->memory_mode ? !kn_cpus_parse(&(struct kn_cpus){0}, nodes)
                             : !kn_flag_word_is(use->value, "none firsttouch"))
        kn_die("%s takes firsttouch, bind:NODES or interleave:NODES, not \"%s\"", use->name,
               use->value);
}
