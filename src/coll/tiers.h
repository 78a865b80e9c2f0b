/* Which ranks of an intracommunicator share a node. Every rank works out the same answer. */
#pragma once

#include "coll/team.h"

struct kn_tiers {
    int nodes;
    /* Whether there are several nodes, and one of them has several ranks. */
    bool tiered;
    /* If `tiered`: whether the ranks go through the nodes in order, one run on each. */
    bool in_order;
    /* The ranks of this node; and if `tiered`, the lowest rank of each node, by node number. */
    struct kn_team node, leaders;
    /* The largest power of two such that every aligned run of that many ranks lies on one node.
     * Such runs, the cells, are subtrees of the reduction order. It is 1 unless `tiered`. */
    int cell;
};

void kn_tiers_find(struct kn_comm *comm, struct kn_tiers *tiers);
void kn_tiers_free(struct kn_tiers *tiers);

/* If `tiered`: the place among the leaders of that rank's node. */
int kn_tiers_node_of(const struct kn_tiers *tiers, int rank);
/* The place in the node's team of a rank of this node. */
int kn_tiers_place_of(const struct kn_tiers *tiers, int rank);

KN_INLINE struct kn_team kn_team_cell_leaders(struct kn_comm *comm, int cell)
{
    return kn_team_strided(comm, comm->base.peers.size / cell, 0, cell);
}
