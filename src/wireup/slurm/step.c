#include "wireup/slurm/step.h"

#include <fnmatch.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "wireup/number.h"
#include "wireup/stream.h"

const char *kn_step_name(char name[KN_STEP_NAME_BYTES])
{
    snprintf(name, KN_STEP_NAME_BYTES, "%d.%d", kn_env_number("SLURM_JOB_ID"),
             kn_env_number("SLURM_STEP_ID"));
    return name;
}

bool kn_step_has_other_tasks(void)
{
    /* The batch and interactive steps have numbers beyond INT_MAX. */
    int task = kn_env_number("SLURM_PROCID"), tasks = kn_env_number("SLURM_STEP_NUM_TASKS");
    return kn_env_number("SLURM_STEP_ID") >= 0 && task >= 0 && task < tasks && tasks > 1;
}

bool kn_step_is_at_prompt(void)
{
    /* An interactive shell gives each command a process group; a wrapper script does not. */
    return kn_env("SLURM_PTY_PORT") && kn_env_number("SLURM_PROCID") == 0 &&
           getpgrp() != getpgid(kn_env_number("SLURM_TASK_PID"));
}

bool kn_step_offers_pmi(void)
{
    char name[KN_STEP_NAME_BYTES];
    if (kn_env("MPI_LOCALNRANKS"))
        return false;
    if (kn_env("PMI_FD"))
        return strcmp(kn_env("PMI_JOBID") ?: "", kn_step_name(name)) == 0;
    return fnmatch("slurm.pmix.*", kn_env("PMIX_NAMESPACE") ?: "", 0) == 0;
}

void kn_step_end(void)
{
    char name[KN_STEP_NAME_BYTES];
    kn_step_name(name);
    char *argv[] = {"scancel", "--quiet", "--signal=KILL", name, NULL};
    /* srun also drops the output that is still on its way. */
    kn_let_launcher_read();
    usleep(300 * 1000);
    pid_t scancel;
    if (posix_spawnp(&scancel, argv[0], NULL, NULL, argv, kn_environment()) == 0)
        waitpid(scancel, NULL, 0);
}
