/* Prefix reductions. The order in which a rank's result combines depends on that rank alone. */
#include "base/error.h"
#include "coll/shm/shm.h"
#include "core_api.h"

/* After the step over `distance`, a member's result covers twice that many members. */
static void recursive_doubling_scan(struct kn_executor *exec, const struct kn_subgroup *group,
                                    const struct kn_reduction *reduction)
{
    const int me = group->me, size = group->ranks.size;
    void *received = kn_exec_elements(exec, reduction->type, me ? reduction->count : 0);
    const void *partial = reduction->input;
    for (long distance = 1; distance < size; distance *= 2) {
        if (me + distance < size)
            kn_exec_send(exec, group, (int)(me + distance), kn_reduction_data(reduction, partial));
        if (me < distance)
            continue;
        kn_exec_receive_now(exec, group, (int)(me - distance),
                            kn_reduction_data(reduction, received));
        kn_exec_combine(exec, reduction->op, reduction->type, reduction->count, received, partial,
                        reduction->output);
        partial = reduction->output;
    }
    kn_exec_copy(exec, kn_reduction_data(reduction, reduction->output),
                 kn_reduction_data(reduction, partial));
}

/* Each rank passes its input up, and all but rank 0 scan what they got. */
static void recursive_doubling_exscan(struct kn_executor *exec, const struct kn_subgroup *group,
                                      const struct kn_reduction *reduction)
{
    const int me = group->me, size = group->ranks.size;
    if (me + 1 < size)
        kn_exec_send(exec, group, me + 1, kn_reduction_data(reduction, reduction->input));
    if (me == 0)
        return;
    struct kn_reduction shifted = *reduction;
    shifted.input = reduction->input == reduction->output
                        ? kn_exec_elements(exec, reduction->type, reduction->count)
                        : reduction->output;
    kn_exec_receive_now(exec, group, me - 1, kn_reduction_data(reduction, shifted.input));
    const struct kn_subgroup rest = kn_subgroup_strided(exec->comm, size - 1, 1, 1);
    recursive_doubling_scan(exec, &rest, &shifted);
}

KN_INLINE enum kn_algorithm algorithm_for(const struct kn_subgroup *group,
                                          const struct kn_reduction *reduction)
{
    return kn_choose_scan_algorithm(group, kn_reduction_bytes(reduction),
                                    kn_op_is_users(reduction->op));
}

static void scan(struct kn_executor *exec, const struct kn_coll_args *args)
{
    const struct kn_reduction *reduction = args->reduction;
    if (kn_reduction_is_empty(reduction))
        return;
    const struct kn_reduction staged = kn_reduction_stage(exec, reduction, true);
    if (exec->halted)
        return;
    const struct kn_subgroup group = kn_subgroup_whole(exec, exec->comm);
    const enum kn_algorithm algorithm = kn_exec_use(exec, algorithm_for(&group, &staged));
    if (kn_algorithm_is_shm(algorithm))
        KN_EXEC_ON_SEGMENT(exec, &group, kn_shm_scan(exec, algorithm, &group, &staged, args->kind));
    else if (args->kind == KN_SCAN)
        recursive_doubling_scan(exec, &group, &staged);
    else
        recursive_doubling_exscan(exec, &group, &staged);
    if (args->kind == KN_SCAN || group.me)
        kn_reduction_unstage(exec, reduction, &staged, kn_reduction_bytes(reduction));
}

KN_INLINE int run(enum kn_collective kind, struct kn_reduction reduction, struct kn_comm *comm,
                  struct kn_form form)
{
    if (kn_unlikely(kn_comm_is_inter(comm)))
        return kn_fail(MPI_ERR_COMM,
                       "comm is an intercommunicator, which has no prefix reductions");
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (shm && algorithm_for(shm, &reduction) == KN_SHM_FLAT &&
        kn_shm_flat_needs_no_scratch(&reduction))
        return kn_shm_flat_scan(shm, &reduction, kind);
    return kn_coll_run(scan, &(struct kn_coll_args){kind, .reduction = &reduction}, comm, form);
}

int kn_scan(const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype,
            struct kn_op *op, struct kn_comm *comm, struct kn_form form)
{
    KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, count));
    return run(KN_SCAN, kn_reduction_of(sendbuf, recvbuf, count, datatype, op), comm, form);
}

int kn_exscan(const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype,
              struct kn_op *op, struct kn_comm *comm, struct kn_form form)
{
    KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, count));
    return run(KN_EXSCAN, kn_reduction_of(sendbuf, recvbuf, count, datatype, op), comm, form);
}
