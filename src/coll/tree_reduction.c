/* Reductions by messages, in the order of order.h. In recursive doubling and the binomial tree, the
 * vector travels whole. In recursive halving the members halve it at each level of the tree, and
 * Rabenseifner's algorithm then gathers the halves again. The lowest levels, which move the most
 * data, join neighbouring ranks and so stay within a node. */
#include "coll/tree_reduction.h"

#include "coll/order.h"

/* One member's state in such a reduction. */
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
    void *sums, *received;
    bool has_sums;
};

struct element_range {
    MPI_Count begin, end;
};

static const struct element_range nothing;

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

static void send_partial(struct tree_reduction *tree, int to, struct element_range range)
{
    kn_exec_send(tree->exec, tree->group, to, elements(tree, tree->partial, range));
}

/* A user's operation may overwrite both operands, and leaves its result in the right one. So this
 * member's are copied to `sums` once, and the two buffers trade places. */
static void receive_and_apply_users_op(struct tree_reduction *tree, int partner)
{
    const struct kn_reduction *reduction = tree->reduction;
    if (!tree->received)
        tree->received = kn_exec_elements(tree->exec, reduction->type, reduction->count);
    void *mine = tree->sums, *theirs = tree->received;
    kn_exec_copy(tree->exec, kn_reduction_data(reduction, mine),
                 kn_reduction_data(reduction, tree->partial));
    kn_exec_receive_now(tree->exec, tree->group, partner, kn_reduction_data(reduction, theirs));
    const bool first = tree->group->me < partner;
    tree->received = first ? mine : theirs;
    tree->partial = tree->sums = first ? theirs : mine;
    kn_exec_combine(tree->exec, reduction->op, reduction->type, reduction->count, tree->received,
                    tree->sums, tree->sums);
}

/* Combines the partner's elements with this member's. No later range is longer than an earlier. */
static void receive_and_combine(struct tree_reduction *tree, int partner,
                                struct element_range range)
{
    const struct kn_reduction *reduction = tree->reduction;
    const MPI_Count count = range.end - range.begin;
    if (!tree->has_sums)
        tree->sums = kn_exec_elements(tree->exec, reduction->type, reduction->count);
    tree->has_sums = true;
    if (kn_op_is_users(reduction->op)) {
        receive_and_apply_users_op(tree, partner);
        return;
    }
    if (tree->partial == tree->sums && !tree->received)
        tree->received = kn_exec_elements(tree->exec, reduction->type, count);

    char *sums = element(tree, tree->sums, range.begin);
    const char *mine = element(tree, tree->partial, range.begin);
    char *theirs = tree->partial == tree->sums ? tree->received : sums;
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
        receive_and_combine(tree, me ^ 1, everything(tree));
        return true;
    }
    send_partial(tree, me ^ 1, everything(tree));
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
        send_partial(tree, representative(tree, other), kept(tree, boundaries, other, 2 * bit));
        receive_and_combine(tree, representative(tree, other),
                            kept(tree, boundaries, tree->leaf, 2 * bit));
    }
}

/* Undoes halve(), for every leaf or towards the root's alone. */
static void gather_halves(struct tree_reduction *tree, const struct kn_boundaries *boundaries,
                          bool everywhere)
{
    const int from_root = tree->leaf ^ kn_order_leaf(tree->order, tree->root);
    for (int bit = tree->order.leaves / 2; bit; bit /= 2) {
        int other = tree->leaf ^ bit, partner = representative(tree, other);
        bool leaving = !everywhere && from_root & bit;
        send_partial(tree, partner,
                     everywhere || leaving ? kept(tree, boundaries, tree->leaf, 2 * bit) : nothing);
        kn_exec_receive_now(
            tree->exec, tree->group, partner,
            elements(tree, tree->sums, leaving ? nothing : kept(tree, boundaries, other, 2 * bit)));
        if (leaving)
            return;
    }
}

static void halve_and_gather(struct tree_reduction *tree, bool everywhere)
{
    const struct kn_boundaries boundaries =
        kn_boundaries_even((size_t)tree->reduction->count, tree->order.leaves);
    halve(tree, &boundaries);
    gather_halves(tree, &boundaries, everywhere);
}

static void copy_to_output(struct tree_reduction *tree, struct element_range range)
{
    const struct element_range target = {0, range.end - range.begin};
    kn_exec_copy(tree->exec, elements(tree, tree->reduction->output, target),
                 elements(tree, tree->partial, range));
}

static void double_recursively(struct tree_reduction *tree)
{
    for (int bit = 1; bit < tree->order.leaves; bit *= 2) {
        const int partner = representative(tree, tree->leaf ^ bit);
        send_partial(tree, partner, everything(tree));
        receive_and_combine(tree, partner, everything(tree));
    }
}

void kn_tree_allreduce(struct kn_executor *exec, enum kn_algorithm algorithm,
                       const struct kn_subgroup *group, const struct kn_reduction *reduction)
{
    struct tree_reduction tree = start(exec, group, reduction, 0, true);
    const struct kn_data result = kn_reduction_data(reduction, reduction->output);
    if (!join_pair(&tree)) {
        kn_exec_receive_now(exec, group, group->me ^ 1, result);
        return;
    }
    if (algorithm == KN_RABENSEIFNER)
        halve_and_gather(&tree, true);
    else
        double_recursively(&tree);
    copy_to_output(&tree, everything(&tree));
    if (is_paired(&tree))
        kn_exec_send_now(exec, group, group->me ^ 1, result);
}

static void reduce_binomially(struct tree_reduction *tree)
{
    const int from_root = tree->leaf ^ kn_order_leaf(tree->order, tree->root);
    for (int bit = 1; bit < tree->order.leaves; bit *= 2) {
        const int partner = representative(tree, tree->leaf ^ bit);
        if (from_root & bit) {
            send_partial(tree, partner, everything(tree));
            kn_exec_wait(tree->exec);
            return;
        }
        receive_and_combine(tree, partner, everything(tree));
    }
    copy_to_output(tree, everything(tree));
}

void kn_tree_reduce(struct kn_executor *exec, enum kn_algorithm algorithm,
                    const struct kn_subgroup *group, const struct kn_reduction *reduction, int root)
{
    struct tree_reduction tree = start(exec, group, reduction, root, group->me == root);
    if (!join_pair(&tree))
        return;
    if (algorithm == KN_RABENSEIFNER)
        halve_and_gather(&tree, false);
    else
        reduce_binomially(&tree);
}

static struct element_range part_of(const struct kn_boundaries *boundaries, int member)
{
    return (struct element_range){(MPI_Count)kn_boundary(boundaries, member),
                                  (MPI_Count)kn_boundary(boundaries, member + 1)};
}

void kn_recursive_halving(struct kn_executor *exec, const struct kn_subgroup *group,
                          const struct kn_reduction *reduction,
                          const struct kn_boundaries *boundaries)
{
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
                send_partial(&tree, to, part_of(boundaries, to));
    }
    const struct element_range own = part_of(boundaries, me);
    if (representative(&tree, mirror) == me)
        copy_to_output(&tree, own);
    else
        kn_exec_receive(exec, group, representative(&tree, mirror),
                        kn_data_of(reduction->output, own.end - own.begin, reduction->type));
    kn_exec_wait(exec);
}
