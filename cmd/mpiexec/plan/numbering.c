#include "plan/numbering.h"

#include <stdlib.h>

#include "bind/map.h"
#include "bind/selection.h"
#include "common/die.h"
#include "common/pool.h"

struct process {
    size_t round;
    const struct kn_login *host;
};

static int compare(const void *one, const void *other)
{
    const struct process *a = one;
    const struct process *b = other;
    if (a->round != b->round)
        return a->round < b->round ? -1 : 1;
    return a->host < b->host ? -1 : a->host > b->host;
}

/* The processes of a host like this one, in the order of their ranks. */
static const struct kn_place *rank_on_host(const struct kn_binding *binding, size_t count)
{
    const char *why = NULL;
    struct kn_cpu_group machine = kn_selection_cpus(&binding->selection, &why);
    if (!machine.count)
        kn_die("cannot rank as asked: %s", why);
    struct kn_place *places = kn_map(binding, machine, count);
    kn_rank(binding->ranking, machine, places, count);
    return places;
}

/* In each round, every object of every host gets a rank if it has a process without one. */
static void count_rounds(const struct kn_options *options, struct process *processes, size_t count)
{
    const struct kn_binding *binding = &options->binding;
    bool is_by_host = binding->ranking.level == KN_LEVEL_MACHINE ||
                      options->placement.rank.ranking.level == KN_LEVEL_MACHINE;
    const struct kn_place *places = NULL;
    for (size_t first = 0, size = 0, last_size = 0; first < count;
         first += size, last_size = size) {
        for (size = 0;
             first + size < count && processes[first + size].host == processes[first].host;)
            size++;
        if (!is_by_host && size != last_size)
            places = rank_on_host(binding, size);
        for (size_t i = 0; i < size; i++)
            processes[first + i].round = places ? places[i].round : i;
    }
}

void kn_number_ranks(const struct kn_options *options, const struct kn_login **places, size_t count)
{
    const struct kn_placement_options *placement = &options->placement;
    if (!placement->rank.is_given && !(placement->map.spans_hosts && placement->map.level))
        return;
    struct process *processes = kn_pool_alloc(count, sizeof *processes);
    for (size_t i = 0; i < count; i++)
        processes[i].host = places[i];
    qsort(processes, count, sizeof *processes, compare);
    if (placement->rank.spans_hosts) {
        count_rounds(options, processes, count);
        qsort(processes, count, sizeof *processes, compare);
    }
    for (size_t i = 0; i < count; i++)
        places[i] = processes[i].host;
}
