#include "plan/pinning.h"

#include <ctype.h>
#include <string.h>

#include "base/compiler.h"
#include "base/settings.h"
#include "bind/cpus.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "plan/flags.h"

/* The last assignment to a name that matches. Its value is NULL if there is none. */
static struct kn_flag_use find(struct kn_words assignments, const char *names)
{
    for (size_t i = assignments.count; i > 0; i--) {
        char *value = kn_pool_copy(assignments.items[i - 1]);
        const char *name = strsep(&value, "=");
        if (kn_word_matches(name, names))
            return (struct kn_flag_use){.name = name, .value = value};
    }
    return (struct kn_flag_use){0};
}

static bool is(struct kn_flag_use variable, const char *words)
{
    return variable.value && kn_flag_word_is(variable.value, words);
}

static void check(struct kn_flag_use variable, const char *words)
{
    if (variable.value && !is(variable, words))
        kn_die("%s takes one of %s, not \"%s\"", variable.name,
               kn_words_join(kn_words_split(words, " "), ", "), variable.value);
}

/* The first number of the ranks' OMP_NUM_THREADS, or 0. */
static uint32_t openmp_threads(const struct kn_options *options)
{
    const char *value = NULL;
    for (size_t i = 0; i < options->program_count; i++) {
        const char *own =
            find(options->programs[i].environment.assignments, "OMP_NUM_THREADS").value;
        own = own ? own : find(options->environment.assignments, "OMP_NUM_THREADS").value;
        own = own ? own : kn_env("OMP_NUM_THREADS");
        own = own ? own : "";
        if (value && strcmp(value, own) != 0)
            kn_die(
                "binding by OMP_NUM_THREADS is not supported for programs with different values");
        value = own;
    }
    uint32_t threads = 0;
    return value && kn_number_parse(kn_pool_text(value, strcspn(value, ",")), &threads) ? threads
                                                                                        : 0;
}

static void bind_to(struct kn_binding *binding, enum kn_level level, uint32_t width)
{
    binding->kind = KN_BIND_OBJECTS;
    binding->level = level;
    binding->width = width;
}

static void bind_to_lists(struct kn_binding *binding, struct kn_flag_use variable,
                          struct kn_words lists, bool repeats)
{
    binding->variable = variable.name;
    binding->kind = KN_BIND_CPU_LISTS;
    binding->lists = lists;
    binding->repeats_lists = repeats;
}

/* Intel's orders but for compact and range give each package or NUMA node as many ranks. */
static void order_domains(struct kn_binding *binding, const char *order)
{
    if (kn_flag_word_is(order, "range") && binding->level == KN_LEVEL_THREAD)
        binding->selection.order = KN_CPUS_BY_NUMBER;
    bool scatters = kn_flag_word_is(order, "scatter");
    /* Equal shares are bunched as they are. */
    if (kn_flag_word_is(order, "compact range") || (binding->kind == KN_BIND_SHARE && !scatters))
        return;
    binding->mapping =
        (struct kn_mapping){.level = KN_LEVEL_PACKAGE, .must_fit = true, .prefers_numa = !scatters};
    if (!scatters)
        binding->ranking = (struct kn_ranking){KN_RANK_BY_FILLING, KN_LEVEL_THREAD};
    binding->starts_on_core = binding->level == KN_LEVEL_THREAD && !kn_flag_word_is(order, "bunch");
}

/* "[f0,3]" has a hexadecimal mask of CPUs for each rank. */
static struct kn_words read_masks(struct kn_flag_use domain)
{
    struct kn_words masks = kn_words_split(domain.value, "[], ");
    bool are_valid = masks.count > 0;
    for (size_t i = 0; i < masks.count; i++) {
        const char *digits = masks.items[i] + (kn_flag_word_is(masks.items[i], "0x*") ? 2 : 0);
        size_t length = strlen(digits);
        are_valid &=
            strspn(digits, "0123456789abcdefABCDEF") == length && length * 4 <= KN_MOST_CPUS;
        struct kn_cpus cpus = {0};
        for (unsigned cpu = 0; are_valid && cpu < length * 4; cpu++) {
            int digit = tolower((unsigned char)digits[length - 1 - cpu / 4]);
            if ((isdigit(digit) ? digit - '0' : digit - 'a' + 10) >> cpu % 4 & 1)
                kn_cpus_add(&cpus, cpu);
        }
        are_valid &= kn_cpus_count(&cpus) > 0;
        masks.items[i] = kn_pool_copy(kn_cpus_format(&cpus));
    }
    if (!are_valid)
        kn_die("%s needs masks of CPUs such as [f0,f], not \"%.60s\"", domain.name, domain.value);
    return masks;
}

