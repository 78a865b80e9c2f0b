/* How the tiers of a node share the work of a reduction without changing its order.
 *
 * Any set of ranks is a forest of whole subtrees of the order (coll/order.h), and a run of ranks is
 * only a few. The members below a leader combine what their forest allows, and leave the rest to
 * the tiers above. The node's own forest is the result: one tree, unless the communicator has other
 * nodes too. */
#pragma once

#include "coll/shm/grouping.h"
#include "coll/subgroup.h"

/* In a tree of groups, each member passes its leader a vector for each tree of its forest. The
 * leader combines these operands, which are in the order of their ranks, into its own forest. */
struct kn_tier_plan {
    int tree_count;
    struct kn_planned_tree {
        int ranks, operand_count;
    } * trees;
    struct kn_planned_operand {
        /* The group's member that gives it, and which of that one's vectors it is. */
        int giver, index;
    } * operands;
    /* How many ranks each operand has combined. */
    int *operand_ranks;
};

/* A subtree that no lower group spans. For a long vector, its members each combine a slice of its
 * operands, which are other tasks' results or members' inputs. */
struct kn_reduction_task {
    int first, size;
    int operand_count, *operand_ranks;
};

enum { KN_WHOLE_SHARE = 1 << 10 };

struct kn_reduction_plan {
    /* The node's forest: the first member of each tree, and then the size; and by member, its tree.
     */
    int tree_count, *tree_bounds, *tree_of;
    struct kn_tier_plan tiers[KN_MOST_TIERS];
    /* The tasks that this member is in, from the top. The last is its own input. */
    struct kn_reduction_task tasks[KN_MOST_TIERS];
    int task_count;

    /* The rest is the same in all members: the most operands that a group has, the most tasks that
     * a member is in, and the most that a member's slices add up to, where the vector is
     * KN_WHOLE_SHARE. */
    int most_operands, most_tasks, largest_share;
};

void kn_reduction_plan_make(struct kn_reduction_plan *plan, const struct kn_grouping *grouping,
                            const struct kn_subgroup *node);
void kn_reduction_plan_free(struct kn_reduction_plan *plan);
