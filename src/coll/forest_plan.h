/* How nodes share a reduction without changing its order.
 *
 * A node's ranks are a forest of subtrees of the order (order.h), which it combines by itself. The
 * order is also cut into a power of two of equal subtrees, the blocks, and each of those has a node
 * as its owner. A node sends each of its trees that lies in another's block to that owner, which
 * completes the block. The owners then reduce as single ranks would.
 *
 * A long vector is divided into lanes, and another rank of each node acts for it in each. Nodes are
 * numbered by their places among the leaders. */
#pragma once

#include "coll/subgroup.h"

/* About as many cores as it takes to fill a network card. */
enum { KN_MOST_LANES = 8 };

/* Trees that one node sends another. `first` counts among the trees of the sender in `sends`, and
 * among all that arrive in `receives`. */
struct kn_tree_transfer {
    int node, first, count;
};

struct kn_forest_plan {
    /* These are the same in all ranks: the trees of all nodes; the most that a node has or gets;
     * the most nodes that send to one; and a power of two of lanes that every node has ranks for.
     */
    int all_trees, most_trees, most_senders, most_lanes;

    int block_count;
    /* By block, its owner; by node, the block that it owns, or else the first that it has a tree
     * in.
     */
    int *owners, *blocks_of_nodes;
    /* For lane 0, and for any other lane that this rank acts in: the ranks by node, and by block.
     */
    int *actors[2], *owners_actors[2];

    /* The ranks in each of this node's trees. */
    int tree_count, *tree_sizes;
    int send_count, receive_count, received_trees;
    struct kn_tree_transfer *sends, *receives;
    /* If it owns a block: that one's trees, in order. The received ones are numbered after its own.
     */
    int operand_count;
    struct kn_block_operand {
        int tree, ranks;
    } * operands;
};

/* For an intracommunicator whose hierarchy has two levels. */
const struct kn_forest_plan *kn_forest_plan_of(struct kn_comm *comm);
/* Accepts NULL. */
void kn_forest_plan_free(struct kn_forest_plan *plan);

/* Which of a node's members acts in that lane. They are spread out, so that they use all its cards.
 */
KN_INLINE int kn_lane_member(int lane, int lanes, int members)
{
    return lane * members / lanes;
}

/* The lane in which a member acts, or -1. */
KN_INLINE int kn_member_lane(int member, int lanes, int members)
{
    const int lane = KN_DIVIDE_UP(member * lanes, members);
    return kn_lane_member(lane, lanes, members) == member ? lane : -1;
}
