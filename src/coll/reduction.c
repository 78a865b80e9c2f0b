/* Reducing by messages, in the order of order.h. Short vectors travel whole. For long ones the
 * members halve the vector at each level of the tree, as in Rabenseifner's algorithm. The lowest
 * levels, which move the most data, join neighbouring ranks and so stay within a node. The vector
 * of a user's operation always travels whole. */
#include "coll/reduction.h"

#include "coll/order.h"
#include "coll/shm/shm.h"

/* One member's way through the tree. */
struct tree_reduction {
    struct kn_executor *exec;
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    struct kn_order order;
    /* The root acts for its leaf; the lowest rank acts for any other. */
    int root, leaf;
    /* This member's result so far: at first the input, and then `sums`. */
    const void *partial;
    /* Both are made when first needed, unless the output serves for `sums`. */
    void *sums, *arrivals;
    bool has_sums;
};

/* Elements. */
struct element_range {
    MPI_Count begin, end;
};

static const struct element_range nothing;

void *kn_exec_elements(struct kn_executor *exec, const struct kn_type *type, MPI_Count count)
{
    /* Users' operations often assign whole structures, so the padding is there too. */
    MPI_Count last = KN_MAX(count - 1, 0) * type->extent, ub = type->lb + type->extent;
    MPI_Count low = KN_MIN(last, 0) + type->true_lb;
    MPI_Count high = KN_MAX(last, 0) + type->true_lb + type->true_extent;
    if (type->extent > 0 && ub > type->true_lb + type->true_extent)
        high += KN_MIN(ub - type->true_lb - type->true_extent, KN_CACHE_LINE);
    low &= -(MPI_Count)KN_CACHE_LINE;
    return kn_displace(kn_exec_scratch(exec, (size_t)(high - low)), -low);
}

struct kn_reduction kn_reduction_stage(struct kn_executor *exec, const struct kn_reduction *given,
                                       bool has_input)
{
    if (!kn_reduction_is_grouped(given))
        return *given;
    struct kn_type *basic = given->type->basic;
    const MPI_Count count = (MPI_Count)kn_reduction_bytes(given) / basic->size;
    void *elements = kn_exec_elements(exec, basic, count);
    const struct kn_reduction staged = {given->op, basic, count, elements, elements};
    if (has_input)
        kn_exec_copy(exec, kn_reduction_data(&staged, elements),
                     kn_reduction_data(given, given->input));
    return staged;
}

void kn_reduction_unstage(struct kn_executor *exec, const struct kn_reduction *given,
                          const struct kn_reduction *staged, size_t bytes)
{
    if (staged->type == given->type)
        return;
    kn_exec_wait(exec);
    kn_exec_copy(
        exec, kn_reduction_data(given, given->output),
        kn_reduction_run(staged, staged->output, 0, (MPI_Count)bytes / staged->type->size));
}

static struct tree_reduction start(struct kn_executor *exec, const struct kn_subgroup *group,
                                   const struct kn_reduction *reduction, int root,
                                   bool sums_in_output)
{
    const struct kn_order order = kn_order_of(group->ranks.size);
    return (struct tree_reduction){.exec = exec,
                                   .group = group,
                                   .reduction = reduction,
                                   .order = order,
                                   .root = root,
                                   .leaf = kn_order_leaf(order, group->me),
                                   .partial = reduction->input,
                                   .sums = reduction->output,
                                   .has_sums = sums_in_output};
}

static int representative(const struct tree_reduction *tree, int leaf)
{
    return leaf == kn_order_leaf(tree->order, tree->root) ? tree->root
                                                          : kn_order_rank(tree->order, leaf);
}

static struct element_range everything(const struct tree_reduction *tree)
{
    return (struct element_range){0, tree->reduction->count};
}

static char *element(const struct tree_reduction *tree, const void *buffer, MPI_Count index)
{
    return kn_displace(buffer, index * tree->reduction->type->extent);
}

static struct kn_data elements(const struct tree_reduction *tree, const void *buffer,
                               struct element_range range)
{
    return kn_reduction_run(tree->reduction, buffer, range.begin, range.end - range.begin);
}

static void pass_on(struct tree_reduction *tree, int to, struct element_range range)
{
    kn_exec_send(tree->exec, tree->group, to, elements(tree, tree->partial, range));
}

/* A user's operation may overwrite both operands, and leaves its result in the right one. So this
 * member's are copied to `sums` once, and the two buffers trade places. */
static void take_in_whole(struct tree_reduction *tree, int partner)
{
    const struct kn_reduction *reduction = tree->reduction;
    if (!tree->arrivals)
        tree->arrivals = kn_exec_elements(tree->exec, reduction->type, reduction->count);
    void *mine = tree->sums, *theirs = tree->arrivals;
    kn_exec_copy(tree->exec, kn_reduction_data(reduction, mine),
                 kn_reduction_data(reduction, tree->partial));
    kn_exec_receive_now(tree->exec, tree->group, partner, kn_reduction_data(reduction, theirs));
    const bool first = tree->group->me < partner;
    tree->arrivals = first ? mine : theirs;
    tree->partial = tree->sums = first ? theirs : mine;
    kn_exec_combine(tree->exec, reduction->op, reduction->type, reduction->count, tree->arrivals,
                    tree->sums, tree->sums);
}

