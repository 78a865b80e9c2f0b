/* Which ranks of an intracommunicator share a node. Every rank works out the same answer. */
#pragma once

#include "coll/subgroup.h"

struct kn_hierarchy {
    int nodes;
    /* Whether there are several nodes, and one of them has several ranks. */
    bool has_two_levels;
    /* If `has_two_levels`: whether the ranks go through the nodes in order, one run on each. */
    bool in_order;
    /* The ranks of this node; and if `has_two_levels`, the lowest rank of each node, by node
     * number. */
    struct kn_subgroup node, leaders;
    /* If `has_two_levels`: the fewest and the most ranks that a node has. */
    int fewest_ranks, most_ranks;
    /* These are worked out when first needed. */
    struct kn_node_ranks *node_ranks;
    struct kn_forest_plan *forest_plan;
};

/* The ranks of each node, in the order of the leaders. */
struct kn_node_ranks {
    int *ranks;
    /* Where each node's begin, and then the size. */
    int starts[];
};

void kn_hierarchy_find(struct kn_comm *comm, struct kn_hierarchy *hierarchy);
void kn_hierarchy_free(struct kn_hierarchy *hierarchy);

/* If `has_two_levels`: the place among the leaders of that rank's node. */
int kn_hierarchy_node_of(const struct kn_hierarchy *hierarchy, int rank);
/* The place in the node's subgroup of a rank of this node. */
int kn_hierarchy_place_of(const struct kn_hierarchy *hierarchy, int rank);

/* If `has_two_levels`. */
const struct kn_node_ranks *kn_node_ranks_of(struct kn_comm *comm);

/* For each node of the job, its place among the leaders. The caller frees it. */
int *kn_hierarchy_places_of_nodes(const struct kn_hierarchy *hierarchy);

/* In the job. */
int kn_node_of_rank(const struct kn_comm_base *comm, int rank);
