/* PMI-1, which Slurm's pmi2 plugin, every Hydra and Koine's mpiexec speak. */
#include <stdio.h>

#include "base/log.h"
#include "base/settings.h"
#include "wireup/placement.h"
#include "wireup/pmi/connection.h"

static char store[KN_JOB_NAME_BYTES];
static int unanswered_puts;
static bool has_asked_ahead;

static bool probe(struct kn_reason *why)
{
    return kn_pmi_open(1, why);
}

static void ask_for(const char *name)
{
    kn_pmi_request("cmd=get kvsname=%s key=%s", store, name);
}

static int ask_about_job(void)
{
    struct kn_pmi_message reply;
    kn_pmi_request("cmd=get_my_kvsname");
    kn_pmi_request("cmd=get_appnum");
    kn_pmi_request("cmd=get_universe_size");
    KN_TRY(kn_pmi_success("my_kvsname", &reply));
    snprintf(store, sizeof store, "%s", kn_pmi_text(&reply, "kvsname"));
    KN_TRY(kn_pmi_reply("appnum", &reply));
    kn_job.appnum = KN_MAX(kn_pmi_number(&reply, "appnum"), 0);
    KN_TRY(kn_pmi_reply("universe_size", &reply));
    kn_job.universe_size = KN_MAX(kn_pmi_number(&reply, "size"), 0);

    ask_for("PMI_process_mapping");
    KN_TRY(kn_pmi_reply("get_result", &reply));
    kn_placement_parse(kn_pmi_text(&reply, "value"));
    return MPI_SUCCESS;
}

static int wait_for_debugger(void)
{
    struct kn_pmi_message reply;
    kn_pmi_request("cmd=hold");
    return kn_pmi_success("answer", &reply);
}

/* mpiexec has arranged the job by its own value, whatever a wrapper or a host's koine.conf says. */
static void take_tolerance(bool is_on)
{
    if (kn_job.tolerates_failures && !is_on && kn_job.rank == 0)
        kn_warn("KOINE_FAULT_TOLERANCE has no effect, since mpiexec was started without it; give "
                "mpiexec --with-ft ulfm");
    kn_job.tolerates_failures = is_on;
    kn_setting_override(KOINE_FAULT_TOLERANCE, is_on ? "on" : "off");
}

static int start(char job_name[KN_JOB_NAME_BYTES])
{
    /* The reply of Koine's mpiexec to init has all that is needed, unless the placement is long. */
    const struct kn_pmi_message *init_reply = &kn_pmi_init_reply;
    if (kn_job.is_supervised)
        take_tolerance(kn_pmi_number(init_reply, "ft") > 0);
    const bool is_held = kn_job.is_supervised && kn_pmi_number(init_reply, "hold") > 0;
    if (kn_job.is_supervised && kn_placement_parse(kn_pmi_text(init_reply, "mapping"))) {
        snprintf(store, sizeof store, "%s", kn_pmi_text(init_reply, "kvsname"));
        kn_job.appnum = KN_MAX(kn_pmi_number(init_reply, "appnum"), 0);
        kn_job.universe_size = KN_MAX(kn_pmi_number(init_reply, "universe"), 0);
    } else {
        KN_TRY(ask_about_job());
    }
    snprintf(job_name, KN_JOB_NAME_BYTES, "%s", store);
    return is_held ? wait_for_debugger() : MPI_SUCCESS;
}

static int put(const char *name, const void *value, size_t bytes)
{
    char text[2 * KN_KVS_VALUE_BYTES + 1];
    kn_pmi_encode(value, bytes, text);
    kn_pmi_request("cmd=put kvsname=%s key=%s value=%s", store, name, text);
    unanswered_puts++;
    return MPI_SUCCESS;
}

static int fence(const char *next)
{
    struct kn_pmi_message reply;
    kn_pmi_request("cmd=barrier_in");
    if (next)
        ask_for(next);
    has_asked_ahead = next;
    for (; unanswered_puts; unanswered_puts--)
        KN_TRY(kn_pmi_success("put_result", &reply));
    return kn_pmi_await_others("barrier_out");
}

static int get(int owner, const char *name, void *value, size_t *bytes)
{
    if (!has_asked_ahead)
        ask_for(name);
    has_asked_ahead = false;
    return kn_pmi_read_value("get_result", name, value, bytes);
}

static int finish(void)
{
    /* Koine's mpiexec reads a rank's last requests before it judges its end. */
    if (kn_job.is_supervised) {
        kn_pmi_notify("cmd=finalize unanswered=1");
        return kn_pmi_close(NULL);
    }
    kn_pmi_request("cmd=finalize");
    return kn_pmi_close("finalize_ack");
}

static void abort_job(int status)
{
    kn_pmi_notify("cmd=abort exitcode=%d", status);
}

const struct kn_launch_protocol kn_launch_protocol_pmi = {
    .name = "pmi",
    .identity = kn_pmi_identity,
    .probe = probe,
    .start = start,
    .put = put,
    .fence = fence,
    .get = get,
    .has_died = kn_pmi_has_died,
    .finish = finish,
    .abort = abort_job,
};