/* Combines the partner's elements with this member's. No later range is longer than an earlier. */
static void take_in(struct tree_reduction *tree, int partner, struct element_range range)
{
    const struct kn_reduction *reduction = tree->reduction;
    const MPI_Count count = range.end - range.begin;
    if (!tree->has_sums)
        tree->sums = kn_exec_elements(tree->exec, reduction->type, reduction->count);
    tree->has_sums = true;
    if (kn_op_is_users(reduction->op)) {
        take_in_whole(tree, partner);
        return;
    }
    if (tree->partial == tree->sums && !tree->arrivals)
        tree->arrivals = kn_exec_elements(tree->exec, reduction->type, count);

    char *sums = element(tree, tree->sums, range.begin);
    const char *mine = element(tree, tree->partial, range.begin);
    char *theirs = tree->partial == tree->sums ? tree->arrivals : sums;
    kn_exec_receive_now(tree->exec, tree->group, partner,
                        kn_data_of(theirs, count, reduction->type));
    bool first = tree->group->me < partner;
    kn_exec_combine(tree->exec, reduction->op, reduction->type, count, first ? mine : theirs,
                    first ? theirs : mine, sums);
    tree->partial = tree->sums;
}

static bool is_paired(const struct tree_reduction *tree)
{
    return tree->leaf < tree->order.pairs;
}

/* Says whether this member goes on, to act for its leaf. */
static bool join_pair(struct tree_reduction *tree)
{
    const int me = tree->group->me;
    if (!is_paired(tree))
        return true;
    if (representative(tree, tree->leaf) == me) {
        take_in(tree, me ^ 1, everything(tree));
        return true;
    }
    pass_on(tree, me ^ 1, everything(tree));
    kn_exec_wait(tree->exec);
    return false;
}

/* The first part that a leaf keeps once it has halved at the levels below `bit`. */
static int first_part(struct kn_order order, int leaf, int bit)
{
    int part = 0;
    for (int level = 1, width = order.leaves / 2; level < bit; level *= 2, width /= 2)
        part += leaf & level ? width : 0;
    return part;
}

/* `boundaries` have a part for each leaf. */
static struct element_range kept(const struct tree_reduction *tree,
                                 const struct kn_boundaries *boundaries, int leaf, int bit)
{
    int part = first_part(tree->order, leaf, bit);
    return (struct element_range){
        (MPI_Count)kn_boundary(boundaries, part),
        (MPI_Count)kn_boundary(boundaries, part + tree->order.leaves / bit)};
}

static void halve(struct tree_reduction *tree, const struct kn_boundaries *boundaries)
{
    for (int bit = 1; bit < tree->order.leaves; bit *= 2) {
        int other = tree->leaf ^ bit;
        pass_on(tree, representative(tree, other), kept(tree, boundaries, other, 2 * bit));
        take_in(tree, representative(tree, other), kept(tree, boundaries, tree->leaf, 2 * bit));
    }
}

/* Undoes halve(), for every leaf or towards the root's alone. */
static void reunite(struct tree_reduction *tree, const struct kn_boundaries *boundaries,
                    bool everywhere)
{
    const int from_root = tree->leaf ^ kn_order_leaf(tree->order, tree->root);
    for (int bit = tree->order.leaves / 2; bit; bit /= 2) {
        int other = tree->leaf ^ bit, partner = representative(tree, other);
        bool leaving = !everywhere && from_root & bit;
        pass_on(tree, partner,
                everywhere || leaving ? kept(tree, boundaries, tree->leaf, 2 * bit) : nothing);
        kn_exec_receive_now(
            tree->exec, tree->group, partner,
            elements(tree, tree->sums, leaving ? nothing : kept(tree, boundaries, other, 2 * bit)));
        if (leaving)
            return;
    }
}

/* Halving doubles the steps. Between two leaves it saves no traffic, only half of the combining;
 * and between four, a quarter of the traffic. */
static MPI_Count shortest_to_halve(int leaves)
{
    return leaves <= 2 ? 512 << 10 : leaves == 4 ? 64 << 10 : 16 << 10;
}

/* Does the whole job if the vector is long enough for that to pay. */
static bool halve_and_reunite(struct tree_reduction *tree, bool everywhere)
{
    const struct kn_reduction *reduction = tree->reduction;
    /* Between two leaves, halving for one root saves no message and little work. */
    if (reduction->count * reduction->type->size < shortest_to_halve(tree->order.leaves) ||
        kn_op_is_users(reduction->op) || (!everywhere && tree->order.leaves <= 2))
        return false;
    const struct kn_boundaries boundaries =
        kn_boundaries_even((size_t)reduction->count, tree->order.leaves);
    halve(tree, &boundaries);
    reunite(tree, &boundaries, everywhere);
    return true;
}

