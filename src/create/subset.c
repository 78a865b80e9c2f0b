/* The constructors that are given the new group. */
#include "base/error.h"
#include "create/bytes.h"
#include "create/create.h"
#include "p2p/p2p.h"

int kn_comm_from_own_group(struct kn_comm *comm, struct kn_group *group, struct kn_comm **newcomm)
{
    uint64_t context_id = comm->base.rank == 0 ? kn_context_id_create() : 0;
    int rc = kn_bcast_bytes(&context_id, sizeof context_id, 0, comm);
    *newcomm = NULL;
    if (rc == MPI_SUCCESS && group->rank != MPI_UNDEFINED) {
        *newcomm = kn_comm_new(comm, group, NULL);
        kn_comm_open(*newcomm, context_id, 0);
    }
    kn_release(group);
    return rc;
}

static int check_subset(struct kn_comm *comm, const struct kn_group *group)
{
    int outsider = kn_group_first_rank(group, false, comm->group);
    if (outsider != MPI_UNDEFINED)
        return kn_fail(MPI_ERR_GROUP, "rank %d of group is not in the %s", outsider,
                       kn_comm_is_inter(comm) ? "local group of comm" : "group of comm");
    return MPI_SUCCESS;
}

int kn_comm_create(struct kn_comm *comm, struct kn_group *group, struct kn_comm **newcomm)
{
    KN_TRY(check_subset(comm, group));
    if (kn_comm_is_inter(comm))
        return kn_comm_split_wide(comm, group->rank == MPI_UNDEFINED ? KN_NO_COLOR : 0, group->rank,
                                  newcomm);
    return kn_comm_from_own_group(comm, kn_retain(group), newcomm);
}

/* From the group's rank 0, along a binomial tree. The group need not be all of `comm`. */
static int spread_context_id(struct kn_comm *comm, const struct kn_group *group, int tag,
                             uint64_t *context_id)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    struct kn_data message = kn_data_bytes(context_id, sizeof *context_id);
    struct kn_envelope envelope = {&comm->base, KN_SUBCONTEXT_SETUP, 0, tag};
    for (int64_t step = 1; step < group->procs.size; step *= 2) {
        bool sends = group->rank < step;
        int64_t partner = sends ? group->rank + step : group->rank - step;
        if (group->rank >= 2 * step || partner >= group->procs.size)
            continue;
        envelope.rank = kn_group_find(comm->group, kn_procs_at(&group->procs, (int)partner));
        KN_TRY(sends ? kn_transmit(&envelope, &message) : kn_receive(&envelope, &message, NULL));
    }
    return MPI_SUCCESS;
}

int kn_comm_create_group(struct kn_comm *comm, struct kn_group *group, int tag,
                         struct kn_comm **newcomm)
{
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    KN_TRY(check_subset(comm, group));
    *newcomm = NULL;
    if (group->rank == MPI_UNDEFINED)
        return MPI_SUCCESS;
    uint64_t context_id = group->rank == 0 ? kn_context_id_create() : 0;
    KN_TRY(spread_context_id(comm, group, tag, &context_id));
    *newcomm = kn_comm_new(comm, group, NULL);
    kn_comm_open(*newcomm, context_id, 0);
    return MPI_SUCCESS;
}
