/* The hosts that a batch system gave to this job. */
#pragma once

#include "plan/hosts.h"

struct kn_allocation {
    const char *system; /* NULL outside a batch job */
    struct kn_hosts hosts;
    enum kn_launch_kind launcher; /* KN_LAUNCH_SSH if it has none that Koine knows */
    struct kn_nodes nodes;
    const char *passed_over; /* why a system whose variables are set was not taken, or NULL */
};

/* Spawned ranks may use all of it, even if their parent is one rank or one task of a step.
 * `components` may exclude systems, as below. */
struct kn_allocation kn_allocation_find(bool is_for_spawning, const char *components);

/* Whether a list of Open MPI's components, such as "tm,rsh" or "^tm", allows one of those
 * space-separated names. NULL allows all. */
bool kn_components_allow(const char *list, const char *names);

/* The number of components if this is a heterogeneous Slurm job, or 0. */
uint32_t kn_allocation_slurm_components(void);

/* Whether a batch system will end this process when its time is up, even if it names no hosts. */
bool kn_allocation_is_batch_job(void);

/* Whether this process runs below a task of srun, and not just in a batch script or salloc. */
bool kn_allocation_is_slurm_step(void);

/* Whether this process is itself a Slurm task or batch script, whose end ends its step. */
bool kn_allocation_ends_with_process(void);

/* Whether only shells stand between a Slurm batch script and this process. Any other wrapper, such
 * as a profiler or a container's runtime, wants the ranks among its descendants. */
bool kn_allocation_is_command_of_slurm_script(void);

/* Whether srun started this process as one of several tasks, which all run the same command. */
bool kn_allocation_is_repeated_by_srun(void);
