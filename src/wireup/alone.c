/* A job of one rank, which is refused when there are signs of other ranks. */
#include <string.h>

#include "base/settings.h"
#include "wireup/ancestors.h"
#include "wireup/launch_protocol.h"
#include "wireup/slurm/step.h"

/* The variables that probe() reads. */
static const char *const identity[] = {"PMI_SIZE",      "PMI_RANK",
                                       "PMI_ID",        "PMIX_NAMESPACE",
                                       "PMIX_RANK",     "SLURM_JOB_ID",
                                       "SLURM_STEP_ID", "SLURM_PROCID",
                                       "PALS_RANKID",   "OMPI_COMM_WORLD_SIZE",
                                       "ALPS_APP_PE",   NULL};

static bool sees_no_other_rank(struct kn_reason *why)
{
    /* An inner launcher's size comes before an outer one's. */
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
    static const char *const ranks[] = {"PMI_ID", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE"};
    for (size_t i = 0; i < KN_LENGTH(sizes); i++) {
        int size = kn_env_number(sizes[i]);
        if (size > 0)
            return size == 1 || kn_decline(why, "%s is %d, but the other ranks cannot be reached",
                                           sizes[i], size);
    }
    for (size_t i = 0; i < KN_LENGTH(ranks); i++)
        if (kn_env(ranks[i]))
            return kn_decline(why, "%s is set, but the launcher cannot be reached", ranks[i]);
    /* PMIx gives no size, but srun does. */
    if (kn_env("PMIX_RANK") && !kn_step_offers_pmi())
        return kn_decline(why, "PMIX_RANK is set, but the launcher cannot be reached");
    int tasks = kn_env_number("SLURM_STEP_NUM_TASKS");
    return tasks <= 1 || kn_step_is_at_prompt() ||
           kn_decline(why, "SLURM_STEP_NUM_TASKS is %d, but the other ranks cannot be reached",
                      tasks);
}

static bool probe(struct kn_reason *why)
{
    struct kn_reason sign;
    return strcasecmp(kn_setting_text(KOINE_WIREUP), "alone") == 0 || sees_no_other_rank(&sign) ||
           kn_is_inherited_from_rank(identity) || kn_decline(why, "%s", sign.text);
}

static int start(char job_name[KN_JOB_NAME_BYTES])
{
    kn_job.rank = 0;
    kn_job.size = 1;
    return MPI_SUCCESS;
}

const struct kn_launch_protocol kn_launch_protocol_alone = {
    .name = "alone", .identity = identity, .probe = probe, .start = start};
