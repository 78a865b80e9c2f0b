/* Gathering and scattering, each of which is the other run backwards. */
#include "coll/algorithms.h"
#include "coll/shm/shm.h"
#include "core_api.h"

enum flow { GATHER, SCATTER };

/* A tree saves the root's time on messages, but moves the data several times. */
enum { TREE_FROM_SIZE = 8, TREE_UP_TO_BYTES = 1024 };

static bool suits_tree(const struct kn_blocks *all, int size, size_t each)
{
    return all->shape == KN_BLOCKS_EVEN && size >= TREE_FROM_SIZE && each <= TREE_UP_TO_BYTES;
}

static void with_child(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
                       int child, struct kn_data data)
{
    (flow == GATHER ? kn_exec_receive : kn_exec_send)(exec, group, child, data);
}

static void with_parent(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
                        int parent, struct kn_data data)
{
    (flow == GATHER ? kn_exec_send_now : kn_exec_receive_now)(exec, group, parent, data);
}

/* `outer` is the side nearer the leaves. */
static void copy_along(struct kn_executor *exec, enum flow flow, struct kn_data outer,
                       struct kn_data inner)
{
    if (flow == GATHER)
        kn_exec_copy(exec, inner, outer);
    else
        kn_exec_copy(exec, outer, inner);
}

static void one_by_one(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
                       struct kn_data own, const struct kn_blocks *all, int root)
{
    if (root != MPI_ROOT && group->me != root) {
        with_parent(exec, flow, group, root, own);
        return;
    }
    for (int member = 0; member < group->ranks.size; member++) {
        if (member != root)
            with_child(exec, flow, group, member, kn_block(all, member));
        if ((member + 1) % KN_PEERS_AT_ONCE == 0)
            kn_exec_wait(exec);
    }
    kn_exec_wait(exec);
}

/* `packed` has the blocks of this member's subtree, its own first. */
static void with_children(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
                          struct kn_data packed, size_t each, long reach)
{
    for (size_t step = (size_t)reach / 2; step; step /= 2)
        if (step * each < packed.bytes)
            with_child(exec, flow, group, kn_subgroup_shift(group, group->me, (int)step),
                       kn_slice(packed, step * each, KN_MIN(2 * step * each, packed.bytes)));
    kn_exec_wait(exec);
}

static void with_root_buffer(struct kn_executor *exec, enum flow flow, struct kn_data packed,
                             size_t each, const struct kn_blocks *all, int root, int size)
{
    size_t wrap = (size_t)(size - root) * each;
    copy_along(exec, flow, kn_slice(packed, each, wrap),
               kn_blocks_run(all, root + 1, size - root - 1));
    copy_along(exec, flow, kn_slice(packed, wrap, packed.bytes), kn_blocks_run(all, 0, root));
}

static void by_tree(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
                    struct kn_data own, const struct kn_blocks *all, int root)
{
    const int size = group->ranks.size, place = kn_subgroup_shift(group, group->me, -root);
    const long reach = kn_binomial_reach(place, size), members = KN_MIN(reach, size - place);
    const size_t each = own.bytes;
    const struct kn_data packed = members > 1 ? kn_exec_buffer(exec, (size_t)members * each) : own;

    if (flow == GATHER) {
        with_children(exec, flow, group, packed, each, reach);
        kn_exec_copy(exec, packed, own);
    }
    if (place)
        with_parent(exec, flow, group, kn_subgroup_shift(group, group->me, (int)-reach), packed);
    else
        with_root_buffer(exec, flow, packed, each, all, root, size);
    if (flow == SCATTER) {
        with_children(exec, flow, group, packed, each, reach);
        if (place)
            kn_exec_copy(exec, own, packed);
    }
}

KN_INLINE int move_directly(enum flow flow, const struct kn_subgroup *group, struct kn_data own,
                            const struct kn_blocks *all, int root)
{
    return (flow == GATHER ? kn_shm_gather : kn_shm_scatter)(group, own, all, root);
}

static void move(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
                 struct kn_data own, const struct kn_blocks *all, int root)
{
    const bool even = all->shape == KN_BLOCKS_EVEN;
    if (even && !own.bytes)
        return;
    if (group->segment)
        kn_exec_note(exec, move_directly(flow, group, own, all, root));
    else if (suits_tree(all, group->ranks.size, own.bytes))
        by_tree(exec, flow, group, own, all, root);
    else
        one_by_one(exec, flow, group, own, all, root);
}

void kn_subgroup_gather(struct kn_executor *exec, const struct kn_subgroup *group,
                        struct kn_data own, const struct kn_blocks *all, int root)
{
    move(exec, GATHER, group, own, all, root);
}

