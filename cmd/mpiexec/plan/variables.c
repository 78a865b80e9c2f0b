#include "plan/variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/pool.h"
#include "common/procfs.h"
#include "plan/allocation.h"

static const char login_variables[] =
    "HOSTNAME HOST PWD DISPLAY XAUTHORITY SSH_* XDG_RUNTIME_DIR XDG_SESSION_* DBUS_SESSION_* "
    "KRB5CCNAME SLURMD_* SLURM_STEP* SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_GTIDS "
    "SLURM_TASK_PID SLURM_CPUS_ON_NODE SLURM_TOPOLOGY_* SLURM_CPU_BIND* SLURM_SRUN_COMM_* "
    "SLURM_LAUNCH_NODE_IPADDR PBS_NODENUM PBS_VNODENUM PBS_TASKNUM PBS_MOMPORT PBS_JOBCOOKIE "
    "SGE_JOB_SPOOL_DIR LS_JOBPID LSF_PM_TASKID FLUX_URI";

/* Only a batch system sets these, for one node or one step. */
static const char resource_variables[] =
    "SLINGSHOT_* FI_CXI_COLL_JOB_* FI_CXI_COLL_MCAST_TOKEN SLURM_JOB_GPUS SLURM_JOB_NICS "
    "SLURM_STEP_GPUS SLURM_STEP_NICS SLURM_GPUS_ON_NODE SLURM_SHARDS_ON_NODE SGE_HGR_* "
    "SGE_BINDING LSB_BIND_*_LIST LSB_BIND_MEM_POLICY";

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

/* Its name may hold the host's queue, and its place is each host's own setting. */
static bool names_job_folder(const char *name)
{
    const char *path = kn_word_matches(name, "TMPDIR TMP") ? kn_env(name) : NULL;
    if (!path)
        return false;
    const char *pbs = kn_env("PBS_JOBID"), *job = kn_env("JOB_ID"), *queue = kn_env("QUEUE");
    return (pbs && strcmp(basename(path), kn_pool_format("pbs.%s", pbs)) == 0) ||
           (job && queue && kn_word_matches(basename(path), kn_pool_format("%s.*.%s", job, queue)));
}

struct kn_words kn_variables_job_folders(void)
{
    struct kn_words folders = {0};
    for (char **variable = environ; *variable; variable++)
        if (names_job_folder(kn_word_name(*variable)))
            kn_words_add(&folders, *variable);
    return folders;
}

bool kn_variable_is_per_host(const char *name)
{
    /* Even a user's value must not replace what Slurm gives the agents' step. */
    return kn_word_matches(name, login_variables) || names_resources(name) ||
           kn_variable_selects_own_devices(name) || names_job_folder(name);
}

struct kn_words kn_variables_without_resources(struct kn_words inherited)
{
    struct kn_words variables = {0};
    for (size_t i = 0; i < inherited.count; i++)
        if (!names_resources(kn_word_name(inherited.items[i])))
            kn_words_add(&variables, inherited.items[i]);
    return variables;
}

void kn_variables_take_brokers_devices(void)
{
    struct kn_words variables = kn_procfs_words(getppid(), "environ");
    for (size_t i = 0; i < variables.count; i++)
        if (names_resources(kn_word_name(variables.items[i])))
            putenv(variables.items[i]);
}

/* What the variables of the job end in: nothing, and for each component of a heterogeneous job its
 * number. */
static struct kn_words slurm_suffixes(void)
{
    struct kn_words suffixes = {0};
    kn_words_add(&suffixes, "");
    for (uint32_t i = 0, count = kn_allocation_slurm_components(); i < count; i++)
        kn_words_add(&suffixes, kn_pool_format("_HET_GROUP_%u", i));
    return suffixes;
}

/* A step inherits the job's count for each task or in all, which is wrong for one task a node. */
static bool counts_gpus_otherwise_than_by_node(const char *suffix)
{
    static const char *const counts[] = {"", "_PER_TASK", "_PER_SOCKET"};
    for (size_t i = 0; i < KN_LENGTH(counts); i++)
        if (kn_env(kn_pool_format("SLURM_GPUS%s%s", counts[i], suffix)))
            return true;
    const char *per_task = kn_env(kn_pool_format("SLURM_TRES_PER_TASK%s", suffix));
    return kn_env(kn_pool_format("SLURM_NTASKS_PER_GPU%s", suffix)) ||
           (per_task && strstr(per_task, "gpu"));
}

static bool is_srun_input(const char *name, bool is_heterogeneous)
{
    const char *suffix = strstr(name, "_HET_GROUP_") ?: strstr(name, "_PACK_GROUP_");
    if (suffix)
        return kn_word_matches(kn_pool_text(name, (size_t)(suffix - name)), srun_input_variables);
    /* The first component's memory would be asked of the others too. */
    return kn_word_matches(name, srun_input_variables) ||
           (is_heterogeneous && kn_word_matches(name, "SLURM_MEM_PER_*"));
}

struct kn_words kn_variables_for_srun(struct kn_words inherited)
{
    /* srun hands its whole environment to every node. */
    struct kn_words variables = {0}, suffixes = slurm_suffixes();
    inherited = kn_variables_without_resources(inherited);
    for (size_t i = 0; i < inherited.count; i++)
        if (!is_srun_input(kn_word_name(inherited.items[i]), suffixes.count > 1))
            kn_words_add(&variables, inherited.items[i]);
    /* As variables, these are harmless to a Slurm too old to know the options. The agents share the
     * job's resources with a step that may be running mpiexec itself; and from 23.11, an external
     * launcher's step has all of them. */
    kn_words_add(&variables, "SLURM_OVERLAP=1");
    kn_words_add(&variables, "SLURM_EXTERNAL_LAUNCHER=1");
    /* Before that, a step that asks for GPUs by socket gets all that the job has on each node,
     * whatever the number. No other request fits nodes that have different numbers. */
    for (size_t i = 0; i < suffixes.count; i++)
        if (counts_gpus_otherwise_than_by_node(suffixes.items[i]))
            kn_words_add(&variables,
                         kn_pool_format("SLURM_GPUS_PER_SOCKET%s=1", suffixes.items[i]));
    return variables;
}

void kn_variables_leave_srun(void)
{
    unsetenv("SLURM_OVERLAP");
    unsetenv("SLURM_EXTERNAL_LAUNCHER");
    struct kn_words suffixes = slurm_suffixes();
    for (size_t i = 0; i < suffixes.count; i++)
        unsetenv(kn_pool_format("SLURM_GPUS_PER_SOCKET%s", suffixes.items[i]));
}
