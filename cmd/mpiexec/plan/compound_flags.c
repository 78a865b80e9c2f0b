#include "plan/compound_flags.h"

#include <ctype.h>
#include <string.h>

#include "base/compiler.h"
#include "base/suggest.h"
#include "bind/cpus.h"
#include "common/die.h"
#include "common/pool.h"

static const struct {
    const char *name;
    enum kn_level level;
} levels[] = {
    {"hwthread", KN_LEVEL_THREAD}, {"thread", KN_LEVEL_THREAD},   {"core", KN_LEVEL_CORE},
    {"l1cache", KN_LEVEL_L1},      {"l2cache", KN_LEVEL_L2},      {"l3cache", KN_LEVEL_L3},
    {"numa", KN_LEVEL_NUMA},       {"package", KN_LEVEL_PACKAGE}, {"socket", KN_LEVEL_PACKAGE},
    {"node", KN_LEVEL_MACHINE},    {"board", KN_LEVEL_MACHINE},   {"machine", KN_LEVEL_MACHINE},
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
    if (suggestion.best)
        kn_die("%s does not know \"%s\"; did you mean %s?", use->name, name, suggestion.best);
    kn_die("%s does not know \"%s\"; the objects are hwthread, core, l1cache to l3cache, numa, "
           "package and node",
           use->name, name);
}

static void bind_cores(const struct kn_flag_use *use, const char *count)
{
    struct kn_binding *binding = &use->options->binding;
    binding->width = kn_flag_number(use, count, 1);
    if (binding->kind == KN_BIND_SHARE) {
        binding->kind = KN_BIND_OBJECTS;
        binding->level = KN_LEVEL_CORE;
    }
}

static void limit_cores(const struct kn_flag_use *use, const char *list)
{
    if (!kn_cpus_parse(&(struct kn_cpus){0}, list))
        kn_die("%s needs a list of cores such as 0-3,8, not \"%s\"", use->name, list);
    use->options->binding.cpu_set = list;
}

static void place_per_object(const struct kn_flag_use *use, const char *count, enum kn_level level)
{
    struct kn_options *options = use->options;
    options->policy.per_host = kn_flag_number(use, count, 1);
    if (level == KN_LEVEL_MACHINE)
        return;
    options->per_object_level = options->binding.spread = level;
    options->binding.run = options->policy.per_host;
}

static void modify_mapping(const struct kn_flag_use *use, const char *modifier)
{
    struct kn_options *options = use->options;
    const char *value = modifier + strcspn(modifier, "=") + 1;
    if (kn_flag_word_is(modifier, "pe=*"))
        bind_cores(use, value);
    else if (kn_flag_word_is(modifier, "pe-list=*"))
        limit_cores(use, value);
    else if (kn_flag_word_is(modifier, "file=*"))
        options->rank_file = value;
    else if (kn_flag_word_is(modifier, "oversubscribe nooversubscribe"))
        options->policy.no_oversubscription = kn_flag_word_is(modifier, "no*");
    else if (kn_flag_word_is(modifier, "hwtcpus corecpus"))
        options->binding.threads_as_cores = kn_flag_word_is(modifier, "hwt*");
    else if (kn_flag_word_is(modifier, "nolocal"))
        options->avoid_this_host = true;
    else if (isdigit((unsigned char)*modifier))
        options->binding.stride = kn_flag_number(use, modifier, 1);
    else if (!kn_flag_word_is(modifier, "span inherit noinherit ordered"))
        kn_flag_refuse_word(use, modifier);
}

/* Modifiers are separated by colons or commas, but pe-list= has commas of its own. */
static void modify_mapping_by_all(const struct kn_flag_use *use, char *modifiers)
{
    while (modifiers) {
        const char *modifier =
            strsep(&modifiers, kn_flag_word_is(modifiers, "pe-list=* file=*") ? ":" : ":,");
        if (*modifier)
            modify_mapping(use, modifier);
    }
}