static void choose_domain(const struct kn_options *options, struct kn_binding *binding,
                          struct kn_flag_use domain, const char *order)
{
    static const struct {
        const char *names;
        enum kn_level level;
    } shapes[] = {
        {"core", KN_LEVEL_CORE},       {"cache1", KN_LEVEL_L1}, {"cache2", KN_LEVEL_L2},
        {"cache3 cache", KN_LEVEL_L3}, {"numa", KN_LEVEL_NUMA}, {"socket sock", KN_LEVEL_PACKAGE},
        {"node", KN_LEVEL_MACHINE},
    };
    char *rest = kn_pool_copy(domain.value);
    const char *size = strsep(&rest, ":");
    struct kn_flag_use layout = {.name = "the layout in I_MPI_PIN_DOMAIN", .value = rest};
    check(layout, "compact platform scatter");
    for (size_t i = 0; i < KN_LENGTH(shapes); i++)
        if (kn_flag_word_is(size, shapes[i].names))
            bind_to(binding, shapes[i].level, 0);
    uint32_t threads = 0;
    if (kn_flag_word_is(size, "omp"))
        threads = openmp_threads(options);
    else if (!binding->level && !kn_flag_word_is(size, "auto") &&
             (!kn_number_parse(size, &threads) || !threads))
        kn_die(
            "%s takes auto, omp, a number of CPUs, core, cache1 to cache3, numa, socket, node or "
            "masks, not \"%s\"",
            domain.name, domain.value);
    if (threads)
        bind_to(binding, KN_LEVEL_THREAD, threads);
    order_domains(binding, order ? order : is(layout, "scatter") ? "scatter" : "bunch");
}

/* A CPU for each rank, but for those that are excluded. */
static struct kn_words read_processors(struct kn_flag_use list, const char *excluded_list)
{
    struct kn_cpus excluded = {0};
    kn_cpus_parse(&excluded, excluded_list);
    struct kn_cpu_sequence numbers = kn_cpus_sequence(list.value);
    struct kn_words lists = {0};
    for (size_t i = 0; i < numbers.count; i++)
        if (!kn_cpus_have(&excluded, numbers.items[i]))
            kn_words_add(&lists, kn_pool_format("%u", numbers.items[i]));
    if (!lists.count)
        kn_die("%s needs CPUs, such as 0-3,8, that are not excluded, not \"%.60s\"", list.name,
               list.value);
    return lists;
}

/* [all|allcores|allsocks][:map=ORDER] */
static void choose_processor_set(struct kn_binding *binding, struct kn_flag_use list)
{
    const char *order = "compact";
    enum kn_level one_per = KN_LEVEL_CORE;
    struct kn_words words = kn_words_split(list.value, ":,");
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (kn_flag_word_is(word, "map=bunch map=scatter map=spread"))
            order = word + strlen("map=");
        else if (kn_flag_word_is(word, "all"))
            one_per = binding->selection.one_per;
        else if (kn_flag_word_is(word, "allsocks allsockets"))
            one_per = KN_LEVEL_PACKAGE;
        else if (!kn_flag_word_is(word, "allcores"))
            kn_die("%s does not support \"%s\"; list the CPUs in the order of the ranks", list.name,
                   word);
    }
    binding->selection.one_per = one_per;
    binding->variable = binding->variable ? binding->variable : list.name;
    bind_to(binding, KN_LEVEL_THREAD, 0);
    order_domains(binding, order);
}

