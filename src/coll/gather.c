/* Gathering and scattering, each of which is the other run backwards. */
#include "coll/algorithms.h"
#include "coll/direct/direct.h"
#include "core_api.h"

enum flow { GATHER, SCATTER };

/* A tree saves the root's time on messages, but moves the data several times. */
enum { TREE_FROM_SIZE = 8, TREE_UP_TO_BYTES = 1024 };

static bool suits_tree(const struct kn_blocks *all, int size, size_t each)
{
    return all->shape == KN_BLOCKS_EVEN && size >= TREE_FROM_SIZE && each <= TREE_UP_TO_BYTES;
}

static void with_child(struct kn_plan *plan, enum flow flow, const struct kn_team *team, int child,
                       struct kn_data data)
{
    (flow == GATHER ? kn_plan_receive : kn_plan_send)(plan, team, child, data);
}

static void with_parent(struct kn_plan *plan, enum flow flow, const struct kn_team *team,
                        int parent, struct kn_data data)
{
    (flow == GATHER ? kn_plan_send_now : kn_plan_receive_now)(plan, team, parent, data);
}

/* `outer` is the side nearer the leaves. */
static void copy_along(struct kn_plan *plan, enum flow flow, struct kn_data outer,
                       struct kn_data inner)
{
    if (flow == GATHER)
        kn_plan_copy(plan, inner, outer);
    else
        kn_plan_copy(plan, outer, inner);
}

static void one_by_one(struct kn_plan *plan, enum flow flow, const struct kn_team *team,
                       struct kn_data own, const struct kn_blocks *all, int root)
{
    if (root != MPI_ROOT && team->me != root) {
        with_parent(plan, flow, team, root, own);
        return;
    }
    for (int member = 0; member < team->ranks.size; member++) {
        if (member != root)
            with_child(plan, flow, team, member, kn_block(all, member));
        if ((member + 1) % KN_PLAN_WINDOW == 0)
            kn_plan_wait(plan);
    }
    kn_plan_wait(plan);
}

/* `packed` has the blocks of this member's subtree, its own first. */
static void with_children(struct kn_plan *plan, enum flow flow, const struct kn_team *team,
                          struct kn_data packed, size_t each, long reach)
{
    for (size_t step = (size_t)reach / 2; step; step /= 2)
        if (step * each < packed.bytes)
            with_child(plan, flow, team, kn_team_shift(team, team->me, (int)step),
                       kn_slice(packed, step * each, KN_MIN(2 * step * each, packed.bytes)));
    kn_plan_wait(plan);
}

static void with_root_buffer(struct kn_plan *plan, enum flow flow, struct kn_data packed,
                             size_t each, const struct kn_blocks *all, int root, int size)
{
    size_t wrap = (size_t)(size - root) * each;
    copy_along(plan, flow, kn_slice(packed, each, wrap),
               kn_blocks_run(all, root + 1, size - root - 1));
    copy_along(plan, flow, kn_slice(packed, wrap, packed.bytes), kn_blocks_run(all, 0, root));
}

static void by_tree(struct kn_plan *plan, enum flow flow, const struct kn_team *team,
                    struct kn_data own, const struct kn_blocks *all, int root)
{
    const int size = team->ranks.size, place = kn_team_shift(team, team->me, -root);
    const long reach = kn_binomial_reach(place, size), members = KN_MIN(reach, size - place);
    const size_t each = own.bytes;
    const struct kn_data packed = members > 1 ? kn_plan_buffer(plan, (size_t)members * each) : own;

    if (flow == GATHER) {
        with_children(plan, flow, team, packed, each, reach);
        kn_plan_copy(plan, packed, own);
    }
    if (place)
        with_parent(plan, flow, team, kn_team_shift(team, team->me, (int)-reach), packed);
    else
        with_root_buffer(plan, flow, packed, each, all, root, size);
    if (flow == SCATTER) {
        with_children(plan, flow, team, packed, each, reach);
        if (place)
            kn_plan_copy(plan, own, packed);
    }
}

KN_INLINE int move_directly(enum flow flow, const struct kn_team *team, struct kn_data own,
                            const struct kn_blocks *all, int root)
{
    return (flow == GATHER ? kn_direct_gather : kn_direct_scatter)(team, own, all, root);
}

static void move(struct kn_plan *plan, enum flow flow, const struct kn_team *team,
                 struct kn_data own, const struct kn_blocks *all, int root)
{
    const bool even = all->shape == KN_BLOCKS_EVEN;
    if (even && !own.bytes)
        return;
    if (team->board)
        kn_plan_note(plan, move_directly(flow, team, own, all, root));
    else if (suits_tree(all, team->ranks.size, own.bytes))
        by_tree(plan, flow, team, own, all, root);
    else
        one_by_one(plan, flow, team, own, all, root);
}

void kn_team_gather(struct kn_plan *plan, const struct kn_team *team, struct kn_data own,
                    const struct kn_blocks *all, int root)
{
    move(plan, GATHER, team, own, all, root);
}

void kn_team_scatter(struct kn_plan *plan, const struct kn_team *team, struct kn_data own,
                     const struct kn_blocks *all, int root)
{
    move(plan, SCATTER, team, own, all, root);
}

static struct kn_data room_at_first(struct kn_plan *plan, const struct kn_team *team, size_t each)
{
    return kn_plan_buffer(plan, team->me ? 0 : each * (size_t)team->ranks.size);
}

