/* The constructors that keep every member: duplicating, and merging an intercommunicator. */
#include "base/error.h"
#include "base/memory.h"
#include "comm/topology.h"
#include "core_api.h"
#include "create/bytes.h"
#include "create/create.h"
#include "fault/revoke.h"
#include "object/attribute.h"
#include "op/op.h"
#include "p2p/request.h"
#include "transport/foreign.h"

/* What rank 0 of a group tells everybody. */
struct leader_info {
    uint64_t context_id;
    /* For merging. */
    uint64_t high, job_id, job_rank;
};

struct infos {
    struct leader_info ours, theirs;
    /* `ours` at rank 0, and zeros elsewhere. */
    struct leader_info contribution;
};

/* Both collectives start at once, so that the nonblocking form keeps its place among the
 * communicator's collectives. `requests` is NULL for the blocking form. The first fails in both
 * groups if a member of either has died. */
static int share_leader_infos(struct kn_comm *comm, struct infos *infos,
                              struct kn_request *requests[2])
{
    if (comm->base.rank == 0) {
        infos->ours.context_id = kn_context_id_create();
        infos->contribution = infos->ours;
    }
    KN_HOLD(kn_endpoint_of(&comm->base));
    struct kn_type *type = kn_type_named(MPI_UINT64_T);
    const int count = sizeof(struct leader_info) / sizeof(uint64_t);
    struct kn_form form = {requests ? KN_NONBLOCKING : KN_BLOCKING, .request = requests};
    if (!kn_comm_is_inter(comm))
        return kn_share_words((uint64_t *)&infos->ours, count, comm, form);
    KN_TRY(kn_allreduce(&infos->contribution, &infos->theirs, count, type, kn_op_named(MPI_BOR),
                        comm, form));
    form.request = requests ? requests + 1 : NULL;
    return kn_bcast(&infos->ours, count, type, 0, comm->local, form);
}

static int keep_unless_failed(int rc, struct kn_comm *comm, struct kn_comm **out)
{
    *out = rc == MPI_SUCCESS ? comm : NULL;
    if (!*out)
        kn_release(comm);
    return rc;
}

int kn_comm_clone(struct kn_comm *comm, bool has_own_endpoint, struct kn_comm **clone)
{
    uint64_t context_id = 0;
    if (comm->base.rank == 0)
        context_id = has_own_endpoint ? kn_context_id_create() : kn_context_id_create_on(0);
    *clone = NULL;
    KN_TRY(kn_bcast_bytes(&context_id, sizeof context_id, 0, comm));
    *clone = kn_comm_new(NULL, comm->group, NULL);
    kn_comm_open(*clone, context_id, 0);
    return MPI_SUCCESS;
}

static struct kn_comm *new_duplicate(struct kn_comm *comm, struct kn_info *info)
{
    struct kn_comm *copy = kn_comm_new(comm, comm->group, comm->remote_group);
    if (comm->topology)
        kn_topology_attach(copy, kn_retain(comm->topology));
    kn_comm_set_info(copy, info);
    return copy;
}

/* Programs take it that all have the duplicate once one has, though that one may die at once and
 * another then revoke the parent. A fault that ends this barrier is too late to fail the call. */
static void await_other_members(struct kn_comm *comm)
{
    if (kn_comm_is_inter(comm) || !kn_constructor_synchronizes(comm->group))
        return;
    KN_HOLD(kn_endpoint_of(&comm->base));
    if (kn_barrier(comm, KN_BLOCKING_FORM) != MPI_SUCCESS)
        kn_forget_fault();
}

int kn_comm_dup_with_info(struct kn_comm *comm, struct kn_info *info, struct kn_comm **newcomm)
{
    struct kn_comm *copy = new_duplicate(comm, info);
    struct infos infos = {0};
    int rc = share_leader_infos(comm, &infos, NULL);
    if (rc == MPI_SUCCESS) {
        kn_comm_open(copy, infos.ours.context_id, infos.theirs.context_id);
        await_other_members(comm);
        rc = kn_attr_copy_all(&comm->base.object, &copy->base.object);
    }
    return keep_unless_failed(rc, copy, newcomm);
}

