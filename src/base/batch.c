#include "base/batch.h"

#include "base/compiler.h"
#include "base/settings.h"

const char *const *kn_batch_job_variables(void)
{
    /* The first shows the batch system. The rest tell apart its jobs, the elements of an array, the
     * runs of a job that was queued again, and clusters that share a home. */
    static const char *const systems[][5] = {
        {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME"},
        {"PBS_JOBID"},
        {"LSB_JOBID", "LSB_JOBINDEX", "LSF_ENVDIR"},
        {"SGE_TASK_ID", "JOB_ID", "SGE_ROOT", "SGE_CELL"},
        {"COBALT_JOBID"},
        {"LOADL_STEP_ID"},
        {"FLUX_JOB_ID", "FLUX_ENCLOSING_ID"},
        {"FLUX_ENCLOSING_ID"},
    };
    for (size_t i = 0; i < KN_LENGTH(systems); i++)
        if (kn_env(systems[i][0]))
            return systems[i];
    return NULL;
}
