#include "plan/allocation.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/batch.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "common/procfs.h"
#include "plan/host_file.h"
#include "plan/text_file.h"

static const struct kn_hosts no_allocation;

/* Slurm's own steps, such as the batch script and salloc's shell, have numbers near 2^32. */
bool kn_allocation_is_slurm_step(void)
{
    uint32_t step;
    const char *id = kn_env("SLURM_STEP_ID");
    return id && kn_number_parse(id, &step) && kn_env("SLURM_STEP_NODELIST");
}

bool kn_allocation_ends_with_process(void)
{
    return kn_env("SLURM_JOB_ID") && kn_procfs_is_named(getppid(), "slurmstepd");
}

static bool is_shell(pid_t pid)
{
    char path[PATH_MAX] = "";
    return readlink(kn_pool_format("/proc/%d/exe", pid), path, sizeof path - 1) > 0 &&
           kn_word_matches(path, "*/sh */bash */dash */zsh */ksh* */mksh */csh */bsd-csh */tcsh "
                                 "*/fish */busybox");
}

bool kn_allocation_is_command_of_slurm_script(void)
{
    if (!kn_env("SLURM_JOB_ID") || kn_env("SLURM_STEP_ID"))
        return false;
    pid_t pid = getppid();
    while (is_shell(pid))
        pid = kn_procfs_parent(pid);
    return pid != getppid() && kn_procfs_is_named(pid, "slurmstepd");
}

static bool is_a_rank(void)
{
    return kn_env("MPI_LOCALNRANKS") || kn_env("OMPI_COMM_WORLD_SIZE");
}

bool kn_allocation_is_repeated_by_srun(void)
{
    /* With `srun --pty bash`, only the first task has somebody typing at it. */
    uint32_t tasks;
    const char *text = kn_env("SLURM_STEP_NUM_TASKS");
    return kn_allocation_is_slurm_step() && text && kn_number_parse(text, &tasks) && tasks > 1 &&
           !kn_env("SLURM_PTY_PORT") && !is_a_rank();
}

/* "4(x2),1" is 4, 4 and 1. */
static void read_slurm_counts(struct kn_hosts hosts, const char *variable)
{
    struct kn_words groups = kn_words_split(kn_env(variable), ",");
    size_t next = 0;
    for (size_t i = 0; i < groups.count; i++) {
        struct kn_words parts = kn_words_split(groups.items[i], "(x)");
        uint32_t tasks;
        uint32_t repeats = 1;
        if (parts.count < 1 || parts.count > 2 || !kn_number_parse(parts.items[0], &tasks) ||
            (parts.count == 2 && !kn_number_parse(parts.items[1], &repeats)))
            kn_die("%s: \"%.60s\" is not a count such as 4 or 4(x2)", variable, groups.items[i]);
        for (size_t host = next; host < KN_MIN(next + repeats, hosts.count); host++)
            hosts.items[host].slots = tasks;
        next += repeats;
    }
    if (groups.count && next != hosts.count)
        kn_die("%s has counts for %zu hosts, but the allocation has %zu", variable, next,
               hosts.count);
}

static struct kn_hosts read_slurm(const char *variable)
{
    bool in_step = kn_allocation_is_slurm_step();
    variable = in_step ? "SLURM_STEP_NODELIST" : variable;
    struct kn_hosts hosts = {0};
    kn_hosts_add_list(&hosts, kn_env(variable), no_allocation, variable);
    read_slurm_counts(hosts, in_step                          ? "SLURM_STEP_TASKS_PER_NODE"
                             : kn_env("SLURM_TASKS_PER_NODE") ? "SLURM_TASKS_PER_NODE"
                                                              : "SLURM_JOB_CPUS_PER_NODE");
    return hosts;
}

/* In a step, SLURM_TASKS_PER_NODE describes the step. */
static struct kn_hosts read_whole_slurm_job(const char *variable)
{
    struct kn_hosts hosts = {0};
    kn_hosts_add_list(&hosts, kn_env(variable), no_allocation, variable);
    read_slurm_counts(hosts, "SLURM_JOB_CPUS_PER_NODE");
    return hosts;
}

static struct kn_hosts read_node_file(const char *variable)
{
    return kn_host_file_read(kn_env(variable), no_allocation);
}

static struct kn_hosts read_name_list(const char *variable)
{
    struct kn_hosts hosts = {0};
    kn_hosts_add_list(&hosts, kn_env(variable), no_allocation, variable);
    return hosts;
}

static void add_pair(struct kn_hosts *hosts, char **pair, size_t words, const char *place)
{
    if (words < 2)
        kn_die("%s: the host %.60s has no number of slots", place, pair[0]);
    struct kn_host like = {.slots = kn_hosts_parse_slots(pair[1], place)};
    if (like.slots)
        kn_hosts_add(hosts, pair[0], like, no_allocation, place);
}

static struct kn_hosts read_pair_list(const char *variable)
{
    struct kn_hosts hosts = {0};
    struct kn_words words = kn_words_split(kn_env(variable), KN_BLANKS);
    for (size_t i = 0; i < words.count; i += 2)
        add_pair(&hosts, words.items + i, words.count - i, variable);
    return hosts;
}

static struct kn_hosts read_pair_file(const char *variable)
{
    struct kn_hosts hosts = {0};
    struct kn_text_file file;
    kn_text_file_open(&file, kn_env(variable), variable);
    for (char *line; (line = kn_text_file_line(&file));) {
        struct kn_words words = kn_words_split(line, KN_BLANKS);
        if (words.count)
            add_pair(&hosts, words.items, words.count, file.place);
    }
    return hosts;
}

static const struct source {
    const char *system, *variable;
    struct kn_hosts (*read)(const char *variable);
} sources[] = {
    {"Slurm", "SLURM_JOB_NODELIST", read_slurm},
    {"Slurm", "SLURM_NODELIST", read_slurm},
    {"PBS", "PBS_NODEFILE", read_node_file},
    {"LSF", "LSB_MCPU_HOSTS", read_pair_list},
    {"LSF", "LSB_DJOB_HOSTFILE", read_node_file},
    {"LSF", "LSB_HOSTS", read_name_list},
    {"Grid Engine", "PE_HOSTFILE", read_pair_file},
    {"Cobalt", "COBALT_NODEFILE", read_node_file},
    {"LoadLeveler", "LOADL_HOSTFILE", read_node_file},
};

bool kn_allocation_is_batch_job(void)
{
    if (kn_batch_job_variables())
        return true;
    for (size_t i = 0; i < KN_LENGTH(sources); i++)
        if (kn_env(sources[i].variable))
            return true;
    return false;
}

struct kn_allocation kn_allocation_find(bool is_for_spawning)
{
    /* A rank or a task that runs mpiexec has its own host only: the others have theirs too. */
    if (!is_for_spawning && (is_a_rank() || kn_allocation_is_repeated_by_srun()))
        return (struct kn_allocation){0};
    for (const struct source *source = sources; source < sources + KN_LENGTH(sources); source++) {
        if (!kn_env(source->variable))
            continue;
        bool leaves_step =
            is_for_spawning && source->read == read_slurm && kn_allocation_is_slurm_step();
        struct kn_hosts hosts =
            (leaves_step ? read_whole_slurm_job : source->read)(source->variable);
        if (!hosts.count)
            kn_die("%s names no host with a slot", source->variable);
        return (struct kn_allocation){source->system, source->read == read_slurm, hosts};
    }
    return (struct kn_allocation){0};
}
