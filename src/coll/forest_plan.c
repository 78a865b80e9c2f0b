#include "coll/forest_plan.h"

#include <string.h>

#include "base/memory.h"
#include "coll/state.h"

struct tree {
    int first, size, node;
};

struct planner {
    struct kn_forest_plan *plan;
    struct kn_order order;
    int nodes, own_node;
    /* All nodes' trees in the order of their ranks, and by block the first in it. */
    struct tree *trees;
    int *block_starts;
    /* By node; zero between uses. */
    int *counts;
};

static int *allocate_numbers(int count)
{
    return kn_allocate((size_t)count + 1, sizeof(int));
}

static void find_trees(struct planner *planner, const struct kn_comm_base *comm, const int *places)
{
    const int size = comm->peers.size;
    int count = 0, capacity = 0;
    for (int rank = 0, run_end = 0; rank < size; rank += planner->trees[count++].size) {
        const int node = kn_node_of_rank(comm, rank);
        while (run_end < size && kn_node_of_rank(comm, run_end) == node)
            run_end++;
        if (count == capacity) {
            capacity = 2 * capacity + planner->nodes;
            planner->trees = kn_reallocate(planner->trees, (size_t)capacity, sizeof(struct tree));
        }
        planner->trees[count] =
            (struct tree){rank, kn_order_subtree_at(size, rank, run_end - rank), places[node]};
    }
    planner->plan->all_trees = count;
}

#define FOR_EACH_TREE(tree, planner, block)                                                        \
    for (const struct tree *tree = (planner)->trees + (planner)->block_starts[block];              \
         tree < (planner)->trees + (planner)->block_starts[(block) + 1]; tree++)

/* Fails if a tree is larger than a block. */
static bool find_blocks(struct planner *planner)
{
    const struct kn_forest_plan *plan = planner->plan;
    const int leaves = planner->order.leaves / plan->block_count;
    for (int block = 0, tree = 0; block < plan->block_count; block++) {
        const int first = kn_order_rank(planner->order, block * leaves);
        while (tree < plan->all_trees && planner->trees[tree].first < first)
            tree++;
        if (tree == plan->all_trees || planner->trees[tree].first != first)
            return false;
        planner->block_starts[block] = tree;
    }
    planner->block_starts[plan->block_count] = plan->all_trees;
    return true;
}

/* Of the nodes that own none yet, the one with the most trees in it has the fewest to be sent. */
static bool choose_owner(struct planner *planner, int block)
{
    struct kn_forest_plan *plan = planner->plan;
    int owner = -1, most = 0;
    FOR_EACH_TREE (tree, planner, block) {
        if (plan->blocks_of_nodes[tree->node] < 0 && ++planner->counts[tree->node] > most) {
            owner = tree->node;
            most = planner->counts[owner];
        }
    }
    FOR_EACH_TREE (tree, planner, block)
        planner->counts[tree->node] = 0;
    if (owner < 0)
        return false;
    plan->owners[block] = owner;
    plan->blocks_of_nodes[owner] = block;
    return true;
}

/* A block of one tree has no choice, so those come first. */
static bool choose_owners(struct planner *planner)
{
    struct kn_forest_plan *plan = planner->plan;
    for (int node = 0; node < planner->nodes; node++)
        plan->blocks_of_nodes[node] = -1;
    for (int has_choice = 0; has_choice <= 1; has_choice++)
        for (int block = 0; block < plan->block_count; block++)
            if ((planner->block_starts[block + 1] - planner->block_starts[block] > 1) ==
                    has_choice &&
                !choose_owner(planner, block))
                return false;
    for (int block = 0; block < plan->block_count; block++)
        FOR_EACH_TREE (tree, planner, block)
            if (plan->blocks_of_nodes[tree->node] < 0)
                plan->blocks_of_nodes[tree->node] = block;
    return true;
}

static void count_work(struct planner *planner)
{
    struct kn_forest_plan *plan = planner->plan;
    int *trees = allocate_numbers(planner->nodes);
    for (int block = 0; block < plan->block_count; block++) {
        int senders = -1;
        FOR_EACH_TREE (tree, planner, block) {
            senders += !planner->counts[tree->node]++;
            trees[tree->node]++;
            trees[plan->owners[block]] += tree->node != plan->owners[block];
        }
        FOR_EACH_TREE (tree, planner, block)
            planner->counts[tree->node] = 0;
        plan->most_senders = KN_MAX(plan->most_senders, senders);
    }
    for (int node = 0; node < planner->nodes; node++)
        plan->most_trees = KN_MAX(plan->most_trees, trees[node]);
    free(trees);
}

