#include "plan/variables.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "common/pool.h"
#include "plan/allocation.h"

static const char login_variables[] =
    "HOSTNAME HOST PWD DISPLAY XAUTHORITY SSH_* XDG_RUNTIME_DIR XDG_SESSION_* DBUS_SESSION_* "
    "KRB5CCNAME SLURMD_* SLURM_STEP* SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_GTIDS "
    "SLURM_TASK_PID SLURM_CPUS_ON_NODE SLURM_TOPOLOGY_* SLURM_CPU_BIND* SLURM_SRUN_COMM_* "
    "SLURM_LAUNCH_NODE_IPADDR";

/* Only a batch system sets these, for one node or one step. */
static const char resource_variables[] =
    "SLINGSHOT_* FI_CXI_COLL_JOB_* FI_CXI_COLL_MCAST_TOKEN SLURM_JOB_GPUS SLURM_JOB_NICS "
    "SLURM_STEP_GPUS SLURM_STEP_NICS SLURM_GPUS_ON_NODE SLURM_SHARDS_ON_NODE SGE_HGR_*";

/* A user may set these too. */
static const char device_variables[] =
    "*_VISIBLE_DEVICES* HABANA_VISIBLE_MODULES NEURON_RT_VISIBLE_CORES ZE_AFFINITY_MASK "
    "GPU_DEVICE_ORDINAL OFFLOAD_DEVICES";

/* These describe the job's tasks or reshape srun's streams, and must not apply to the agents. */
static const char srun_input_variables[] =
    "SLURM_NTASKS* SLURM_NPROCS SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK "
    "SLURM_GPUS SLURM_GPUS_PER_TASK SLURM_GPUS_PER_SOCKET SLURM_CPUS_PER_GPU SLURM_GPU_BIND "
    "SLURM_TRES_BIND SLURM_DISTRIBUTION SLURM_DIST_PLANESIZE SLURM_HOSTFILE "
    "SLURM_ARBITRARY_NODELIST SLURM_CPU_BIND* SLURM_HINT SLURM_EXACT SLURM_EXCLUSIVE SLURM_LABELIO "
    "SLURM_UNBUFFEREDIO SLURM_STD*MODE SRUN_INPUT SRUN_OUTPUT SRUN_ERROR SLURM_OVERLAP "
    "SLURM_EXTERNAL_LAUNCHER";

/* Slurm says when it has given out GPUs. Of another batch system that must be assumed. */
static bool are_devices_allocated(void)
{
    if (kn_env("SLURM_JOB_ID") || kn_env("SLURM_JOB_NODELIST"))
        return kn_env("SLURM_JOB_GPUS") || kn_env("SLURM_STEP_GPUS") ||
               kn_env("SLURM_GPUS_ON_NODE") || kn_env("SLURM_SHARDS_ON_NODE");
    return kn_allocation_is_batch_job();
}

static bool names_resources(const char *name)
{
    return kn_word_matches(name, resource_variables) ||
           (kn_word_matches(name, device_variables) && are_devices_allocated());
}

bool kn_variable_selects_own_devices(const char *name)
{
    return kn_word_matches(name, device_variables) && kn_allocation_is_batch_job();
}

bool kn_variable_is_per_host(const char *name)
{
    /* Even a user's value must not replace what Slurm gives the agents' step. */
    return kn_word_matches(name, login_variables) || names_resources(name) ||
           kn_variable_selects_own_devices(name);
}

/* A step inherits the job's count for each task or in all, which is wrong for one task a node. */
static bool counts_gpus_otherwise_than_by_node(void)
{
    const char *per_task = kn_env("SLURM_TRES_PER_TASK");
    return kn_env("SLURM_GPUS") || kn_env("SLURM_GPUS_PER_TASK") ||
           kn_env("SLURM_GPUS_PER_SOCKET") || kn_env("SLURM_NTASKS_PER_GPU") ||
           (per_task && strstr(per_task, "gpu"));
}

struct kn_words kn_variables_for_srun(struct kn_words inherited)
{
    /* srun hands its whole environment to every node. */
    struct kn_words variables = {0};
    for (size_t i = 0; i < inherited.count; i++) {
        const char *name = kn_pool_text(inherited.items[i], strcspn(inherited.items[i], "="));
        if (!kn_word_matches(name, srun_input_variables) && !names_resources(name))
            kn_words_add(&variables, inherited.items[i]);
    }
    /* As variables, these are harmless to a Slurm too old to know the options. The agents share the
     * job's resources with a step that may be running mpiexec itself; and from 23.11, an external
     * launcher's step has all of them. */
    kn_words_add(&variables, "SLURM_OVERLAP=1");
    kn_words_add(&variables, "SLURM_EXTERNAL_LAUNCHER=1");
    /* Before that, a step that asks for GPUs by socket gets all that the job has on each node,
     * whatever the number. No other request fits nodes that have different numbers. */
    if (counts_gpus_otherwise_than_by_node())
        kn_words_add(&variables, "SLURM_GPUS_PER_SOCKET=1");
    return variables;
}

void kn_variables_leave_srun(void)
{
    unsetenv("SLURM_OVERLAP");
    unsetenv("SLURM_EXTERNAL_LAUNCHER");
    unsetenv("SLURM_GPUS_PER_SOCKET");
}
