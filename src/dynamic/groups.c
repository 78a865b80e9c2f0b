#include "dynamic/groups.h"

#include "core_api.h"
#include "create/intercomm.h"
#include "fault/agreement.h"
#include "object/error_class.h"
#include "p2p/p2p.h"

enum { OUTCOME_TAG = 2 };

bool kn_is_ulfm_error(int class_or_code)
{
    const int class = kn_error_class_of(class_or_code);
    return class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED;
}

static void revoke_comm(struct kn_comm *comm)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    kn_comm_revoke(comm);
}

/* Sends `ours` to the other leader, and receives `theirs`. Either may be NULL. */
static bool transfer(struct kn_comm *pair, const bool *ours, bool *theirs)
{
    KN_HOLD(kn_endpoint_of(&pair->base));
    const struct kn_envelope other = {&pair->base, KN_SUBCONTEXT_SETUP, !pair->base.rank,
                                      OUTCOME_TAG};
    const struct kn_data outgoing = kn_data_bytes(ours, sizeof *ours);
    const struct kn_data incoming = kn_data_bytes(theirs, sizeof *theirs);
    const int rc = !theirs
                       ? kn_request_finish(kn_post_send(&other, &outgoing, KN_SEND_STANDARD), NULL)
                   : ours ? kn_exchange(&other, &outgoing, &other, &incoming, NULL)
                          : kn_receive(&other, &incoming, NULL);
    return rc == MPI_SUCCESS;
}

/* An absent leader counts against it, as any absent member does. */
static bool agree(struct kn_comm *local, bool has_succeeded)
{
    int flag = has_succeeded;
    bool any_failed;
    kn_agree_among_survivors(local, &flag, &any_failed);
    return flag && !any_failed;
}

static bool decide_as_server(struct kn_comm *local, struct kn_comm *pair, bool has_built)
{
    bool clients_have_built = true;
    if (pair && !transfer(pair, NULL, &clients_have_built))
        clients_have_built = false;
    const bool outcome = agree(local, has_built && clients_have_built);
    if (pair)
        transfer(pair, &outcome, NULL);
    return outcome;
}

static bool decide_as_client(struct kn_comm *local, struct kn_comm *pair, bool has_built)
{
    const bool all_have_built = agree(local, has_built);
    bool outcome = all_have_built;
    if (pair && !transfer(pair, &all_have_built, &outcome))
        outcome = false;
    return agree(local, outcome);
}

/* `own` is what this process has met, which may be only a result of the failure. */
static int explain_failure(struct kn_comm *local, int own)
{
    KN_HOLD(kn_endpoint_of(&local->base));
    if (own != MPI_SUCCESS && !kn_is_ulfm_error(own))
        return own;
    if (local->base.has_failed_member || kn_comm_fault(&local->base))
        return kn_fail_for_comm(&local->base);
    if (kn_error_class_of(own) == MPIX_ERR_PROC_FAILED)
        return own;
    return kn_fail(MPIX_ERR_PROC_FAILED, "a process of either group has failed meanwhile, or the "
                                         "other group's communicator has been revoked");
}

int kn_groups_connect(struct kn_comm *local, int leader, enum kn_side side, int rc,
                      struct kn_comm *pair, struct kn_comm **intercomm)
{
    struct kn_comm *built = NULL;
    if (!kn_is_ulfm_error(rc))
        rc = kn_intercomm_build_over_pair(local, leader, rc, kn_retain(pair), &built);
    rc = kn_error_capture(rc);
    const bool has_succeeded = (side == KN_SIDE_SERVER ? decide_as_server : decide_as_client)(
        local, pair, rc == MPI_SUCCESS);
    kn_release(pair);
    if (has_succeeded) {
        *intercomm = built;
        return MPI_SUCCESS;
    }
    if (built && side == KN_SIDE_CLIENT)
        revoke_comm(built);
    kn_release(built);
    return explain_failure(local, rc);
}
