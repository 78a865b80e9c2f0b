#include "wireup/pmi/supervisor.h"

#include <stdatomic.h>

#include "base/fork.h"
#include "base/settings.h"
#include "wireup/mutex.h"
#include "wireup/pmi/connection.h"

static atomic_bool expects_inactive_ranks;

/* With the mutex held, so that the connection is not closed meanwhile. */
static bool has_mpiexec(void)
{
    return kn_job.mpiexec_fd >= 0 && !kn_is_forked_child;
}

static bool answer_is_yes(void)
{
    struct kn_pmi_message reply;
    return kn_pmi_reply("answer", &reply) == MPI_SUCCESS && kn_pmi_succeeded(&reply);
}

/* The answer is awaited, so that mpiexec knows before any peer can ask. */
static void note_state(const char *state)
{
    KN_HOLD_WIREUP();
    if (!has_mpiexec())
        return;
    kn_pmi_request("cmd=set_state state=%s", state);
    answer_is_yes();
}

void kn_supervisor_note_inactive(bool has_finalized)
{
    note_state(has_finalized ? "finalized" : "inactive");
}

void kn_supervisor_note_active(void)
{
    note_state("active");
}

void kn_supervisor_expect_inactive_ranks(void)
{
    expects_inactive_ranks = true;
}

static bool ask_about(const char *command, int rank)
{
    KN_HOLD_WIREUP();
    if (!has_mpiexec())
        return false;
    kn_pmi_request("cmd=%s rank=%d", command, rank);
    return answer_is_yes();
}

bool kn_supervisor_knows_rank_is_inactive(int rank)
{
    return expects_inactive_ranks && ask_about("is_inactive", rank);
}

bool kn_supervisor_knows_rank_has_failed(int rank)
{
    return ask_about("has_failed", rank);
}

bool kn_supervisor_gives_up_node_of(int rank)
{
    return ask_about("node_lost", rank);
}

bool kn_supervisor_knows_any_has_left(void)
{
    if (!expects_inactive_ranks)
        return false;
    KN_HOLD_WIREUP();
    if (!has_mpiexec())
        return false;
    kn_pmi_request("cmd=has_any_left");
    return answer_is_yes();
}

void kn_supervisor_note_blocked(bool is_blocked)
{
    KN_HOLD_WIREUP();
    if (has_mpiexec())
        kn_pmi_notify("cmd=set_blocked blocked=%d", is_blocked);
}

void kn_supervisor_note_disconnected(bool is_disconnected)
{
    static bool was_disconnected;
    KN_HOLD_WIREUP();
    if (!has_mpiexec() || is_disconnected == was_disconnected || !kn_env("PMI_SPAWNED"))
        return;
    was_disconnected = is_disconnected;
    kn_pmi_request("cmd=set_disconnected disconnected=%d", is_disconnected);
    answer_is_yes();
}
