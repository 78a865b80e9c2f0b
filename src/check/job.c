#include "check/job.h"

#include "base/fork.h"
#include "check/collectives.h"
#include "check/deadlock.h"
#include "check/handles.h"
#include "check/memory/memory.h"
#include "check/messages.h"
#include "check/packets.h"
#include "check/rma/create.h"
#include "check/threads.h"
#include "p2p/endpoints.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

void kn_check_start(void)
{
    kn_checked_kinds = kn_job.checked_kinds;
    if (!kn_checked_kinds)
        return;
    kn_check_memory_start();
    kn_check_packets_start();
    kn_check_deadlocks_start();
    kn_start_checking_calls();
}

void kn_check_finalize(bool has_sessions)
{
    if (!kn_checked_kinds)
        return;
    kn_check_last_collective(kn_side_here(), kn_import(MPI_COMM_WORLD, KN_COMM));
    if (has_sessions)
        return;
    /* A failure may have left no way to end one. */
    if (!kn_failed_count())
        kn_check_open_epochs();
    kn_check_leaks(false);
}

void kn_check_leave(void)
{
    if (!kn_checked_kinds)
        return;
    kn_check_threads_end();
    kn_check_deadlocks_end();
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        while (kn_progress())
            continue;
        kn_check_unreceived_messages();
    }
}

void kn_check_exit(bool has_ended_mpi)
{
    if (!kn_checked_kinds || kn_is_forked_child)
        return;
    if (has_ended_mpi)
        kn_check_leaks(true);
    kn_findings_note_exit();
}
