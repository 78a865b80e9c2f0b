#include "coll/algorithms.h"
#include "coll/direct/direct.h"
#include "core_api.h"

/* From this many bytes for each member, scattering and sharing beats the tree. */
enum { LONG_PART = 16 << 10 };

/* With `cuts`, a subtree gets its members' parts of the data alone. */
static struct kn_data subtree_data(struct kn_data data, const struct kn_cuts *cuts, long place,
                                   long reach, int size)
{
    if (!cuts)
        return data;
    return kn_slice(data, kn_cut(cuts, (int)place), kn_cut(cuts, (int)KN_MIN(place + reach, size)));
}

static void descend(struct kn_plan *plan, const struct kn_team *team, struct kn_data data,
                    const struct kn_cuts *cuts, int root)
{
    const int size = team->ranks.size, place = kn_team_shift(team, team->me, -root);
    const long reach = kn_binomial_reach(place, size);
    if (place)
        kn_plan_receive_now(plan, team, kn_team_shift(team, team->me, (int)-reach),
                            subtree_data(data, cuts, place, reach, size));
    for (long step = reach / 2; step; step /= 2)
        if (place + step < size)
            kn_plan_send(plan, team, kn_team_shift(team, team->me, (int)step),
                         subtree_data(data, cuts, place + step, step, size));
    kn_plan_wait(plan);
}

static void scatter_and_share(struct kn_plan *plan, const struct kn_team *team, struct kn_data data,
                              int root)
{
    const struct kn_sharing sharing = {.whole = data.type ? kn_plan_buffer(plan, data.bytes) : data,
                                       .cuts = kn_cuts_even(data.bytes, team->ranks.size),
                                       .first = root,
                                       .first_has_all = true};
    plan->takes_short = false;
    if (team->me == root)
        kn_plan_copy(plan, sharing.whole, data);
    descend(plan, team, sharing.whole, &sharing.cuts, root);
    kn_team_share(plan, team, &sharing);
    if (team->me != root)
        kn_plan_copy(plan, data, sharing.whole);
}

void kn_team_bcast(struct kn_plan *plan, const struct kn_team *team, struct kn_data data, int root)
{
    if (!data.bytes)
        return;
    if (team->board)
        kn_plan_note(plan, kn_direct_bcast(team, data, root));
    /* Up to four members, the tree's root sends no more than it would otherwise. */
    else if (team->ranks.size > 4 && data.bytes >= (size_t)team->ranks.size * LONG_PART)
        scatter_and_share(plan, team, data, root);
    else
        descend(plan, team, data, NULL, root);
}

void kn_intra_bcast(struct kn_plan *plan, struct kn_comm *comm, struct kn_data data, int root)
{
    const struct kn_tiers *tiers = kn_tiers_of(comm);
    if (!tiers->tiered) {
        const struct kn_team team = kn_team_whole(comm, plan->form);
        kn_team_bcast(plan, &team, data, root);
        return;
    }
    struct kn_team leaders = tiers->leaders;
    leaders.has_deputy = true;
    leaders.absent = kn_tiers_node_of(tiers, root);
    leaders.deputy = root;
    int leader = leaders.absent == leaders.me ? kn_tiers_place_of(tiers, root) : 0;
    const struct kn_team *node = kn_team_node(comm, plan->form);
    if (node->me == leader)
        kn_team_bcast(plan, &leaders, data, leaders.absent);
    kn_team_bcast(plan, node, data, leader);
}

static void inter_bcast(struct kn_plan *plan, struct kn_comm *comm, struct kn_data data, int root)
{
    const struct kn_team remote = kn_team_of(comm);
    if (root == MPI_ROOT) {
        kn_plan_send(plan, &remote, 0, data);
    } else if (root != MPI_PROC_NULL) {
        if (comm->base.rank == 0)
            kn_plan_receive_now(plan, &remote, root, data);
        kn_intra_bcast(plan, comm->local, data, 0);
    }
}

int kn_bcast(void *buffer, MPI_Count count, struct kn_type *datatype, int root,
             struct kn_comm *comm, struct kn_form form)
{
    const struct kn_data data = kn_data_if_any(buffer, count, datatype);
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (kn_unlikely(!data.bytes) && kn_coll_may_skip(comm, form))
        return MPI_SUCCESS;
    if (direct)
        return kn_direct_bcast(direct, data, root);
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, KN_BCAST, root);
    plan.takes_short = kn_front_end.has_lax_counts;
    (kn_comm_is_inter(comm) ? inter_bcast : kn_intra_bcast)(&plan, comm, data, root);
    return kn_plan_end(&plan);
}