static bool choose_as_intel(const struct kn_options *options, struct kn_binding *binding)
{
    struct kn_words set = options->placement.pinning;
    struct kn_flag_use pin = find(set, "I_MPI_PIN");
    if (pin.value && !kn_flag_is_true(&pin)) {
        binding->kind = KN_BIND_NONE;
        return true;
    }
    if (!find(set, "I_MPI_PIN_*").value)
        return false;
    struct kn_flag_use order = find(set, "I_MPI_PIN_ORDER");
    struct kn_flag_use cell = find(set, "I_MPI_PIN_CELL");
    struct kn_flag_use excluded = find(set, "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST");
    check(order, "bunch compact spread scatter range");
    check(cell, "unit core");
    if (excluded.value && !kn_cpus_parse(&(struct kn_cpus){0}, excluded.value))
        kn_die("%s needs CPUs such as 0-3,8, not \"%.60s\"", excluded.name, excluded.value);
    binding->selection.excluded = excluded.value;
    binding->selection.one_per = is(cell, "core") ? KN_LEVEL_CORE : KN_LEVEL_UNSET;
    binding->variable = excluded.name ? excluded.name : cell.name;

    struct kn_flag_use domain = find(set, "I_MPI_PIN_DOMAIN");
    struct kn_flag_use list = find(set, "I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS");
    if (is(domain, "[[]*]"))
        bind_to_lists(binding, domain, read_masks(domain), true);
    else if (domain.value)
        choose_domain(options, binding, domain, order.value);
    else if (is(list, "[0-9]*"))
        bind_to_lists(binding, list, read_processors(list, excluded.value), true);
    else if (list.value)
        choose_processor_set(binding, list);
    else if (order.value)
        order_domains(binding, order.value);
    return true;
}

static struct kn_flag_use find_mvapich(const struct kn_options *options, const char *name)
{
    return find(options->placement.pinning, kn_pool_format("MV[2P]_%s", name));
}

static void choose_hybrid(const struct kn_options *options, struct kn_binding *binding)
{
    struct kn_flag_use policy = find_mvapich(options, "HYBRID_BINDING_POLICY");
    struct kn_flag_use threads = find_mvapich(options, "THREADS_PER_PROCESS");
    check(policy, "linear compact spread bunch scatter numa");
    if (is(policy, "spread"))
        return;
    bind_to(binding, KN_LEVEL_CORE, 0);
    if (!policy.value || is(policy, "linear"))
        binding->width =
            threads.value ? kn_flag_number(&threads, threads.value, 1) : openmp_threads(options);
    if (is(policy, "scatter numa"))
        binding->mapping.level = is(policy, "numa") ? KN_LEVEL_NUMA : KN_LEVEL_PACKAGE;
}

static bool choose_as_mvapich(const struct kn_options *options, struct kn_binding *binding)
{
    struct kn_flag_use affinity = find_mvapich(options, "ENABLE_AFFINITY");
    struct kn_flag_use mapping = find_mvapich(options, "CPU_MAPPING");
    struct kn_flag_use policy = find_mvapich(options, "CPU_BINDING_POLICY");
    struct kn_flag_use level = find_mvapich(options, "CPU_BINDING_LEVEL");
    if (affinity.value && !kn_flag_is_true(&affinity)) {
        binding->kind = KN_BIND_NONE;
        return true;
    }
    if (mapping.value) {
        bind_to_lists(binding, mapping, kn_words_split(mapping.value, ":"), false);
        for (size_t i = 0; i < binding->lists.count || i == 0; i++)
            if (!binding->lists.count ||
                !kn_cpus_parse(&(struct kn_cpus){0}, binding->lists.items[i]))
                kn_die("%s needs CPUs for each rank, such as 0,2-4:1:5, not \"%.60s\"",
                       mapping.name, mapping.value);
        return true;
    }
    check(policy, "bunch scatter hybrid");
    check(level, "core socket numanode");
    if (policy.value ? is(policy, "hybrid")
                     : find_mvapich(options, "HYBRID_BINDING_POLICY").value != NULL) {
        choose_hybrid(options, binding);
        return true;
    }
    if (!policy.value && !level.value)
        return false;
    enum kn_level larger = is(level, "numanode") ? KN_LEVEL_NUMA : KN_LEVEL_PACKAGE;
    bind_to(binding, is(level, "socket numanode") ? larger : KN_LEVEL_CORE, 0);
    binding->mapping.level = is(policy, "scatter") ? larger : KN_LEVEL_CORE;
    return true;
}

bool kn_pinning_choose(const struct kn_options *options, struct kn_binding *binding)
{
    if (!choose_as_intel(options, binding) && !choose_as_mvapich(options, binding))
        return false;
    binding->selection.threads_as_cores = options->placement.threads_as_cores;
    /* A site's module may set them for every job, also on hosts that lack hwloc. */
    binding->is_optional = true;
    if (!binding->ranking.level)
        binding->ranking.level = KN_LEVEL_MACHINE;
    return true;
}
