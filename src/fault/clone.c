#include "fault/clone.h"

#include "core_api.h"
#include "fault/state.h"
#include "object/error_class.h"
#include "p2p/wait.h"

bool kn_clone_has_failed(struct kn_comm *clone)
{
    if (kn_failed_count())
        kn_fault_state(clone);
    return clone->base.has_failed_member || kn_comm_base_is_revoked(&clone->base);
}

int kn_fail_for_clone(const struct kn_comm *clone)
{
    if (clone->base.has_failed_member)
        return kn_fail(MPIX_ERR_PROC_FAILED, "%s", clone->base.failure);
    return kn_fail(MPIX_ERR_REVOKED, "the communicator was revoked before every rank had finished "
                                     "making the window or opening the file");
}

bool kn_error_is_fault(int rc)
{
    const int class = rc == MPI_SUCCESS ? rc : kn_error_class_of(rc);
    return class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED;
}

int kn_clone_note_result(struct kn_comm *clone, int rc)
{
    if (!kn_error_is_fault(rc))
        return rc;
    const int code = kn_error_capture(rc);
    if (kn_error_class_of(rc) == MPIX_ERR_REVOKED && !kn_clone_has_failed(clone))
        kn_comm_revoke(clone);
    /* A collective may pass on the news of a death sooner than the detector does. */
    KN_WAIT_UNTIL(kn_clone_has_failed(clone));
    return code;
}
