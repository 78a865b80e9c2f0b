#include "coll/shm/plan.h"

#include "base/memory.h"
#include "coll/order.h"

/* The subtrees of the node's forest lie in preorder, so one of n members takes 2n - 1 entries. */
struct subtree {
    int first, size;
    /* Of its members' positions. */
    int lowest, highest;
    /* The lowest group that spans it, or NULL for one member. */
    const struct kn_tier_group *group;
};

struct forest {
    const struct kn_grouping *grouping;
    struct subtree *subtrees, *end;
};

static const struct subtree *after(const struct subtree *tree)
{
    return tree + 2L * tree->size - 1;
}

static bool spans(const struct kn_tier_group *group, const struct subtree *tree)
{
    return kn_tier_group_spans(group, tree->lowest) && kn_tier_group_spans(group, tree->highest);
}

static const struct subtree *add_subtree(struct forest *forest, int first, int size)
{
    struct subtree *tree = forest->end++;
    const int position = forest->grouping->position_of[first];
    *tree = (struct subtree){first, size, position, position, NULL};
    if (size == 1)
        return tree;
    const int on_left = kn_order_left(size);
    const struct subtree *left = add_subtree(forest, first, on_left);
    const struct subtree *right = add_subtree(forest, first + on_left, size - on_left);
    tree->lowest = KN_MIN(left->lowest, right->lowest);
    tree->highest = KN_MAX(left->highest, right->highest);
    for (tree->group = forest->grouping->groups; !spans(tree->group, tree);)
        tree->group++;
    return tree;
}

static void add_trees(struct forest *forest, struct kn_reduction_plan *plan,
                      const struct kn_subgroup *node)
{
    plan->tree_bounds = kn_allocate((size_t)node->ranks.size + 1, sizeof *plan->tree_bounds);
    plan->tree_of = kn_allocate((size_t)node->ranks.size, sizeof *plan->tree_of);
    for (int first = 0, size; first < node->ranks.size; first += size) {
        size = kn_subgroup_subtree_at(node, first);
        add_subtree(forest, first, size);
        for (int member = first; member < first + size; member++)
            plan->tree_of[member] = plan->tree_count;
        plan->tree_bounds[++plan->tree_count] = first + size;
    }
}

/* The next largest subtree, from `tree` on and before `end`, that the group spans. */
static const struct subtree *next_tree(const struct subtree *tree, const struct subtree *end,
                                       const struct kn_tier_group *group)
{
    while (tree < end && !spans(group, tree))
        tree++;
    return tree;
}

/* Likewise within such a subtree, one that a single member of the group stands for. */
static const struct subtree *next_operand(const struct subtree *tree, const struct subtree *end,
                                          const struct kn_tier_group *group)
{
    while (tree < end && tree->group == group)
        tree++;
    return tree;
}

/* With no `plan`, it only counts the operands. */
static int plan_tier(const struct forest *forest, const struct kn_tier_group *group,
                     struct kn_tier_plan *plan)
{
    int given[KN_WIDEST_GROUP] = {0}, count = 0;
    for (const struct subtree *tree = forest->subtrees;
         (tree = next_tree(tree, forest->end, group)) < forest->end; tree = after(tree)) {
        const int before = count;
        for (const struct subtree *operand = tree, *end = after(tree);
             (operand = next_operand(operand, end, group)) < end; operand = after(operand)) {
            if (plan) {
                const int giver = kn_tier_group_find(group, operand->lowest);
                plan->operands[count] = (struct kn_planned_operand){giver, given[giver]++};
                plan->operand_ranks[count] = operand->size;
            }
            count++;
        }
        if (plan)
            plan->trees[plan->tree_count++] = (struct kn_planned_tree){tree->size, count - before};
    }
    return count;
}

static void plan_tiers(const struct forest *forest, struct kn_reduction_plan *plan)
{
    const struct kn_grouping *grouping = forest->grouping;
    for (int i = 0; i < grouping->group_count; i++) {
        const int operands = plan_tier(forest, &grouping->groups[i], NULL);
        plan->most_operands = KN_MAX(plan->most_operands, operands);
    }
    const size_t most = (size_t)plan->most_operands;
    for (int i = 0; i < grouping->tier_count; i++) {
        struct kn_tier_plan *tier = &plan->tiers[i];
        tier->trees = kn_allocate(most, sizeof *tier->trees);
        tier->operands = kn_allocate(most, sizeof *tier->operands);
        tier->operand_ranks = kn_allocate(most, sizeof *tier->operand_ranks);
        plan_tier(forest, grouping->tiers[i].group, tier);
    }
}

/* `depth` tasks are above it, and their slices add up to `share`. */
static void plan_task(struct kn_reduction_plan *plan, const struct subtree *tree, int me, int depth,
                      int share)
{
    struct kn_reduction_task *own = NULL;
    share += KN_DIVIDE_UP(KN_WHOLE_SHARE, tree->size);
    plan->most_tasks = KN_MAX(plan->most_tasks, depth + 1);
    plan->largest_share = KN_MAX(plan->largest_share, share);
    if (tree->first <= me && me < tree->first + tree->size) {
        own = &plan->tasks[plan->task_count++];
        *own = (struct kn_reduction_task){
            tree->first, tree->size, .operand_ranks = kn_allocate((size_t)tree->size, sizeof(int))};
    }
    for (const struct subtree *operand = tree, *end = after(tree);
         tree->group && (operand = next_operand(operand, end, tree->group)) < end;
         operand = after(operand)) {
        if (own)
            own->operand_ranks[own->operand_count++] = operand->size;
        plan_task(plan, operand, me, depth + 1, share);
    }
}

void kn_reduction_plan_make(struct kn_reduction_plan *plan, const struct kn_grouping *grouping,
                            const struct kn_subgroup *node)
{
    struct subtree *subtrees = kn_allocate(2 * (size_t)grouping->size, sizeof *subtrees);
    struct forest forest = {grouping, subtrees, subtrees};
    *plan = (struct kn_reduction_plan){0};
    add_trees(&forest, plan, node);
    plan_tiers(&forest, plan);
    for (const struct subtree *tree = subtrees; tree < forest.end; tree = after(tree))
        plan_task(plan, tree, node->me, 0, 0);
    free(subtrees);
}

void kn_reduction_plan_free(struct kn_reduction_plan *plan)
{
    free(plan->tree_bounds);
    free(plan->tree_of);
    for (int i = 0; i < KN_MOST_TIERS; i++) {
        free(plan->tiers[i].trees);
        free(plan->tiers[i].operands);
        free(plan->tiers[i].operand_ranks);
        free(plan->tasks[i].operand_ranks);
    }
}