static void copy_to_output(struct tree_reduction *tree, struct element_range range)
{
    const struct element_range target = {0, range.end - range.begin};
    kn_exec_copy(tree->exec, elements(tree, tree->reduction->output, target),
                 elements(tree, tree->partial, range));
}

void kn_subgroup_allreduce(struct kn_executor *exec, const struct kn_subgroup *group,
                           const struct kn_reduction *reduction)
{
    if (kn_shm_can_reduce(group, reduction)) {
        kn_shm_reduce(exec, group, reduction, KN_EVERYONE);
        return;
    }
    struct tree_reduction tree = start(exec, group, reduction, 0, true);
    const struct kn_data result = kn_reduction_data(reduction, reduction->output);
    if (!join_pair(&tree)) {
        kn_exec_receive_now(exec, group, group->me ^ 1, result);
        return;
    }
    if (!halve_and_reunite(&tree, true))
        for (int bit = 1; bit < tree.order.leaves; bit *= 2) {
            pass_on(&tree, representative(&tree, tree.leaf ^ bit), everything(&tree));
            take_in(&tree, representative(&tree, tree.leaf ^ bit), everything(&tree));
        }
    copy_to_output(&tree, everything(&tree));
    if (is_paired(&tree))
        kn_exec_send_now(exec, group, group->me ^ 1, result);
}

void kn_subgroup_reduce(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction, int root)
{
    if (kn_shm_can_reduce(group, reduction)) {
        kn_shm_reduce(exec, group, reduction, root);
        return;
    }
    struct tree_reduction tree = start(exec, group, reduction, root, group->me == root);
    if (!join_pair(&tree) || halve_and_reunite(&tree, false))
        return;
    const int from_root = tree.leaf ^ kn_order_leaf(tree.order, root);
    for (int bit = 1; bit < tree.order.leaves; bit *= 2) {
        int partner = representative(&tree, tree.leaf ^ bit);
        if (from_root & bit) {
            pass_on(&tree, partner, everything(&tree));
            kn_exec_wait(exec);
            return;
        }
        take_in(&tree, partner, everything(&tree));
    }
    copy_to_output(&tree, everything(&tree));
}

static struct element_range share_of(const struct kn_boundaries *boundaries, int member)
{
    return (struct element_range){(MPI_Count)kn_boundary(boundaries, member),
                                  (MPI_Count)kn_boundary(boundaries, member + 1)};
}

static void keep_share_of_whole(struct kn_executor *exec, const struct kn_subgroup *group,
                                const struct kn_reduction *reduction, struct element_range share)
{
    struct kn_reduction whole = *reduction;
    whole.output = kn_exec_elements(exec, whole.type, whole.count);
    if (exec->halted)
        return;
    kn_subgroup_allreduce(exec, group, &whole);
    const MPI_Count count = share.end - share.begin;
    kn_exec_copy(exec, kn_reduction_run(reduction, reduction->output, 0, count),
                 kn_reduction_run(&whole, whole.output, share.begin, count));
}

void kn_subgroup_reduce_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                                const struct kn_reduction *reduction,
                                const struct kn_boundaries *boundaries)
{
    if (kn_op_is_users(reduction->op)) {
        keep_share_of_whole(exec, group, reduction, share_of(boundaries, group->me));
        return;
    }
    if (kn_shm_can_reduce(group, reduction)) {
        kn_shm_reduce_scatter(exec, group, reduction, boundaries);
        return;
    }
    struct tree_reduction tree = start(exec, group, reduction, 0, false);
    const struct kn_order order = tree.order;
    size_t *table = kn_exec_scratch(exec, ((size_t)order.leaves + 1) * sizeof *table);
    if (!table)
        return;
    for (int leaf = 0; leaf <= order.leaves; leaf++)
        table[leaf] = kn_boundary(boundaries, kn_order_rank(order, leaf));

    /* Halving leaves each leaf with the part of its mirror: the leaf with its bits reversed. */
    const int mirror = first_part(order, tree.leaf, order.leaves), me = group->me;
    if (join_pair(&tree)) {
        halve(&tree, &(struct kn_boundaries){.table = table});
        for (int to = kn_order_rank(order, mirror); to < kn_order_rank(order, mirror + 1); to++)
            if (to != me)
                pass_on(&tree, to, share_of(boundaries, to));
    }
    const struct element_range own = share_of(boundaries, me);
    if (representative(&tree, mirror) == me)
        copy_to_output(&tree, own);
    else
        kn_exec_receive(exec, group, representative(&tree, mirror),
                        kn_data_of(reduction->output, own.end - own.begin, reduction->type));
    kn_exec_wait(exec);
}