void kn_subgroup_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                         struct kn_data own, const struct kn_blocks *all, int root)
{
    move(exec, SCATTER, group, own, all, root);
}

static struct kn_data room_at_first(struct kn_executor *exec, const struct kn_subgroup *group,
                                    size_t each)
{
    return kn_exec_buffer(exec, group->me ? 0 : each * (size_t)group->ranks.size);
}

struct kn_data kn_subgroup_gather_packed(struct kn_executor *exec, const struct kn_subgroup *group,
                                         struct kn_data own)
{
    const struct kn_data packed = room_at_first(exec, group, own.bytes);
    const struct kn_blocks blocks = kn_blocks_packed(packed, own.bytes);
    kn_exec_copy(exec, packed, own);
    kn_subgroup_gather(exec, group, own, &blocks, 0);
    return packed;
}

static void scatter_from_remote(struct kn_executor *exec, const struct kn_subgroup *local,
                                const struct kn_subgroup *remote, struct kn_data own, int root)
{
    const struct kn_data packed = room_at_first(exec, local, own.bytes);
    const struct kn_blocks blocks = kn_blocks_packed(packed, own.bytes);
    kn_exec_receive_now(exec, remote, root, packed);
    kn_subgroup_scatter(exec, local, own, &blocks, 0);
    kn_exec_copy(exec, own, packed);
}

/* Short blocks cross between the groups in one message. */
static void between_groups(struct kn_executor *exec, enum flow flow, struct kn_data own,
                           const struct kn_blocks *all, int root)
{
    const struct kn_subgroup local = kn_subgroup_of(exec->comm->local),
                             remote = kn_subgroup_of(exec->comm);
    if (root == MPI_ROOT) {
        if (suits_tree(all, remote.ranks.size, kn_block(all, 0).bytes))
            with_child(exec, flow, &remote, 0, kn_blocks_run(all, 0, remote.ranks.size));
        else
            one_by_one(exec, flow, &remote, own, all, root);
    } else if (!suits_tree(all, local.ranks.size, own.bytes)) {
        with_parent(exec, flow, &remote, root, own);
    } else if (flow == GATHER) {
        kn_exec_send(exec, &remote, root, kn_subgroup_gather_packed(exec, &local, own));
    } else {
        scatter_from_remote(exec, &local, &remote, own, root);
    }
}

static void within_group(struct kn_executor *exec, enum flow flow, struct kn_data own,
                         bool in_place, const struct kn_blocks *all, int root)
{
    const struct kn_subgroup group = kn_subgroup_whole(exec->comm, exec->form);
    exec->takes_short = kn_front_end.has_lax_counts && !suits_tree(all, group.ranks.size, 0);
    if (group.me != root) {
        move(exec, flow, &group, own, all, root);
        return;
    }
    const struct kn_data block = kn_block(all, root);
    if (flow == GATHER && !in_place)
        kn_exec_deliver(exec, block, own);
    move(exec, flow, &group, block, all, root);
    if (flow == SCATTER && !in_place)
        kn_exec_deliver(exec, own, block);
}

static KN_NOINLINE int with_executor(enum flow flow, struct kn_data own, bool in_place,
                                     const struct kn_blocks *all, int root, struct kn_comm *comm,
                                     struct kn_form form)
{
    if (!kn_comm_is_inter(comm) && root == comm->base.rank)
        KN_TRY(kn_coll_check_apart(comm, form, kn_block(all, root), own));
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, form, flow == GATHER ? KN_GATHER : KN_SCATTER, root);
    if (!kn_comm_is_inter(comm))
        within_group(&exec, flow, own, in_place, all, root);
    else if (root != MPI_PROC_NULL)
        between_groups(&exec, flow, own, all, root);
    return kn_exec_end(&exec);
}

KN_INLINE int run(enum flow flow, const void *buffer, MPI_Count count, struct kn_type *type,
                  struct kn_blocks all, int root, struct kn_comm *comm, struct kn_form form)
{
    const struct kn_data own = kn_data_if_any(buffer, count, type);
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (shm &&
        (root == shm->me ? kn_coll_is_deliverable(kn_block(&all, root), own) : own.bytes > 0))
        return move_directly(flow, shm, own, &all, root);
    if (!own.bytes && kn_coll_may_skip(comm, form) &&
        (root == comm->base.rank ? kn_blocks_are_evenly_empty(&all) : all.shape == KN_BLOCKS_EVEN))
        return MPI_SUCCESS;
    return with_executor(flow, own, buffer == MPI_IN_PLACE, &all, root, comm, form);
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
