/* Prefix reductions. The order in which a rank's result combines depends on that rank alone. */
#include "base/error.h"
#include "coll/shm/shm.h"
#include "core_api.h"

/* After the step over `distance`, a member's result covers twice that many members. */
static void scan(struct kn_executor *exec, const struct kn_subgroup *group,
                 const struct kn_reduction *reduction)
{
    const int me = group->me, size = group->ranks.size;
    void *arrivals = kn_exec_elements(exec, reduction->type, me ? reduction->count : 0);
    const void *partial = reduction->input;
    for (long distance = 1; distance < size; distance *= 2) {
        if (me + distance < size)
            kn_exec_send(exec, group, (int)(me + distance), kn_reduction_data(reduction, partial));
        if (me < distance)
            continue;
        kn_exec_receive_now(exec, group, (int)(me - distance),
                            kn_reduction_data(reduction, arrivals));
        kn_exec_combine(exec, reduction->op, reduction->type, reduction->count, arrivals, partial,
                        reduction->output);
        partial = reduction->output;
    }
    kn_exec_copy(exec, kn_reduction_data(reduction, reduction->output),
                 kn_reduction_data(reduction, partial));
}

/* Each rank passes its input up, and all but rank 0 scan what they got. */
static void exclusive_scan(struct kn_executor *exec, const struct kn_subgroup *group,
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
    scan(exec, &rest, &shifted);
}

static KN_NOINLINE int with_executor(enum kn_collective kind, const struct kn_reduction *reduction,
                                     struct kn_comm *comm, struct kn_form form)
{
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, form, kind, 0);
    if (kn_reduction_is_empty(reduction))
        return kn_exec_end(&exec);
    const struct kn_reduction staged = kn_reduction_stage(&exec, reduction, true);
    if (exec.halted)
        return kn_exec_end(&exec);
    const struct kn_subgroup group = kn_subgroup_whole(comm, form);
    if (kn_shm_can_scan(&group, &staged))
        kn_shm_scan(&exec, &group, &staged, kind);
    else
        (kind == KN_SCAN ? scan : exclusive_scan)(&exec, &group, &staged);
    if (kind == KN_SCAN || group.me)
        kn_reduction_unstage(&exec, reduction, &staged, kn_reduction_bytes(reduction));
    return kn_exec_end(&exec);
}

KN_INLINE int run(enum kn_collective kind, struct kn_reduction reduction, struct kn_comm *comm,
                  struct kn_form form)
{
    if (kn_unlikely(kn_comm_is_inter(comm)))
        return kn_fail(MPI_ERR_COMM,
                       "comm is an intercommunicator, which has no prefix reductions");
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (shm && kn_shm_can_scan(shm, &reduction) && kn_shm_is_short(shm, &reduction))
        return kn_shm_scan_short(shm, &reduction, kind);
    return with_executor(kind, &reduction, comm, form);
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