struct kn_data kn_team_gather_packed(struct kn_plan *plan, const struct kn_team *team,
                                     struct kn_data own)
{
    const struct kn_data packed = room_at_first(plan, team, own.bytes);
    const struct kn_blocks blocks = kn_blocks_packed(packed, own.bytes);
    kn_plan_copy(plan, packed, own);
    kn_team_gather(plan, team, own, &blocks, 0);
    return packed;
}

static void scatter_from_remote(struct kn_plan *plan, const struct kn_team *local,
                                const struct kn_team *remote, struct kn_data own, int root)
{
    const struct kn_data packed = room_at_first(plan, local, own.bytes);
    const struct kn_blocks blocks = kn_blocks_packed(packed, own.bytes);
    kn_plan_receive_now(plan, remote, root, packed);
    kn_team_scatter(plan, local, own, &blocks, 0);
    kn_plan_copy(plan, own, packed);
}

/* Short blocks cross between the groups in one message. */
static void between_groups(struct kn_plan *plan, enum flow flow, struct kn_data own,
                           const struct kn_blocks *all, int root)
{
    const struct kn_team local = kn_team_of(plan->comm->local), remote = kn_team_of(plan->comm);
    if (root == MPI_ROOT) {
        if (suits_tree(all, remote.ranks.size, kn_block(all, 0).bytes))
            with_child(plan, flow, &remote, 0, kn_blocks_run(all, 0, remote.ranks.size));
        else
            one_by_one(plan, flow, &remote, own, all, root);
    } else if (!suits_tree(all, local.ranks.size, own.bytes)) {
        with_parent(plan, flow, &remote, root, own);
    } else if (flow == GATHER) {
        kn_plan_send(plan, &remote, root, kn_team_gather_packed(plan, &local, own));
    } else {
        scatter_from_remote(plan, &local, &remote, own, root);
    }
}

static void within_group(struct kn_plan *plan, enum flow flow, struct kn_data own, bool in_place,
                         const struct kn_blocks *all, int root)
{
    const struct kn_team team = kn_team_whole(plan->comm, plan->form);
    plan->takes_short = kn_front_end.has_lax_counts && !suits_tree(all, team.ranks.size, 0);
    if (team.me != root) {
        move(plan, flow, &team, own, all, root);
        return;
    }
    const struct kn_data block = kn_block(all, root);
    if (flow == GATHER && !in_place)
        kn_plan_deliver(plan, block, own);
    move(plan, flow, &team, block, all, root);
    if (flow == SCATTER && !in_place)
        kn_plan_deliver(plan, own, block);
}

static KN_NOINLINE int by_plan(enum flow flow, struct kn_data own, bool in_place,
                               const struct kn_blocks *all, int root, struct kn_comm *comm,
                               struct kn_form form)
{
    if (!kn_comm_is_inter(comm) && root == comm->base.rank)
        KN_TRY(kn_coll_check_apart(comm, form, kn_block(all, root), own));
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, flow == GATHER ? KN_GATHER : KN_SCATTER, root);
    if (!kn_comm_is_inter(comm))
        within_group(&plan, flow, own, in_place, all, root);
    else if (root != MPI_PROC_NULL)
        between_groups(&plan, flow, own, all, root);
    return kn_plan_end(&plan);
}

KN_INLINE int run(enum flow flow, const void *buffer, MPI_Count count, struct kn_type *type,
                  struct kn_blocks all, int root, struct kn_comm *comm, struct kn_form form)
{
    const struct kn_data own = kn_data_if_any(buffer, count, type);
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (direct &&
        (root == direct->me ? kn_coll_is_deliverable(kn_block(&all, root), own) : own.bytes > 0))
        return move_directly(flow, direct, own, &all, root);
    if (!own.bytes && kn_coll_may_skip(comm, form) &&
        (root == comm->base.rank ? kn_blocks_are_evenly_empty(&all) : all.shape == KN_BLOCKS_EVEN))
        return MPI_SUCCESS;
    return by_plan(flow, own, buffer == MPI_IN_PLACE, &all, root, comm, form);
}

int kn_gather(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype, void *recvbuf,
              MPI_Count recvcount, struct kn_type *recvtype, int root, struct kn_comm *comm,
              struct kn_form form)
{
    return run(GATHER, sendbuf, sendcount, sendtype, kn_blocks_even(recvbuf, recvcount, recvtype),
               root, comm, form);
}

int kn_gatherv(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype, void *recvbuf,
               struct kn_counts recvcounts, struct kn_counts displs, struct kn_type *recvtype,
               int root, struct kn_comm *comm, struct kn_form form)
{
    return run(GATHER, sendbuf, sendcount, sendtype,
               kn_blocks_varying(recvbuf, recvcounts, displs, recvtype), root, comm, form);
}

int kn_scatter(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype, void *recvbuf,
               MPI_Count recvcount, struct kn_type *recvtype, int root, struct kn_comm *comm,
               struct kn_form form)
{
    return run(SCATTER, recvbuf, recvcount, recvtype, kn_blocks_even(sendbuf, sendcount, sendtype),
               root, comm, form);
}

int kn_scatterv(const void *sendbuf, struct kn_counts sendcounts, struct kn_counts displs,
                struct kn_type *sendtype, void *recvbuf, MPI_Count recvcount,
                struct kn_type *recvtype, int root, struct kn_comm *comm, struct kn_form form)
{
    return run(SCATTER, recvbuf, recvcount, recvtype,
               kn_blocks_varying(sendbuf, sendcounts, displs, sendtype), root, comm, form);
}
