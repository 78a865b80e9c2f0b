/* PMI-2, for a server that refuses PMI-1. It is never proposed first: Intel's Hydra ends a job
 * that asks for it. */
#include <stdio.h>

#include "base/settings.h"
#include "wireup/placement.h"
#include "wireup/pmi/connection.h"

static char store[KN_JOB_NAME_BYTES];

static bool probe(struct kn_reason *why)
{
    return kn_pmi_open(2, why);
}

static int ask_for_attribute(const char *name, struct kn_pmi_message *reply)
{
    kn_pmi_request("cmd=info-getjobattr;key=%s;", name);
    return kn_pmi_reply("info-getjobattr-response", reply);
}

static int start(char job_name[KN_JOB_NAME_BYTES])
{
    struct kn_pmi_message reply;
    int id = kn_env("PMI_FD") ? kn_job.rank : kn_env_number("PMI_ID");
    kn_pmi_request("cmd=fullinit;pmijobid=%.200s;pmirank=%d;threaded=FALSE;",
                   kn_env("PMI_JOBID") ?: "0", id);
    KN_TRY(kn_pmi_success("fullinit-response", &reply));
    kn_job.appnum = KN_MAX(kn_pmi_number(&reply, "appnum"), 0);

    kn_pmi_request("cmd=job-getid;");
    KN_TRY(kn_pmi_success("job-getid-response", &reply));
    snprintf(store, sizeof store, "%s", kn_pmi_text(&reply, "jobid"));
    snprintf(job_name, KN_JOB_NAME_BYTES, "%s", store);

    KN_TRY(ask_for_attribute("universeSize", &reply));
    kn_job.universe_size = KN_MAX(kn_pmi_number(&reply, "value"), 0);
    KN_TRY(ask_for_attribute("PMI_process_mapping", &reply));
    kn_placement_parse(kn_pmi_text(&reply, "value"));
    return MPI_SUCCESS;
}

static int put(const char *name, const void *value, size_t bytes)
{
    struct kn_pmi_message reply;
    char text[2 * KN_KVS_VALUE_BYTES + 1];
    kn_pmi_encode(value, bytes, text);
    kn_pmi_request("cmd=kvs-put;key=%s;value=%s;", name, text);
    return kn_pmi_success("kvs-put-response", &reply);
}

static int fence(const char *next)
{
    kn_pmi_request("cmd=kvs-fence;");
    return kn_pmi_await_others("kvs-fence-response");
}

static int get(int owner, const char *name, void *value, size_t *bytes)
{
    kn_pmi_request("cmd=kvs-get;jobid=%s;srcid=%d;key=%s;", store, owner, name);
    return kn_pmi_read_value("kvs-get-response", name, value, bytes);
}

static int finish(void)
{
    kn_pmi_request("cmd=finalize;");
    return kn_pmi_close("finalize-response");
}

static void abort_job(int status)
{
    kn_pmi_notify("cmd=abort;isworld=TRUE;exitcode=%d;msg=status %d;", status, status);
}

const struct kn_launch_protocol kn_launch_protocol_pmi2 = {
    .name = "pmi2",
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
