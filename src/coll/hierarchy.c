#include "coll/hierarchy.h"

#include "base/memory.h"
#include "wireup/wireup.h"

static int node_of(const struct kn_comm_base *comm, int rank)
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
        if (node_of(comm, rank) == kn_job.node)
            ranks[size++] = rank;
    }
    hierarchy->node = listed_subgroup(comm, ranks, size, me);
}

static void find_leaders(struct kn_comm_base *comm, struct kn_hierarchy *hierarchy)
{
    const int size = comm->peers.size;
    int *lowest = kn_allocate((size_t)kn_job.nodes, sizeof *lowest);
    int borders = size, previous = -1;
    bool in_order = true;
    for (int rank = 0; rank < size; rank++) {
        int node = node_of(comm, rank);
        if (node != previous)
            borders |= rank;
        if (!lowest[node])
            lowest[node] = rank + 1;
        in_order &= node >= previous;
        previous = node;
    }

    int nodes = 0, me = 0;
    for (int node = 0; node < kn_job.nodes; node++) {
        if (node == kn_job.node)
            me = nodes;
        if (lowest[node])
            lowest[nodes++] = lowest[node] - 1;
    }
    hierarchy->nodes = nodes;
    hierarchy->has_two_levels = nodes > 1 && nodes < size;
    if (!hierarchy->has_two_levels) {
        free(lowest);
        return;
    }
    hierarchy->leaders = listed_subgroup(comm, lowest, nodes, me);
    hierarchy->in_order = in_order;
    hierarchy->aligned_size = borders & -borders;
}

void kn_hierarchy_find(struct kn_comm *comm, struct kn_hierarchy *hierarchy)
{
    *hierarchy = (struct kn_hierarchy){.nodes = 1, .node = kn_subgroup_of(comm), .aligned_size = 1};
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
    return search(&hierarchy->leaders, node_of, rank);
}

int kn_hierarchy_place_of(const struct kn_hierarchy *hierarchy, int rank)
{
    return search(&hierarchy->node, itself, rank);
}
