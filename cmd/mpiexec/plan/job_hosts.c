#include "plan/job_hosts.h"

#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "common/table.h"
#include "plan/compound_flags.h"
#include "plan/host_file.h"
#include "plan/host_range.h"
#include "plan/policy.h"

/* Those of the list if there is one, and otherwise of the file, if any. */
static struct kn_hosts read_hosts(const char *list, const char *source, const char *file,
                                  struct kn_hosts allocation)
{
    struct kn_hosts hosts = {0};
    if (!list)
        return file ? kn_host_file_read(file, allocation) : hosts;
    kn_hosts_add_list(&hosts, list, allocation, source);
    if (!hosts.count)
        kn_die("%s names no host with a slot", source);
    return hosts;
}

static struct kn_hosts named_hosts(const struct kn_program_options *program,
                                   struct kn_hosts allocation)
{
    const char *list = program->host_lists.count ? kn_words_join(program->host_lists, ",") : NULL;
    return read_hosts(list, "-host", program->host_file, allocation);
}

struct ordered_host {
    int64_t key;
    struct kn_host host;
};

static int compare(const void *one, const void *other)
{
    int64_t a = ((const struct ordered_host *)one)->key;
    int64_t b = ((const struct ordered_host *)other)->key;
    return a < b ? -1 : a > b;
}

/* Hosts with as many slots keep their order. */
static void sort_by_slots(struct kn_hosts hosts, int direction)
{
    struct ordered_host *ordered = kn_pool_alloc(hosts.count, sizeof *ordered);
    for (size_t i = 0; i < hosts.count; i++) {
        int64_t slots = KN_MAX(hosts.items[i].slots, 1);
        ordered[i] =
            (struct ordered_host){direction * slots * KN_MOST_HOSTS + (int64_t)i, hosts.items[i]};
    }
    qsort(ordered, hosts.count, sizeof *ordered, compare);
    for (size_t i = 0; i < hosts.count; i++)
        hosts.items[i] = ordered[i].host;
}

/* Applies the flags that change any list. */
static struct kn_hosts adjust(const struct kn_options *options, struct kn_hosts hosts)
{
    const struct kn_placement_options *placement = &options->placement;
    uint32_t default_slots = kn_policy_count(options, placement->default_slots);
    struct kn_hosts kept = {0};
    struct kn_table names = {0};
    uint32_t name_count = 0;
    for (struct kn_host *host = hosts.items; host < hosts.items + hosts.count; host++) {
        if (placement->avoids_this_host && kn_host_is_here(host->login.host))
            continue;
        if (placement->most_hosts && !kn_table_get(&names, kn_word_lower(host->login.host))) {
            if (name_count == placement->most_hosts)
                continue;
            kn_table_put(&names, kn_word_lower(host->login.host), host);
            name_count++;
        }
        KN_APPEND(kept.items, kept.count) = *host;
        if (!host->slots)
            kept.items[kept.count - 1].slots = default_slots;
    }
    if (hosts.count && !kept.count)
        kn_die("-nolocal leaves no host to run on");
    if (placement->host_order && kept.count)
        sort_by_slots(kept, placement->host_order);
    return kept;
}

struct kn_hosts kn_hosts_of_program(const struct kn_options *options,
                                    const struct kn_program_options *program,
                                    struct kn_hosts allocation)
{
    if (options->placement.rank_file)
        return (struct kn_hosts){0};
    return adjust(options, named_hosts(program, allocation));
}

/* Counting cores needs the topology, so that is done only if the answer is used. */
struct kn_hosts kn_hosts_here(const struct kn_options *options)
{
    struct kn_host *host = kn_pool_alloc(1, sizeof *host);
    host->login.host = kn_host_own_name();
    bool needs_count = options->policy.no_oversubscription;
    for (size_t i = 0; i < options->program_count; i++)
        needs_count |= !options->programs[i].rank_count;
    if (needs_count && !options->placement.default_slots.count)
        host->slots = kn_policy_own_slots(options);
    return (struct kn_hosts){.items = host, .count = 1};
}

/* Reads "FIRST,HOSTS,RANKS)" or "FIRST" from the start of `*rest`. */
static bool read_block(char **rest, uint32_t numbers[3])
{
    bool is_block = **rest == '(';
    *rest += is_block;
    struct kn_words words = kn_words_split(strsep(rest, is_block ? ")" : ","), ", ");
    if (words.count != (is_block ? 3 : 1) || (is_block && !*rest))
        return false;
    numbers[1] = numbers[2] = 1;
    for (size_t i = 0; i < words.count; i++)
        if (!kn_number_parse(words.items[i], &numbers[i]) || (i > 0 && !numbers[i]))
            return false;
    return true;
}

/* Hydra's list of hosts' numbers, and of blocks such as (first host, hosts, ranks on each). */
static struct kn_hosts follow_rank_map(const char *map, struct kn_hosts hosts)
{
    char *rest = kn_pool_copy(map);
    if (kn_word_matches(rest, "(vector,*)")) {
        rest[strlen(rest) - 1] = '\0';
        rest += strlen("(vector,");
    }
    struct kn_hosts mapped = {0};
    do {
        uint32_t numbers[3];
        if (!read_block(&rest, numbers))
            kn_die("-rankmap needs a list such as 1,0,0,1 or (0,2,4), not \"%.60s\"", map);
        if ((size_t)numbers[0] + numbers[1] > hosts.count)
            kn_die("-rankmap names host %u, and the hosts are 0 to %zu",
                   numbers[0] + numbers[1] - 1, hosts.count - 1);
        if (mapped.count + numbers[1] > KN_MOST_HOSTS)
            kn_die("-rankmap names more hosts than the limit of %d", KN_MOST_HOSTS);
        for (uint32_t i = 0; i < numbers[1]; i++) {
            KN_APPEND(mapped.items, mapped.count) = hosts.items[numbers[0] + i];
            mapped.items[mapped.count - 1].slots = numbers[2];
        }
    } while (rest && *(rest += strspn(rest, ", ")));
    return mapped;
}

static void follow_intel_per_host(struct kn_options *options)
{
    const struct kn_placement_options *placement = &options->placement;
    struct kn_flag_use use = {.name = "I_MPI_PERHOST", .value = placement->intel_per_host};
    if (use.value && !placement->overrides_per_host && !placement->rank_map)
        options->policy.per_host = kn_policy_count(options, kn_flag_slots(&use));
}

struct kn_hosts kn_hosts_of_job(struct kn_options *options, struct kn_hosts allocation)
{
    const struct kn_placement_options *placement = &options->placement;
    if (placement->rank_file)
        return kn_rank_file_read(placement->rank_file, allocation, &options->binding.lists);
    struct kn_hosts hosts = placement->map.file ? kn_host_file_read(placement->map.file, allocation)
                                                : named_hosts(options->programs, allocation);
    if (!hosts.count)
        hosts = read_hosts(placement->intel_hosts, "I_MPI_HYDRA_HOSTS_GROUP",
                           placement->intel_host_file, allocation);
    /* As in Intel's launcher, an allocation's counts hold against I_MPI_PERHOST by default. */
    if (hosts.count || !allocation.count || placement->per_host_in_allocation)
        follow_intel_per_host(options);
    if (!hosts.count)
        hosts = allocation;
    if (!hosts.count)
        hosts = read_hosts(placement->default_hosts, "orte_default_dash_host",
                           placement->default_host_file, allocation);
    hosts = adjust(options, hosts.count ? hosts : kn_hosts_here(options));
    return placement->rank_map ? follow_rank_map(placement->rank_map, hosts) : hosts;
}