void kn_flag_map_by(const struct kn_flag_use *use)
{
    struct kn_options *options = use->options;
    char *rest = kn_pool_copy(use->value);
    const char *how = kn_flag_word_is(rest, "pe-list=*") ? "" : strsep(&rest, ":");
    if (kn_flag_word_is(how, "ppr")) {
        const char *count = strsep(&rest, ":");
        const char *object = strsep(&rest, ":,");
        if (!object)
            kn_die("%s needs ppr:COUNT:OBJECT, such as ppr:2:package", use->name);
        place_per_object(use, count, level_named(use, object));
    } else if (*how && !kn_flag_word_is(how, "slot seq rankfile none")) {
        enum kn_level level = level_named(use, how);
        options->policy.round_robin = level == KN_LEVEL_MACHINE;
        options->binding.spread =
            level > KN_LEVEL_CORE && level < KN_LEVEL_MACHINE ? level : KN_LEVEL_UNSET;
        options->binding.threads_as_cores |= level == KN_LEVEL_THREAD;
    }
    modify_mapping_by_all(use, rest);
}

void kn_flag_rank_by(const struct kn_flag_use *use)
{
    const char *how = kn_pool_text(use->value, strcspn(use->value, ":"));
    bool by_node =
        !kn_flag_word_is(how, "slot fill span") && level_named(use, how) == KN_LEVEL_MACHINE;
    use->options->policy.numbering = by_node ? KN_NUMBER_ROUND_ROBIN : KN_NUMBER_BY_HOST;
}

static void bind_to_lists(const struct kn_flag_use *use, const char *lists)
{
    struct kn_binding *binding = &use->options->binding;
    binding->kind = KN_BIND_CPU_LISTS;
    binding->lists = kn_words_split(lists, ",");
    bool are_valid = binding->lists.count > 0;
    for (size_t i = 0; i < binding->lists.count; i++)
        are_valid &= kn_cpus_parse(&(struct kn_cpus){0}, binding->lists.items[i]);
    if (!are_valid)
        kn_die("%s needs CPUs for each rank, such as user:0+2,1+3, not \"%s\"", use->name,
               use->value);
}

void kn_flag_bind_to(const struct kn_flag_use *use)
{
    struct kn_binding *binding = &use->options->binding;
    /* --bind-to-core has its value in its name. */
    char *rest = kn_pool_copy(use->value ? use->value : use->own_name + strlen("bind-to-"));
    const char *what = strsep(&rest, ":");
    if (kn_flag_word_is(what, "user")) {
        bind_to_lists(use, rest);
        return;
    }
    binding->kind = kn_flag_word_is(what, "none") ? KN_BIND_NONE : KN_BIND_OBJECTS;
    if (kn_flag_word_is(what, "rr cpu-list"))
        binding->level = kn_flag_word_is(what, "rr") ? KN_LEVEL_THREAD : KN_LEVEL_CORE;
    else if (binding->kind == KN_BIND_OBJECTS)
        binding->level = level_named(use, what);
    struct kn_words modifiers = kn_words_split(rest, ":,");
    for (size_t i = 0; i < modifiers.count; i++) {
        if (isdigit((unsigned char)*modifiers.items[i]))
            binding->width = kn_flag_number(use, modifiers.items[i], 1);
        else if (kn_flag_word_is(modifiers.items[i], "report"))
            binding->report = true;
        else if (!kn_flag_word_is(modifiers.items[i],
                                  "overload overload-allowed no-overload if-supported ordered"))
            kn_flag_refuse_word(use, modifiers.items[i]);
    }
}

void kn_flag_by_package(const struct kn_flag_use *use)
{
    use->options->binding.spread = KN_LEVEL_PACKAGE;
}

void kn_flag_per_package(const struct kn_flag_use *use)
{
    place_per_object(use, use->value, KN_LEVEL_PACKAGE);
}

void kn_flag_per_object(const struct kn_flag_use *use)
{
    struct kn_flag_use mapping = *use;
    mapping.value = kn_pool_format("ppr:%s", use->value);
    kn_flag_map_by(&mapping);
}

void kn_flag_cores_per_rank(const struct kn_flag_use *use)
{
    bind_cores(use, use->value);
}

void kn_flag_cpu_set(const struct kn_flag_use *use)
{
    limit_cores(use, use->value);
}
