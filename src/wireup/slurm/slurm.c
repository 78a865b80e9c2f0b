/* Plain srun, which offers no server: the ranks connect to each other, and each keeps a copy of the
 * whole key-value store. */
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/settings.h"
#include "wireup/ancestors.h"
#include "wireup/launch_protocol.h"
#include "wireup/placement.h"
#include "wireup/proof.h"
#include "wireup/slurm/bootstrap.h"
#include "wireup/slurm/credential.h"
#include "wireup/slurm/step.h"
#include "wireup/slurm/tree.h"

static const char *const identity[] = {"SLURM_STEP_ID", "SLURM_JOB_ID", "SLURM_PROCID", NULL};

/* The header of each value. */
struct __attribute__((packed)) label {
    uint64_t name;
    uint16_t bytes;
};

static _Atomic bool has_fenced;
/* This rank's values since the last fence, and everybody's of that fence. */
static struct kn_gather_buffer unsent, gathered;
/* From a name's hash to its label in `gathered`. */
static struct kn_map labels;

static bool probe(struct kn_reason *why)
{
    static const char *const needed[] = {
        "SLURM_STEP_ID",       "SLURM_JOB_ID",   "SLURM_PROCID",         "SLURM_LOCALID",
        "SLURM_NODEID",        "SLURM_GTIDS",    "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_NODES",
        "SLURM_STEP_NODELIST", "SLURMD_NODENAME"};
    static const char *const inner[] = {"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "PMI_FD"};
    for (size_t i = 0; i < KN_LENGTH(needed); i++)
        if (!kn_env(needed[i]))
            return kn_decline(why, "%s is not set, so this is no task of srun", needed[i]);
    if (kn_is_inherited_from_rank(identity))
        return kn_decline(why, "the task is an ancestor of this process");
    if (!kn_step_has_other_tasks())
        return kn_decline(why, "the step has no other tasks");
    if (kn_step_is_at_prompt())
        return kn_decline(why, "the program was typed at the prompt of srun --pty");
    if (*kn_setting_text(KOINE_WIREUP))
        return true;
    for (size_t i = 0; i < KN_LENGTH(inner) && !kn_step_offers_pmi(); i++)
        if (kn_env(inner[i]))
            return kn_decline(why, "%s is set, so the tasks may be another launcher's", inner[i]);
    if (kn_env("PMIX_RANK") && *kn_setting_text(KOINE_PMIX_LIBRARY) && !kn_job.tolerates_failures)
        return kn_decline(why, "PMIx was asked for");
    return true;
}

static int start(char job_name[KN_JOB_NAME_BYTES])
{
    char step_name[KN_STEP_NAME_BYTES];
    snprintf(job_name, KN_JOB_NAME_BYTES, "slurm.%s", kn_step_name(step_name));
    kn_job.rank = kn_env_number("SLURM_PROCID");
    kn_job.size = kn_env_number("SLURM_STEP_NUM_TASKS");
    if (kn_env_number("SLURM_STEP_NUM_NODES") == 1)
        kn_placement_add(0, kn_job.size);
    if (kn_step_tree_join(kn_hash_text(0, step_name)) == MPI_SUCCESS)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_OTHER,
                   "the ranks of this plain srun cannot meet: %s. Use srun "
                   "--mpi=pmi2 or --mpi=pmix, or set KOINE_WIREUP=alone to run separate copies",
                   kn_fault());
}

static int put(const char *name, const void *value, size_t bytes)
{
    struct label label = {kn_hash_text(0, name), bytes};
    char *room = kn_gather_buffer_extend(&unsent, sizeof label + bytes);
    memcpy(mempcpy(room, &label, sizeof label), value, bytes);
    return MPI_SUCCESS;
}

static void forget_values(void)
{
    kn_map_clear(&labels);
    free(gathered.start);
    gathered = (struct kn_gather_buffer){0};
}

static int fence(const char *next)
{
    forget_values();
    gathered = unsent;
    unsent = (struct kn_gather_buffer){0};
    KN_TRY(kn_step_tree_gather(&gathered));
    has_fenced = true;
    for (size_t at = 0; at < gathered.length;) {
        struct label *label = (struct label *)(gathered.start + at);
        kn_map_put(&labels, label->name, label);
        at += sizeof *label + label->bytes;
    }
    return MPI_SUCCESS;
}

static int get(int owner, const char *name, void *value, size_t *bytes)
{
    const struct label *label = kn_map_get(&labels, kn_hash_text(0, name));
    if (!label)
        return kn_fail(MPI_ERR_OTHER, "rank %d has not published %s", owner, name);
    *bytes = label->bytes;
    memcpy(value, label + 1, *bytes);
    return MPI_SUCCESS;
}

static int finish(void)
{
    forget_values();
    kn_step_tree_leave();
    return MPI_SUCCESS;
}

/* Tasks that never came may be no ranks at all, and are left alone. */
static void abort_job(int status)
{
    if (has_fenced || kn_bootstrap_was_refused || kn_step_offers_pmi())
        kn_step_end();
}

const struct kn_launch_protocol kn_launch_protocol_slurm = {
    .name = "slurm",
    .identity = identity,
    .probe = probe,
    .inspect = kn_credential_inspect,
    .start = start,
    .put = put,
    .fence = fence,
    .get = get,
    .finish = finish,
    .abort = abort_job,
};
