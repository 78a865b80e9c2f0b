/* Telling all of a file's processes of one's failure. */
#include <stdio.h>

#include "base/error.h"
#include "core_api.h"
#include "create/outcome.h"
#include "io/file.h"
#include "op/op.h"

static int agree(struct kn_comm *comm, int rc, const char *fault, const char *name, int64_t value)
{
    int rank = comm->base.rank, size = comm->base.peers.size;
    int64_t least[] = {rc == MPI_SUCCESS ? size : rank, value, ~value};
    KN_TRY(kn_allreduce(MPI_IN_PLACE, least, KN_LENGTH(least), kn_type_named(MPI_INT64_T),
                        kn_op_named(MPI_MIN), comm, KN_BLOCKING_FORM));
    int first_failed = (int)least[0];
    if (first_failed < size) {
        rc = kn_bcast_outcome(kn_fail(rc, "%s", fault), first_failed, comm);
        return rank == first_failed ? rc : kn_fail(rc, "on rank %d, %s", first_failed, kn_fault());
    }
    if (least[1] != ~least[2])
        return kn_fail(MPI_ERR_NOT_SAME, "%s differs between the ranks, but must be the same",
                       name);
    return MPI_SUCCESS;
}

int kn_file_agree_on(struct kn_comm *comm, int rc, const char *name, int64_t value)
{
    /* Taken now, because whatever goes on during the wait may describe other faults. */
    char fault[MPI_MAX_ERROR_STRING];
    snprintf(fault, sizeof fault, "%s", kn_fault());
    KN_HOLD(kn_endpoint_of(&comm->base));
    const int agreed = kn_clone_has_failed(comm)
                           ? kn_fail_for_clone(comm)
                           : kn_clone_note_result(comm, agree(comm, rc, fault, name, value));
    return rc != MPI_SUCCESS && kn_error_is_fault(agreed) ? kn_fail(rc, "%s", fault) : agreed;
}

int kn_file_agree(struct kn_comm *comm, int rc)
{
    return kn_file_agree_on(comm, rc, "", 0);
}
