/* Prefix reductions. The order in which a rank's result combines depends on that rank alone. */
#include "base/error.h"
#include "coll/direct/direct.h"
#include "core_api.h"

/* After the step over `distance`, a member's result covers twice that many members. */
static void scan(struct kn_plan *plan, const struct kn_team *team,
                 const struct kn_reduction *reduction)
{
    const int me = team->me, size = team->ranks.size;
    void *arrivals = kn_plan_elements(plan, reduction->type, me ? reduction->count : 0);
    const void *partial = reduction->input;
    for (long distance = 1; distance < size; distance *= 2) {
        if (me + distance < size)
            kn_plan_send(plan, team, (int)(me + distance), kn_reduction_data(reduction, partial));
        if (me < distance)
            continue;
        kn_plan_receive_now(plan, team, (int)(me - distance),
                            kn_reduction_data(reduction, arrivals));
        kn_plan_combine(plan, reduction->op, reduction->type, reduction->count, arrivals, partial,
                        reduction->output);
        partial = reduction->output;
    }
    kn_plan_copy(plan, kn_reduction_data(reduction, reduction->output),
                 kn_reduction_data(reduction, partial));
}

/* Each rank passes its input up, and all but rank 0 scan what they got. */
static void exclusive_scan(struct kn_plan *plan, const struct kn_team *team,
                           const struct kn_reduction *reduction)
{
    const int me = team->me, size = team->ranks.size;
    if (me + 1 < size)
        kn_plan_send(plan, team, me + 1, kn_reduction_data(reduction, reduction->input));
    if (me == 0)
        return;
    struct kn_reduction shifted = *reduction;
    shifted.input = reduction->input == reduction->output
                        ? kn_plan_elements(plan, reduction->type, reduction->count)
                        : reduction->output;
    kn_plan_receive_now(plan, team, me - 1, kn_reduction_data(reduction, shifted.input));
    const struct kn_team rest = kn_team_strided(plan->comm, size - 1, 1, 1);
    scan(plan, &rest, &shifted);
}

static KN_NOINLINE int by_plan(enum kn_collective kind, const struct kn_reduction *reduction,
                               struct kn_comm *comm, struct kn_form form)
{
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, kind, 0);
    if (kn_reduction_is_empty(reduction))
        return kn_plan_end(&plan);
    const struct kn_reduction staged = kn_reduction_stage(&plan, reduction, true);
    if (plan.halted)
        return kn_plan_end(&plan);
    const struct kn_team team = kn_team_whole(comm, form);
    if (kn_direct_can_scan(&team, &staged))
        kn_direct_scan(&plan, &team, &staged, kind);
    else
        (kind == KN_SCAN ? scan : exclusive_scan)(&plan, &team, &staged);
    if (kind == KN_SCAN || team.me)
        kn_reduction_unstage(&plan, reduction, &staged, kn_reduction_bytes(reduction));
    return kn_plan_end(&plan);
}

KN_INLINE int run(enum kn_collective kind, struct kn_reduction reduction, struct kn_comm *comm,
                  struct kn_form form)
{
    if (kn_unlikely(kn_comm_is_inter(comm)))
        return kn_fail(MPI_ERR_COMM,
                       "comm is an intercommunicator, which has no prefix reductions");
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (direct && kn_direct_can_scan(direct, &reduction) && kn_direct_is_brief(direct, &reduction))
        return kn_direct_scan_briefly(direct, &reduction, kind);
    return by_plan(kind, &reduction, comm, form);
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
