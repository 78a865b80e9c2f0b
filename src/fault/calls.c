/* The calls for fault tolerance. A failed process ends the job, so they see none. */
#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "core_api.h"
#include "object/object.h"
#include "op/op.h"

int kn_comm_revoke(struct kn_comm *comm)
{
    return kn_fail(MPI_ERR_UNSUPPORTED_OPERATION, "communicators cannot be revoked");
}

int kn_comm_is_revoked(struct kn_comm *comm, int *flag)
{
    *flag = 0;
    return MPI_SUCCESS;
}

int kn_comm_failure_ack(struct kn_comm *comm)
{
    return MPI_SUCCESS;
}

int kn_comm_ack_failed(struct kn_comm *comm, int num_to_ack, int *num_acked)
{
    *num_acked = 0;
    return MPI_SUCCESS;
}

int kn_comm_get_failed(struct kn_comm *comm, struct kn_group **failedgrp)
{
    *failedgrp = kn_import(MPI_GROUP_EMPTY, KN_GROUP);
    return MPI_SUCCESS;
}

int kn_comm_failure_get_acked(struct kn_comm *comm, struct kn_group **failedgrp)
{
    return kn_comm_get_failed(comm, failedgrp);
}

int kn_comm_shrink(struct kn_comm *comm, struct kn_comm **newcomm)
{
    KN_HOLD_LOCK(kn_library_lock);
    return kn_comm_split(comm, 0, 0, newcomm);
}

int kn_comm_ishrink(struct kn_comm *comm, struct kn_comm **newcomm, struct kn_request **request)
{
    KN_HOLD_LOCK(kn_library_lock);
    return kn_comm_idup(comm, newcomm, request);
}

/* An intercommunicator reduces nothing in place, so a rank's vote is a copy of its flag. */
static int agree(struct kn_comm *comm, const int *vote, int *flag, struct kn_form form)
{
    return kn_allreduce(vote, flag, 1, kn_type_named(MPI_INT), kn_op_named(MPI_BAND), comm, form);
}

int kn_comm_agree(struct kn_comm *comm, int *flag)
{
    return agree(comm, &(int){*flag}, flag, KN_BLOCKING_FORM);
}

int kn_comm_iagree(struct kn_comm *comm, int *flag, struct kn_request **request)
{
    static int votes[256];
    static atomic_uint used;
    int *vote = &votes[used++ % KN_LENGTH(votes)];
    *vote = *flag;
    return agree(comm, vote, flag, (struct kn_form){KN_NONBLOCKING, .request = request});
}
