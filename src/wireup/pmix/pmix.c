/* PMIx, as served by Slurm's pmix plugin and Open MPI's mpirun. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/futex.h"
#include "base/settings.h"
#include "wireup/ancestors.h"
#include "wireup/launch_protocol.h"
#include "wireup/placement.h"
#include "wireup/pmix/client.h"
#include "wireup/proof.h"
#include "wireup/slurm/step.h"
#include "wireup/stream.h"

static const char *const identity[] = {"PMIX_NAMESPACE", "PMIX_RANK", NULL};

static pid_t parent;
static _Atomic uint32_t fence_is_done;
static int fence_status;
static _Atomic bool is_in_fence;

static int check(int status, const char *call)
{
    if (status == 0)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_OTHER, "%s failed: %s", call, kn_pmix.Error_string(status));
}

static struct kn_pmix_info flag(const char *key)
{
    struct kn_pmix_info info = {.value = {.type = KN_PMIX_BOOL, .flag = true}};
    snprintf(info.key, sizeof info.key, "%s", key);
    return info;
}

/* NULL if there is no such value. What is optional is not asked of the server, which may wait for
 * it to appear. */
static struct kn_pmix_value *look_up(uint32_t rank, const char *key, bool is_optional)
{
    struct kn_pmix_proc owner = kn_pmix.self;
    owner.rank = rank;
    struct kn_pmix_info optional = flag("pmix.optional");
    struct kn_pmix_value *value = NULL;
    int status = kn_pmix.Get(&owner, key, is_optional ? &optional : NULL, is_optional, &value);
    return status == 0 ? value : NULL;
}

static void release(struct kn_pmix_value *value)
{
    if (value && (value->type == KN_PMIX_STRING || value->type == KN_PMIX_BYTES))
        free(value->bytes);
    free(value);
}

/* 0 if the launcher does not say. */
static int number_of(uint32_t rank, const char *key, bool is_optional)
{
    struct kn_pmix_value *value = look_up(rank, key, is_optional);
    bool is_number = value && (value->type == KN_PMIX_UINT32 || value->type == KN_PMIX_INT);
    int number = is_number ? (int)value->number : 0;
    release(value);
    return KN_MAX(number, 0);
}

static const char *text_of(const struct kn_pmix_value *value)
{
    return value && value->type == KN_PMIX_STRING && value->bytes ? value->bytes : "";
}

static bool place_by_map(void)
{
    struct kn_pmix_value *map = look_up(KN_PMIX_WILDCARD, "pmix.anlmap", true);
    bool is_placed = kn_placement_parse(text_of(map));
    release(map);
    return is_placed;
}

/* Node ids would be cheaper, but some clients answer with their own for every rank. */
static void place_by_host_names(void)
{
    for (int rank = 0; rank == kn_placement_size() && rank < kn_job.size; rank++) {
        struct kn_pmix_value *host = look_up(rank, "pmix.hname", false);
        if (*text_of(host))
            kn_placement_add(kn_hash_text(0, host->bytes), 1);
        else
            kn_placement_clear();
        release(host);
    }
}

static bool probe(struct kn_reason *why)
{
    if (!kn_env("PMIX_NAMESPACE") || !kn_env("PMIX_RANK"))
        return kn_decline(why, "PMIX_NAMESPACE and PMIX_RANK are not set");
    if (kn_job.tolerates_failures && kn_step_offers_pmi() && kn_step_has_other_tasks() &&
        !*kn_setting_text(KOINE_WIREUP))
        return kn_decline(why, "Slurm's PMIx server would end the step when a rank dies");
    return kn_is_inherited_from_rank(identity) ? kn_decline(why, "PMIX_RANK is an ancestor's")
                                               : kn_pmix_connect(why);
}

static int start(char job_name[KN_JOB_NAME_BYTES])
{
    parent = getppid();
    snprintf(job_name, KN_JOB_NAME_BYTES, "%s", kn_pmix.self.job);
    kn_job.rank = (int)kn_pmix.self.rank;
    kn_job.size = number_of(KN_PMIX_WILDCARD, "pmix.job.size", false);
    if (kn_job.rank < 0 || kn_job.rank >= kn_job.size)
        return kn_fail(MPI_ERR_OTHER, "the PMIx server does not give the job's size");
    kn_job.universe_size = number_of(KN_PMIX_WILDCARD, "pmix.univ.size", true);
    kn_job.appnum = number_of(kn_job.rank, "pmix.appnum", true);
    if (number_of(KN_PMIX_WILDCARD, "pmix.local.size", true) == kn_job.size)
        kn_placement_add(0, kn_job.size);
    else if (!place_by_map())
        place_by_host_names();
    return MPI_SUCCESS;
}

static int put(const char *name, const void *value, size_t bytes)
{
    struct kn_pmix_value boxed = {.type = KN_PMIX_BYTES, .bytes = (char *)value, .length = bytes};
    return check(kn_pmix.Put(KN_PMIX_GLOBAL, name, &boxed), "PMIx_Put");
}

static bool has_died(void)
{
    return getppid() != parent;
}

/* Runs in the library's thread. */
static void note_fence(int status, void *context)
{
    fence_status = status;
    /* Pairs with the acquire in await_fence(). */
    atomic_store_explicit(&fence_is_done, true, memory_order_release);
    kn_futex_wake_all(&fence_is_done);
}

static int await_fence(void)
{
    int64_t deadline = kn_start_deadline();
    is_in_fence = true;
    while (!atomic_exchange_explicit(&fence_is_done, false, memory_order_acquire)) {
        int64_t left = deadline - kn_running_time();
        if (left <= 0)
            return kn_fail_to_start_in_time();
        kn_futex_wait(&fence_is_done, false, KN_MIN(left, KN_SECOND));
        kn_wireup_check_locked();
    }
    is_in_fence = false;
    return check(fence_status, "PMIx_Fence");
}

static int fence(const char *next)
{
    /* A value that is fetched on demand might be asked for when its node has already finished. */
    static struct kn_pmix_info collect;
    collect = flag("pmix.collect");
    KN_TRY(check(kn_pmix.Commit(), "PMIx_Commit"));
    int status = kn_pmix.Fence_nb(NULL, 0, &collect, 1, note_fence, NULL);
    if (status == KN_PMIX_DONE_AT_ONCE)
        return MPI_SUCCESS;
    return status ? check(status, "PMIx_Fence") : await_fence();
}

static int get(int owner, const char *name, void *value, size_t *bytes)
{
    struct kn_pmix_value *found = look_up(owner, name, false);
    bool is_valid = found && found->type == KN_PMIX_BYTES && found->length <= KN_KVS_VALUE_BYTES;
    if (is_valid && (*bytes = found->length))
        memcpy(value, found->bytes, found->length);
    release(found);
    return is_valid ? MPI_SUCCESS
                    : kn_fail(MPI_ERR_OTHER, "the launcher has no value for %s", name);
}

static int finish(void)
{
    return check(kn_pmix.Finalize(NULL, 0), "PMIx_Finalize");
}

static void abort_job(int status)
{
    /* Slurm's server reads no request while it tries to send a fence to a node that has left. */
    if (is_in_fence && kn_step_offers_pmi())
        kn_step_end();
    else if (!has_died())
        kn_pmix.Abort(status, "", NULL, 0);
}

const struct kn_launch_protocol kn_launch_protocol_pmix = {
    .name = "pmix",
    .identity = identity,
    .probe = probe,
    .start = start,
    .put = put,
    .fence = fence,
    .get = get,
    .inspect = kn_pmix_inspect,
    .has_died = has_died,
    .finish = finish,
    .abort = abort_job,
};
