/* Gathering and scattering, each of which is the other run backwards. */
#include "coll/algorithms.h"
#include "coll/shm/shm.h"
#include "core_api.h"

enum flow { GATHER, SCATTER };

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

static void linear(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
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

static void binomial(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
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

KN_INLINE enum kn_algorithm algorithm_for(const struct kn_subgroup *group,
                                          const struct kn_blocks *all, size_t block_bytes)
{
    return kn_choose_gather_algorithm(group, all->shape == KN_BLOCKS_EVEN, block_bytes);
}

KN_INLINE int through_segment(struct kn_executor *exec, enum flow flow,
                              const struct kn_subgroup *group, struct kn_data own,
                              const struct kn_blocks *all, int root)
{
    return flow == GATHER ? kn_shm_gather(exec, group, own, all, root)
                          : kn_shm_scatter(exec, group, own, all, root);
}

static void move(struct kn_executor *exec, enum flow flow, const struct kn_subgroup *group,
                 struct kn_data own, const struct kn_blocks *all, int root)
{
    switch (kn_exec_use(exec, algorithm_for(group, all, own.bytes))) {
    case KN_SHM_PIPELINE:
        KN_EXEC_ON_SEGMENT(exec, group, through_segment(exec, flow, group, own, all, root));
        break;
    case KN_SHM_TIERED:
        KN_EXEC_ON_SEGMENT(exec, group,
                           (flow == GATHER ? kn_shm_tiered_gather
                                           : kn_shm_tiered_scatter)(exec, group, own, all, root));
        break;
    case KN_BINOMIAL:
        binomial(exec, flow, group, own, all, root);
        break;
    case KN_LINEAR:
        linear(exec, flow, group, own, all, root);
        break;
    default:
        break;
    }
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

static struct kn_data buffer_at_first(struct kn_executor *exec, const struct kn_subgroup *group,
                                      size_t each)
{
    return kn_exec_buffer(exec, group->me ? 0 : each * (size_t)group->ranks.size);
}

struct kn_data kn_subgroup_gather_packed(struct kn_executor *exec, const struct kn_subgroup *group,
                                         struct kn_data own)
{
    const struct kn_data packed = buffer_at_first(exec, group, own.bytes);
    const struct kn_blocks blocks = kn_blocks_packed(packed, own.bytes);
    kn_exec_copy(exec, packed, own);
    kn_subgroup_gather(exec, group, own, &blocks, 0);
    return packed;
}

static void scatter_from_remote(struct kn_executor *exec, const struct kn_subgroup *local,
                                const struct kn_subgroup *remote, struct kn_data own, int root)
{
    const struct kn_data packed = buffer_at_first(exec, local, own.bytes);
    const struct kn_blocks blocks = kn_blocks_packed(packed, own.bytes);
    kn_exec_receive_now(exec, remote, root, packed);
    kn_subgroup_scatter(exec, local, own, &blocks, 0);
    kn_exec_copy(exec, own, packed);
}

static enum flow flow_of(const struct kn_coll_args *args)
{
    return args->kind == KN_GATHER ? GATHER : SCATTER;
}

/* Blocks that take a tree within their group cross between the groups in one message. */
static void between_groups(struct kn_executor *exec, const struct kn_coll_args *args)
{
    const enum flow flow = flow_of(args);
    const struct kn_subgroup local = kn_subgroup_of(exec->comm->local);
    const struct kn_subgroup remote = kn_subgroup_of(exec->comm);
    const struct kn_blocks *all = args->all;
    const struct kn_data own = *args->own;
    if (args->root == MPI_PROC_NULL)
        return;
    if (args->root == MPI_ROOT) {
        if (kn_exec_use(exec, algorithm_for(&remote, all, kn_block(all, 0).bytes)) == KN_BINOMIAL)
            with_child(exec, flow, &remote, 0, kn_blocks_run(all, 0, remote.ranks.size));
        else
            linear(exec, flow, &remote, own, all, MPI_ROOT);
    } else if (kn_exec_use(exec, algorithm_for(&local, all, own.bytes)) != KN_BINOMIAL) {
        with_parent(exec, flow, &remote, args->root, own);
    } else if (flow == GATHER) {
        kn_exec_send(exec, &remote, args->root, kn_subgroup_gather_packed(exec, &local, own));
    } else {
        scatter_from_remote(exec, &local, &remote, own, args->root);
    }
}

static void within_group(struct kn_executor *exec, const struct kn_coll_args *args)
{
    const enum flow flow = flow_of(args);
    const struct kn_subgroup group = kn_subgroup_whole(exec, exec->comm);
    const struct kn_blocks *all = args->all;
    exec->takes_short = kn_front_end.has_lax_counts &&
                        !kn_gather_may_take_tree(&group, all->shape == KN_BLOCKS_EVEN);
    if (group.me != args->root) {
        move(exec, flow, &group, *args->own, all, args->root);
        return;
    }
    const struct kn_data block = kn_block(all, args->root);
    if (flow == GATHER && !args->in_place)
        kn_exec_deliver(exec, block, *args->own);
    move(exec, flow, &group, block, all, args->root);
    if (flow == SCATTER && !args->in_place)
        kn_exec_deliver(exec, *args->own, block);
}

static KN_NOINLINE int with_executor(enum flow flow, struct kn_data own, bool in_place,
                                     const struct kn_blocks *all, int root, struct kn_comm *comm,
                                     struct kn_form form)
{
    if (!kn_comm_is_inter(comm) && root == comm->base.rank)
        KN_TRY(kn_coll_check_apart(comm, form, kn_block(all, root), own));
    const struct kn_coll_args args = {flow == GATHER ? KN_GATHER : KN_SCATTER, root, in_place, &own,
                                      .all = all};
    return kn_coll_run(kn_comm_is_inter(comm) ? between_groups : within_group, &args, comm, form);
}

KN_INLINE int run(enum flow flow, const void *buffer, MPI_Count count, struct kn_type *type,
                  struct kn_blocks all, int root, struct kn_comm *comm, struct kn_form form)
{
    const struct kn_data own = kn_data_if_any(buffer, count, type);
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (shm && (root != shm->me || kn_coll_is_deliverable(kn_block(&all, root), own)) &&
        algorithm_for(shm, &all, own.bytes) == KN_SHM_PIPELINE)
        return through_segment(NULL, flow, shm, own, &all, root);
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