int kn_comm_dup(struct kn_comm *comm, struct kn_comm **newcomm)
{
    return kn_comm_dup_with_info(comm, NULL, newcomm);
}

struct idup {
    struct infos infos;
    struct kn_comm *copy;
    struct kn_request *request;
    int unfinished;
};

/* The user has its handle already. It can be freed, and any other use fails. */
static void open_revoked(struct kn_comm *comm)
{
    kn_comm_open(comm, kn_context_id_create_on(0), kn_context_id_create_on(0));
    KN_HOLD(kn_endpoint_of(&comm->base));
    kn_comm_revoke_locally(comm);
}

static void finish_idup_part(struct kn_request *part, void *argument)
{
    struct idup *idup = argument;
    if (part->status.error)
        idup->request->status.error = part->status.error;
    if (--idup->unfinished)
        return;
    if (idup->request->status.error)
        open_revoked(idup->copy);
    else
        kn_comm_open(idup->copy, idup->infos.ours.context_id, idup->infos.theirs.context_id);
    kn_request_complete(idup->request);
    kn_release(idup->copy);
    free(idup);
}

/* `whole` stays NULL if nothing has begun. */
static int start_idup(struct kn_comm *comm, struct kn_comm *copy, struct kn_request **whole)
{
    static const struct kn_request_class idup_class;
    KN_HOLD(kn_endpoint_of(&comm->base));
    struct idup *idup = KN_NEW(struct idup);
    struct kn_request *parts[2] = {NULL, NULL};
    int rc = share_leader_infos(comm, &idup->infos, parts);
    if (!parts[0]) {
        free(idup);
        return rc;
    }
    *whole = idup->request = kn_request_create(&idup_class, comm, NULL);
    idup->copy = kn_retain(copy);
    idup->unfinished = parts[1] ? 2 : 1;
    for (int i = 0; i < 2 && parts[i]; i++)
        kn_request_then(parts[i], finish_idup_part, idup);
    return rc;
}

int kn_comm_idup_with_info(struct kn_comm *comm, struct kn_info *info, struct kn_comm **newcomm,
                           struct kn_request **request)
{
    struct kn_comm *copy = new_duplicate(comm, info);
    struct kn_request *whole = NULL;
    int rc = start_idup(comm, copy, &whole);
    /* Last, so that a callback that fails here leaves no other process waiting. */
    if (rc == MPI_SUCCESS)
        rc = kn_attr_copy_all(&comm->base.object, &copy->base.object);
    if (rc == MPI_SUCCESS) {
        *request = whole;
    } else if (whole) {
        KN_HOLD(kn_endpoint_of(&comm->base));
        kn_request_then(whole, NULL, NULL);
    }
    return keep_unless_failed(rc, copy, newcomm);
}

int kn_comm_idup(struct kn_comm *comm, struct kn_comm **newcomm, struct kn_request **request)
{
    return kn_comm_idup_with_info(comm, NULL, newcomm, request);
}

static bool goes_first(const struct leader_info *ours, const struct leader_info *theirs)
{
    if (ours->high != theirs->high)
        return theirs->high;
    return kn_identity_precedes((struct kn_identity){ours->job_id, (int)ours->job_rank},
                                (struct kn_identity){theirs->job_id, (int)theirs->job_rank});
}

int kn_intercomm_merge(struct kn_comm *intercomm, int high, struct kn_comm **newintracomm)
{
    KN_TRY(kn_comm_check_inter("intercomm", intercomm, true));
    struct infos infos = {.ours = {.high = high != 0, kn_job.id, kn_job.rank}};
    KN_TRY(share_leader_infos(intercomm, &infos, NULL));

    struct kn_group *ours = intercomm->group, *theirs = intercomm->remote_group, *both;
    bool first = goes_first(&infos.ours, &infos.theirs);
    kn_group_union(first ? ours : theirs, first ? theirs : ours, &both);
    *newintracomm = kn_comm_new(intercomm, both, NULL);
    kn_release(both);
    kn_comm_open(*newintracomm, (first ? infos.ours : infos.theirs).context_id, 0);
    return MPI_SUCCESS;
}