/* Each sender's trees lie together, as they come in one message. */
static void plan_own_block(struct planner *planner, int block)
{
    struct kn_forest_plan *plan = planner->plan;
    int *next = allocate_numbers(planner->nodes);
    next[planner->own_node] = plan->tree_count;
    FOR_EACH_TREE (tree, planner, block)
        planner->counts[tree->node]++;
    int own_trees = 0;
    for (int tree = 0; tree < plan->all_trees; tree++)
        own_trees += planner->trees[tree].node == planner->own_node;
    FOR_EACH_TREE (tree, planner, block) {
        const int count = planner->counts[tree->node];
        planner->counts[tree->node] = 0;
        if (count && tree->node != planner->own_node) {
            plan->receives[plan->receive_count++] =
                (struct kn_tree_transfer){tree->node, plan->received_trees, count};
            next[tree->node] = own_trees + plan->received_trees;
            plan->received_trees += count;
        }
        plan->operands[plan->operand_count++] =
            (struct kn_block_operand){next[tree->node]++, tree->size};
    }
    free(next);
}

static void plan_own_node(struct planner *planner)
{
    struct kn_forest_plan *plan = planner->plan;
    const size_t most = (size_t)plan->most_trees;
    plan->tree_sizes = allocate_numbers(plan->most_trees);
    plan->sends = kn_allocate(most, sizeof *plan->sends);
    plan->receives = kn_allocate(most, sizeof *plan->receives);
    plan->operands = kn_allocate(most, sizeof *plan->operands);
    for (int block = 0; block < plan->block_count; block++) {
        const int first = plan->tree_count, owner = plan->owners[block];
        if (owner == planner->own_node)
            plan_own_block(planner, block);
        FOR_EACH_TREE (tree, planner, block)
            if (tree->node == planner->own_node)
                plan->tree_sizes[plan->tree_count++] = tree->size;
        if (owner != planner->own_node && plan->tree_count > first)
            plan->sends[plan->send_count++] =
                (struct kn_tree_transfer){owner, first, plan->tree_count - first};
    }
}

/* A rank that acts in a lane of few acts in one of the most lanes too, and so do its partners. */
static void find_actors(struct planner *planner, int side, int lane)
{
    struct kn_forest_plan *plan = planner->plan;
    int *actors = plan->actors[side] = allocate_numbers(planner->nodes);
    int *before = planner->counts;
    for (int i = 0; i < plan->all_trees; i++)
        before[planner->trees[i].node] += planner->trees[i].size;
    for (int node = 0; node < planner->nodes; node++)
        before[node] = kn_lane_member(lane, plan->most_lanes, before[node]);
    for (const struct tree *tree = planner->trees; tree < planner->trees + plan->all_trees;
         tree++) {
        if (before[tree->node] >= 0 && before[tree->node] < tree->size)
            actors[tree->node] = tree->first + before[tree->node];
        before[tree->node] -= tree->size;
    }
    memset(before, 0, (size_t)planner->nodes * sizeof *before);
    plan->owners_actors[side] = allocate_numbers(plan->block_count);
    for (int block = 0; block < plan->block_count; block++)
        plan->owners_actors[side][block] = actors[plan->owners[block]];
}

static struct kn_forest_plan *make_plan(const struct kn_comm_base *comm,
                                        const struct kn_hierarchy *hierarchy)
{
    const int nodes = hierarchy->nodes;
    struct kn_forest_plan *plan = KN_NEW(struct kn_forest_plan);
    struct planner planner = {plan,
                              kn_order_of(comm->peers.size),
                              nodes,
                              hierarchy->leaders.me,
                              .block_starts = allocate_numbers(nodes),
                              .counts = allocate_numbers(nodes)};
    int *places = kn_hierarchy_places_of_nodes(hierarchy);
    find_trees(&planner, comm, places);
    plan->owners = allocate_numbers(nodes);
    plan->blocks_of_nodes = allocate_numbers(nodes);
    for (plan->block_count = kn_order_of(nodes).leaves;
         !find_blocks(&planner) || !choose_owners(&planner);)
        plan->block_count /= 2;
    count_work(&planner);
    plan_own_node(&planner);
    plan->most_lanes = KN_MIN(kn_order_of(hierarchy->fewest_ranks).leaves, KN_MOST_LANES);
    const int lane =
        kn_member_lane(hierarchy->node.me, plan->most_lanes, hierarchy->node.ranks.size);
    find_actors(&planner, 0, 0);
    if (lane > 0)
        find_actors(&planner, 1, lane);
    free(places);
    free(planner.trees);
    free(planner.block_starts);
    free(planner.counts);
    return plan;
}

const struct kn_forest_plan *kn_forest_plan_of(struct kn_comm *comm)
{
    struct kn_hierarchy *hierarchy = &kn_coll_state(comm)->hierarchy;
    if (kn_unlikely(!hierarchy->forest_plan))
        hierarchy->forest_plan = make_plan(&comm->base, hierarchy);
    return hierarchy->forest_plan;
}

void kn_forest_plan_free(struct kn_forest_plan *plan)
{
    if (!plan)
        return;
    for (int side = 0; side < 2; side++) {
        free(plan->actors[side]);
        free(plan->owners_actors[side]);
    }
    free(plan->owners);
    free(plan->blocks_of_nodes);
    free(plan->tree_sizes);
    free(plan->sends);
    free(plan->receives);
    free(plan->operands);
    free(plan);
}
