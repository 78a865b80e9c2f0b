#include "fault/abort.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread_sanitizer.h"
#include "transport/foreign.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

/* A member that computes looks at its network once a second; one that is stopped never does. */
#define PATIENCE (5 * KN_SECOND)

static bool leaves_survivors(const struct kn_members *members)
{
    for (int rank = 0; rank < kn_job.size; rank++)
        if (kn_members_find(members, rank) == MPI_UNDEFINED && !kn_proc_has_failed(rank))
            return true;
    return false;
}

static bool has_ended(const struct kn_members *members, int member)
{
    return member == members->self || kn_proc_has_failed(kn_members_proc(members, member));
}

static _Noreturn void end_process(int status)
{
    fflush(stdout);
    kn_exit_at_once(status);
}

void kn_abort_members(struct kn_comm *comm, int status, int errorcode)
{
    const struct kn_members members = kn_members_of(comm);
    const bool is_self = comm->base.object.handle == (int)(uintptr_t)MPI_COMM_SELF;
    /* A lock is held if a signal handler has interrupted another call. */
    if (kn_held_lock() || !(leaves_survivors(&members) || (is_self && kn_other_jobs_are_needed())))
        return;
    kn_enter("MPI_Abort");
    KN_HOLD(kn_endpoint_of(&comm->base));
    kn_warn(
        "MPI_Abort was called with error code %d, and ends only the communicator's %d process%s",
        errorcode, members.size, members.size > 1 ? "es" : "");
    const struct kn_header header = kn_header_of(KN_PACKET_ABORT, (uint32_t)status, 0);
    for (int member = 0; member < members.size; member++)
        if (!has_ended(&members, member))
            kn_send_notice(kn_members_proc(&members, member), &header, NULL, true);
    const int64_t deadline = kn_now() + PATIENCE;
    for (int member = 0; member < members.size; member++)
        KN_WAIT_UNTIL(has_ended(&members, member) || kn_now() > deadline);
    end_process(status);
}

void kn_abort_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    end_process((int)header->token);
}
