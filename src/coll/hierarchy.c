#include "coll/hierarchy.h"

#include "base/memory.h"
#include "coll/forest_plan.h"
#include "coll/state.h"
#include "wireup/wireup.h"

int kn_node_of_rank(const struct kn_comm_base *comm, int rank)
{
    return kn_job_node_of(kn_procs_at(&comm->peers, rank));
}

/* Takes over `ranks`, which may be longer than `size`. */
static struct kn_subgroup listed_subgroup(struct kn_comm_base *comm, int *ranks, int size, int me)
{
    return (struct kn_subgroup){
        .comm = comm,
        .ranks = {.size = size, .table = kn_reallocate(ranks, (size_t)size, sizeof *ranks)},
        .me = me};
}

static void find_node(struct kn_comm_base *comm, struct kn_hierarchy *hierarchy)
{
    int *ranks = kn_allocate((size_t)kn_job.local_size, sizeof *ranks);
    int size = 0, me = 0;
    for (int rank = 0; rank < comm->peers.size; rank++) {
        if (rank == comm->rank)
            me = size;
        if (kn_node_of_rank(comm, rank) == kn_job.node)
            ranks[size++] = rank;
    }
    hierarchy->node = listed_subgroup(comm, ranks, size, me);
}

static void find_leaders(struct kn_comm_base *comm, struct kn_hierarchy *hierarchy)
{
    const int size = comm->peers.size;
    int *lowest = kn_allocate((size_t)kn_job.nodes, sizeof *lowest);
    int *counts = kn_allocate((size_t)kn_job.nodes, sizeof *counts);
    int previous = -1;
    bool in_order = true;
    for (int rank = 0; rank < size; rank++) {
        int node = kn_node_of_rank(comm, rank);
        if (!counts[node]++)
            lowest[node] = rank;
        in_order &= node >= previous;
        previous = node;
    }

    int nodes = 0, me = 0;
    hierarchy->fewest_ranks = size;
    for (int node = 0; node < kn_job.nodes; node++) {
        if (node == kn_job.node)
            me = nodes;
        if (!counts[node])
            continue;
        lowest[nodes++] = lowest[node];
        hierarchy->fewest_ranks = KN_MIN(hierarchy->fewest_ranks, counts[node]);
        hierarchy->most_ranks = KN_MAX(hierarchy->most_ranks, counts[node]);
    }
    free(counts);
    hierarchy->nodes = nodes;
    hierarchy->has_two_levels = nodes > 1 && nodes < size;
    if (!hierarchy->has_two_levels) {
        free(lowest);
        return;
    }
    hierarchy->leaders = listed_subgroup(comm, lowest, nodes, me);
    hierarchy->in_order = in_order;
}

void kn_hierarchy_find(struct kn_comm *comm, struct kn_hierarchy *hierarchy)
{
    *hierarchy = (struct kn_hierarchy){.nodes = 1, .node = kn_subgroup_of(comm)};
    /* No job knows how another is placed, so all agree on a node for each rank. */
    if (comm->group->spans_jobs)
        hierarchy->nodes = comm->base.peers.size;
    else if (kn_job.nodes > 1)
        find_leaders(&comm->base, hierarchy);

    if (hierarchy->has_two_levels)
        find_node(&comm->base, hierarchy);
    else if (hierarchy->nodes > 1)
        hierarchy->node = kn_subgroup_strided(comm, 1, comm->base.rank, 1);
    else
        hierarchy->node.hierarchy = hierarchy;
}

void kn_hierarchy_free(struct kn_hierarchy *hierarchy)
{
    free(hierarchy->node.ranks.table);
    free(hierarchy->leaders.ranks.table);
    if (hierarchy->node_ranks)
        free(hierarchy->node_ranks->ranks);
    free(hierarchy->node_ranks);
    kn_forest_plan_free(hierarchy->forest_plan);
}

int *kn_hierarchy_places_of_nodes(const struct kn_hierarchy *hierarchy)
{
    const struct kn_subgroup *leaders = &hierarchy->leaders;
    int *places = kn_allocate((size_t)kn_job.nodes, sizeof *places);
    for (int place = 0; place < hierarchy->nodes; place++)
        places[kn_node_of_rank(leaders->comm, kn_subgroup_rank(leaders, place))] = place;
    return places;
}

const struct kn_node_ranks *kn_node_ranks_of(struct kn_comm *comm)
{
    struct kn_hierarchy *hierarchy = &kn_coll_state(comm)->hierarchy;
    if (hierarchy->node_ranks)
        return hierarchy->node_ranks;
    const int size = comm->base.peers.size, nodes = hierarchy->nodes;
    int *places = kn_hierarchy_places_of_nodes(hierarchy);
    struct kn_node_ranks *table = kn_allocate(1, sizeof *table + ((size_t)nodes + 1) * sizeof(int));
    table->ranks = kn_allocate((size_t)size, sizeof *table->ranks);
    for (int rank = 0; rank < size; rank++)
        table->starts[places[kn_node_of_rank(&comm->base, rank)]]++;
    for (int node = 0; node < nodes; node++)
        table->starts[node + 1] += table->starts[node];
    for (int rank = size - 1; rank >= 0; rank--)
        table->ranks[--table->starts[places[kn_node_of_rank(&comm->base, rank)]]] = rank;
    free(places);
    return hierarchy->node_ranks = table;
}

static int itself(const struct kn_comm_base *comm, int rank)
{
    return rank;
}

/* The member that has the same key as `rank`, in a subgroup whose keys rise. */
static int search(const struct kn_subgroup *group, int (*key)(const struct kn_comm_base *, int),
                  int rank)
{
    int wanted = key(group->comm, rank), low = 0, high = group->ranks.size - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (key(group->comm, kn_subgroup_rank(group, middle)) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int kn_hierarchy_node_of(const struct kn_hierarchy *hierarchy, int rank)
{
    return search(&hierarchy->leaders, kn_node_of_rank, rank);
}

int kn_hierarchy_place_of(const struct kn_hierarchy *hierarchy, int rank)
{
    return search(&hierarchy->node, itself, rank);
}
