/* Reducing by messages, in the order of order.h. Short vectors travel whole. For long ones the
 * members halve the vector at each level of the tree, as in Rabenseifner's algorithm. The lowest
 * levels, which move the most data, join neighbouring ranks and so stay within a node. The vector
 * of a user's operation always travels whole. */
#include "coll/reduction.h"

#include "coll/direct/direct.h"
#include "coll/order.h"

/* One member's way through the tree. */
struct climb {
    struct kn_plan *plan;
    const struct kn_team *team;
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
struct range {
    MPI_Count begin, end;
};

static const struct range nothing;

void *kn_plan_elements(struct kn_plan *plan, const struct kn_type *type, MPI_Count count)
{
    /* Users' operations often assign whole structures, so the padding is there too. */
    MPI_Count last = KN_MAX(count - 1, 0) * type->extent, ub = type->lb + type->extent;
    MPI_Count low = KN_MIN(last, 0) + type->true_lb;
    MPI_Count high = KN_MAX(last, 0) + type->true_lb + type->true_extent;
    if (type->extent > 0 && ub > type->true_lb + type->true_extent)
        high += KN_MIN(ub - type->true_lb - type->true_extent, KN_CACHE_LINE);
    low &= -(MPI_Count)KN_CACHE_LINE;
    return kn_displace(kn_plan_scratch(plan, (size_t)(high - low)), -low);
}

struct kn_reduction kn_reduction_stage(struct kn_plan *plan, const struct kn_reduction *given,
                                       bool has_input)
{
    if (!kn_reduction_is_grouped(given))
        return *given;
    struct kn_type *basic = given->type->basic;
    const MPI_Count count = (MPI_Count)kn_reduction_bytes(given) / basic->size;
    void *elements = kn_plan_elements(plan, basic, count);
    const struct kn_reduction staged = {given->op, basic, count, elements, elements};
    if (has_input)
        kn_plan_copy(plan, kn_reduction_data(&staged, elements),
                     kn_reduction_data(given, given->input));
    return staged;
}

void kn_reduction_unstage(struct kn_plan *plan, const struct kn_reduction *given,
                          const struct kn_reduction *staged, size_t bytes)
{
    if (staged->type == given->type)
        return;
    kn_plan_wait(plan);
    kn_plan_copy(
        plan, kn_reduction_data(given, given->output),
        kn_reduction_run(staged, staged->output, 0, (MPI_Count)bytes / staged->type->size));
}

static struct climb start(struct kn_plan *plan, const struct kn_team *team,
                          const struct kn_reduction *reduction, int root, bool sums_in_output)
{
    const struct kn_order order = kn_order_of(team->ranks.size);
    return (struct climb){.plan = plan,
                          .team = team,
                          .reduction = reduction,
                          .order = order,
                          .root = root,
                          .leaf = kn_order_leaf(order, team->me),
                          .partial = reduction->input,
                          .sums = reduction->output,
                          .has_sums = sums_in_output};
}

static int agent(const struct climb *climb, int leaf)
{
    return leaf == kn_order_leaf(climb->order, climb->root) ? climb->root
                                                            : kn_order_rank(climb->order, leaf);
}

static struct range everything(const struct climb *climb)
{
    return (struct range){0, climb->reduction->count};
}

static char *element(const struct climb *climb, const void *buffer, MPI_Count index)
{
    return kn_displace(buffer, index * climb->reduction->type->extent);
}

static struct kn_data elements(const struct climb *climb, const void *buffer, struct range range)
{
    return kn_reduction_run(climb->reduction, buffer, range.begin, range.end - range.begin);
}

static void pass_on(struct climb *climb, int to, struct range range)
{
    kn_plan_send(climb->plan, climb->team, to, elements(climb, climb->partial, range));
}

/* A user's operation may overwrite both operands, and leaves its result in the right one. So this
 * member's are copied to `sums` once, and the two buffers trade places. */
static void take_in_whole(struct climb *climb, int partner)
{
    const struct kn_reduction *reduction = climb->reduction;
    if (!climb->arrivals)
        climb->arrivals = kn_plan_elements(climb->plan, reduction->type, reduction->count);
    void *mine = climb->sums, *theirs = climb->arrivals;
    kn_plan_copy(climb->plan, kn_reduction_data(reduction, mine),
                 kn_reduction_data(reduction, climb->partial));
    kn_plan_receive_now(climb->plan, climb->team, partner, kn_reduction_data(reduction, theirs));
    const bool first = climb->team->me < partner;
    climb->arrivals = first ? mine : theirs;
    climb->partial = climb->sums = first ? theirs : mine;
    kn_plan_combine(climb->plan, reduction->op, reduction->type, reduction->count, climb->arrivals,
                    climb->sums, climb->sums);
}

/* Combines the partner's elements with this member's. No later range is longer than an earlier. */
static void take_in(struct climb *climb, int partner, struct range range)
{
    const struct kn_reduction *reduction = climb->reduction;
    const MPI_Count count = range.end - range.begin;
    if (!climb->has_sums)
        climb->sums = kn_plan_elements(climb->plan, reduction->type, reduction->count);
    climb->has_sums = true;
    if (kn_op_is_users(reduction->op)) {
        take_in_whole(climb, partner);
        return;
    }
    if (climb->partial == climb->sums && !climb->arrivals)
        climb->arrivals = kn_plan_elements(climb->plan, reduction->type, count);

    char *sums = element(climb, climb->sums, range.begin);
    const char *mine = element(climb, climb->partial, range.begin);
    char *theirs = climb->partial == climb->sums ? climb->arrivals : sums;
    kn_plan_receive_now(climb->plan, climb->team, partner,
                        kn_data_of(theirs, count, reduction->type));
    bool first = climb->team->me < partner;
    kn_plan_combine(climb->plan, reduction->op, reduction->type, count, first ? mine : theirs,
                    first ? theirs : mine, sums);
    climb->partial = climb->sums;
}

static bool is_paired(const struct climb *climb)
{
    return climb->leaf < climb->order.pairs;
}

/* Says whether this member goes on, to act for its leaf. */
static bool join_pair(struct climb *climb)
{
    const int me = climb->team->me;
    if (!is_paired(climb))
        return true;
    if (agent(climb, climb->leaf) == me) {
        take_in(climb, me ^ 1, everything(climb));
        return true;
    }
    pass_on(climb, me ^ 1, everything(climb));
    kn_plan_wait(climb->plan);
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

/* `cuts` have a part for each leaf. */
static struct range kept(const struct climb *climb, const struct kn_cuts *cuts, int leaf, int bit)
{
    int part = first_part(climb->order, leaf, bit);
    return (struct range){(MPI_Count)kn_cut(cuts, part),
                          (MPI_Count)kn_cut(cuts, part + climb->order.leaves / bit)};
}

static void halve(struct climb *climb, const struct kn_cuts *cuts)
{
    for (int bit = 1; bit < climb->order.leaves; bit *= 2) {
        int other = climb->leaf ^ bit;
        pass_on(climb, agent(climb, other), kept(climb, cuts, other, 2 * bit));
        take_in(climb, agent(climb, other), kept(climb, cuts, climb->leaf, 2 * bit));
    }
}

/* Undoes halve(), for every leaf or towards the root's alone. */
static void reunite(struct climb *climb, const struct kn_cuts *cuts, bool everywhere)
{
    const int from_root = climb->leaf ^ kn_order_leaf(climb->order, climb->root);
    for (int bit = climb->order.leaves / 2; bit; bit /= 2) {
        int other = climb->leaf ^ bit, partner = agent(climb, other);
        bool leaving = !everywhere && from_root & bit;
        pass_on(climb, partner,
                everywhere || leaving ? kept(climb, cuts, climb->leaf, 2 * bit) : nothing);
        kn_plan_receive_now(
            climb->plan, climb->team, partner,
            elements(climb, climb->sums, leaving ? nothing : kept(climb, cuts, other, 2 * bit)));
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
static bool halve_and_reunite(struct climb *climb, bool everywhere)
{
    const struct kn_reduction *reduction = climb->reduction;
    /* Between two leaves, halving for one root saves no message and little work. */
    if (reduction->count * reduction->type->size < shortest_to_halve(climb->order.leaves) ||
        kn_op_is_users(reduction->op) || (!everywhere && climb->order.leaves <= 2))
        return false;
    const struct kn_cuts cuts = kn_cuts_even((size_t)reduction->count, climb->order.leaves);
    halve(climb, &cuts);
    reunite(climb, &cuts, everywhere);
    return true;
}

static void copy_to_output(struct climb *climb, struct range range)
{
    const struct range target = {0, range.end - range.begin};
    kn_plan_copy(climb->plan, elements(climb, climb->reduction->output, target),
                 elements(climb, climb->partial, range));
}

void kn_team_allreduce(struct kn_plan *plan, const struct kn_team *team,
                       const struct kn_reduction *reduction)
{
    if (kn_direct_can_reduce(team, reduction)) {
        kn_direct_reduce(plan, team, reduction, KN_EVERYONE);
        return;
    }
    struct climb climb = start(plan, team, reduction, 0, true);
    const struct kn_data result = kn_reduction_data(reduction, reduction->output);
    if (!join_pair(&climb)) {
        kn_plan_receive_now(plan, team, team->me ^ 1, result);
        return;
    }
    if (!halve_and_reunite(&climb, true))
        for (int bit = 1; bit < climb.order.leaves; bit *= 2) {
            pass_on(&climb, agent(&climb, climb.leaf ^ bit), everything(&climb));
            take_in(&climb, agent(&climb, climb.leaf ^ bit), everything(&climb));
        }
    copy_to_output(&climb, everything(&climb));
    if (is_paired(&climb))
        kn_plan_send_now(plan, team, team->me ^ 1, result);
}

void kn_team_reduce(struct kn_plan *plan, const struct kn_team *team,
                    const struct kn_reduction *reduction, int root)
{
    if (kn_direct_can_reduce(team, reduction)) {
        kn_direct_reduce(plan, team, reduction, root);
        return;
    }
    struct climb climb = start(plan, team, reduction, root, team->me == root);
    if (!join_pair(&climb) || halve_and_reunite(&climb, false))
        return;
    const int from_root = climb.leaf ^ kn_order_leaf(climb.order, root);
    for (int bit = 1; bit < climb.order.leaves; bit *= 2) {
        int partner = agent(&climb, climb.leaf ^ bit);
        if (from_root & bit) {
            pass_on(&climb, partner, everything(&climb));
            kn_plan_wait(plan);
            return;
        }
        take_in(&climb, partner, everything(&climb));
    }
    copy_to_output(&climb, everything(&climb));
}

static struct range share_of(const struct kn_cuts *cuts, int member)
{
    return (struct range){(MPI_Count)kn_cut(cuts, member), (MPI_Count)kn_cut(cuts, member + 1)};
}

static void keep_share_of_whole(struct kn_plan *plan, const struct kn_team *team,
                                const struct kn_reduction *reduction, struct range share)
{
    struct kn_reduction whole = *reduction;
    whole.output = kn_plan_elements(plan, whole.type, whole.count);
    if (plan->halted)
        return;
    kn_team_allreduce(plan, team, &whole);
    const MPI_Count count = share.end - share.begin;
    kn_plan_copy(plan, kn_reduction_run(reduction, reduction->output, 0, count),
                 kn_reduction_run(&whole, whole.output, share.begin, count));
}

void kn_team_reduce_scatter(struct kn_plan *plan, const struct kn_team *team,
                            const struct kn_reduction *reduction, const struct kn_cuts *cuts)
{
    if (kn_op_is_users(reduction->op)) {
        keep_share_of_whole(plan, team, reduction, share_of(cuts, team->me));
        return;
    }
    if (kn_direct_can_reduce(team, reduction)) {
        kn_direct_reduce_scatter(plan, team, reduction, cuts);
        return;
    }
    struct climb climb = start(plan, team, reduction, 0, false);
    const struct kn_order order = climb.order;
    size_t *table = kn_plan_scratch(plan, ((size_t)order.leaves + 1) * sizeof *table);
    if (!table)
        return;
    for (int leaf = 0; leaf <= order.leaves; leaf++)
        table[leaf] = kn_cut(cuts, kn_order_rank(order, leaf));

    /* Halving leaves each leaf with the part of its mirror: the leaf with its bits reversed. */
    const int mirror = first_part(order, climb.leaf, order.leaves), me = team->me;
    if (join_pair(&climb)) {
        halve(&climb, &(struct kn_cuts){.table = table});
        for (int to = kn_order_rank(order, mirror); to < kn_order_rank(order, mirror + 1); to++)
            if (to != me)
                pass_on(&climb, to, share_of(cuts, to));
    }
    const struct range own = share_of(cuts, me);
    if (agent(&climb, mirror) == me)
        copy_to_output(&climb, own);
    else
        kn_plan_receive(plan, team, agent(&climb, mirror),
                        kn_data_of(reduction->output, own.end - own.begin, reduction->type));
    kn_plan_wait(plan);
}
