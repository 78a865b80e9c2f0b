#include "wireup/pmi/supervisor.h"

#include "base/settings.h"
#include "wireup/pmi/server.h"

static bool expects_rests;

static bool answer_is_yes(void)
{
    struct kn_pmi_message reply;
    return kn_pmi_reply("answer", &reply) == MPI_SUCCESS && kn_pmi_succeeded(&reply);
}

/* The answer is awaited, so that mpiexec knows before any peer can ask. */
static void note_state(const char *state)
{
    if (kn_job.mpiexec_fd < 0)
        return;
    kn_pmi_request("cmd=set_state state=%s", state);
    answer_is_yes();
}

void kn_supervisor_note_rest(bool has_finalized)
{
    note_state(has_finalized ? "finalized" : "resting");
}

void kn_supervisor_note_work(void)
{
    note_state("working");
}

void kn_supervisor_expect_rests(void)
{
    expects_rests = true;
}

bool kn_supervisor_knows_rank_rests(int rank)
{
    if (kn_job.mpiexec_fd < 0 || !expects_rests)
        return false;
    kn_pmi_request("cmd=is_resting rank=%d", rank);
    return answer_is_yes();
}

bool kn_supervisor_knows_any_has_left(void)
{
    if (kn_job.mpiexec_fd < 0 || !expects_rests)
        return false;
    kn_pmi_request("cmd=has_any_left");
    return answer_is_yes();
}

void kn_supervisor_note_blocked(bool is_blocked)
{
    if (kn_job.mpiexec_fd >= 0)
        kn_pmi_interrupt("cmd=set_blocked blocked=%d", is_blocked);
}

void kn_supervisor_note_disconnected(bool is_disconnected)
{
    static bool was_disconnected;
    if (kn_job.mpiexec_fd < 0 || is_disconnected == was_disconnected || !kn_env("PMI_SPAWNED"))
        return;
    was_disconnected = is_disconnected;
    kn_pmi_request("cmd=set_disconnected disconnected=%d", is_disconnected);
    answer_is_yes();
}
