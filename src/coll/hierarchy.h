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
    /* The largest power of two such that every aligned run of that many ranks lies on one node.
     * Such runs, the aligned groups, are subtrees of the reduction order. It is 1 unless
     * `has_two_levels`. */
    int aligned_size;
};

void kn_hierarchy_find(struct kn_comm *comm, struct kn_hierarchy *hierarchy);
void kn_hierarchy_free(struct kn_hierarchy *hierarchy);

/* If `has_two_levels`: the place among the leaders of that rank's node. */
int kn_hierarchy_node_of(const struct kn_hierarchy *hierarchy, int rank);
/* The place in the node's subgroup of a rank of this node. */
int kn_hierarchy_place_of(const struct kn_hierarchy *hierarchy, int rank);

/* The lowest rank of each aligned group of that size. */
KN_INLINE struct kn_subgroup kn_subgroup_aligned_leaders(struct kn_comm *comm, int size)
{
    return kn_subgroup_strided(comm, comm->base.peers.size / size, 0, size);
}
