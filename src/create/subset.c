/* The constructors that are given the new group. */
#include <limits.h>

#include "base/error.h"
#include "base/hash.h"
#include "coll/algorithms.h"
#include "coll/fault.h"
#include "create/create.h"
#include "object/error_class.h"
#include "transport/failure.h"
#include "transport/foreign.h"
#include "wireup/failed.h"

int kn_share_words(uint64_t *words, int count, struct kn_comm *comm, struct kn_form form)
{
    struct kn_type *type = kn_type_named(MPI_UINT64_T);
    return kn_constructor_synchronizes(comm->group)
               ? kn_allreduce(MPI_IN_PLACE, words, count, type, kn_op_named(MPI_BOR), comm, form)
               : kn_bcast(words, count, type, 0, comm, form);
}

uint64_t kn_group_hash(uint64_t hash, const struct kn_group *group)
{
    for (int rank = 0; rank < group->procs.size; rank++) {
        struct kn_identity member = kn_identity_of(kn_procs_at(&group->procs, rank));
        hash = kn_hash_number(hash, member.job + (uint64_t)member.rank);
    }
    return hash;
}

static int share_context_id(struct kn_comm *comm, uint64_t *context_id)
{
    *context_id = comm->base.rank == 0 ? kn_context_id_create() : 0;
    KN_HOLD(kn_endpoint_of(&comm->base));
    return kn_share_words(context_id, 1, comm, KN_BLOCKING_FORM);
}

int kn_comm_from_own_group(struct kn_comm *comm, struct kn_group *group, struct kn_comm **newcomm)
{
    uint64_t context_id;
    int rc = share_context_id(comm, &context_id);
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

/* A call of MPI_Comm_create_group. Failures outside its group do not affect it. */
struct group_call {
    struct kn_comm *comm;
    struct kn_group *group;
    int tag, error;
    uint64_t context_id;
};

/* As a collective would, it ends even if a live member never comes. */
static bool has_fault(const struct group_call *call)
{
    const struct kn_comm_base *comm = &call->comm->base;
    if (!kn_comm_fault(comm) || kn_comm_base_is_revoked(comm))
        return kn_comm_fault(comm);
    for (int place = 0; place < kn_old_failure_count(); place++)
        if (kn_group_find(call->group, kn_failed_at(place)->proc) != MPI_UNDEFINED)
            return true;
    return false;
}

/* After an error the member goes on with empty messages, so that the others fail too. */
static void pass(struct group_call *call, int64_t partner, bool sends)
{
    struct kn_comm_base *comm = &call->comm->base;
    const int proc = kn_procs_at(&call->group->procs, (int)partner);
    const struct kn_envelope envelope = {comm, KN_SUBCONTEXT_SETUP,
                                         kn_group_find(call->comm->group, proc), call->tag};
    const struct kn_data data =
        kn_data_bytes(&call->context_id, sends && call->error ? 0 : sizeof call->context_id);
    if (has_fault(call))
        return;
    struct kn_request *request = sends ? kn_post_awaited_send(&envelope, &data, KN_SEND_STANDARD)
                                       : kn_post_receive(&envelope, &data);
    KN_WAIT_FOR(.request = request, request->phase == KN_REQUEST_COMPLETE || has_fault(call));
    if (request->phase != KN_REQUEST_COMPLETE)
        kn_cancel(&request);
    struct kn_status status;
    const int error = kn_request_finish(request, &status);
    if (!sends && !call->error && !status.cancelled && (error || !status.bytes))
        call->error = kn_error_capture(error ?: kn_coll_missing_data());
}

/* From the group's rank 0, along a binomial tree. The group need not be all of `comm`. */
static int spread_context_id(struct group_call *call)
{
    const int me = call->group->rank, size = call->group->procs.size;
    const long reach = kn_binomial_reach(me, size);
    const bool synchronizes = kn_constructor_synchronizes(call->group);
    const uint64_t created = me ? 0 : kn_context_id_create();
    const struct kn_comm_base *comm = &call->comm->base;
    KN_HOLD(kn_endpoint_of(comm));
    for (long step = 1; synchronizes && step < reach && me + step < size; step *= 2)
        pass(call, me + step, false);
    if (synchronizes && me)
        pass(call, me - reach, true);
    call->context_id = created;
    if (me)
        pass(call, me - reach, false);
    for (long step = reach / 2; step; step /= 2)
        if (me + step < size)
            pass(call, me + step, true);
    return has_fault(call) ? kn_fail_for_comm(comm) : kn_coll_await_cause(comm, call->error);
}

/* A call that has failed may leave messages behind, which one for another group must not take. */
static int tag_for(const struct kn_group *group, int tag)
{
    return kn_constructor_synchronizes(group) ? tag ^ (int)(kn_group_hash(0, group) & INT_MAX)
                                              : tag;
}

int kn_comm_create_group(struct kn_comm *comm, struct kn_group *group, int tag,
                         struct kn_comm **newcomm)
{
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    KN_TRY(check_subset(comm, group));
    *newcomm = NULL;
    if (group->rank == MPI_UNDEFINED)
        return MPI_SUCCESS;
    struct group_call call = {comm, group, .tag = tag_for(group, tag)};
    KN_TRY(spread_context_id(&call));
    *newcomm = kn_comm_new(comm, group, NULL);
    kn_comm_open(*newcomm, call.context_id, 0);
    return MPI_SUCCESS;
}
