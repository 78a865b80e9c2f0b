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
#include "plan/flux.h"
#include "plan/host_file.h"
#include "plan/text_file.h"

static const struct kn_hosts no_allocation;

/* Slurm's own steps, such as the batch script and salloc's shell, have numbers near 2^32, or
 * negative ones. */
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
    if (!kn_env("SLURM_JOB_ID") || kn_env("SLURM_STEP_NODELIST"))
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

uint32_t kn_allocation_slurm_components(void)
{
    uint32_t count = 0;
    /* A job that such a job has submitted inherits its variables. */
    bool is_own = false;
    for (const char *id; (id = kn_env(kn_pool_format("SLURM_JOB_ID_HET_GROUP_%u", count))); count++)
        is_own |= strcmp(id, kn_env("SLURM_JOB_ID") ?: "") == 0;
    return is_own ? count : 0;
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

static struct kn_hosts read_slurm_hosts(const char *names, const char *counts)
{
    struct kn_hosts hosts = {0};
    kn_hosts_add_list(&hosts, kn_env(names), no_allocation, names);
    read_slurm_counts(hosts, counts);
    return hosts;
}

/* In a step, SLURM_TASKS_PER_NODE describes the step. */
static const char *slurm_job_counts(const char *suffix)
{
    const char *tasks = kn_pool_format("SLURM_TASKS_PER_NODE%s", suffix);
    return kn_env(tasks) && !kn_allocation_is_slurm_step()
               ? tasks
               : kn_pool_format("SLURM_JOB_CPUS_PER_NODE%s", suffix);
}

static void read_slurm_job(struct kn_allocation *allocation, const char *variable)
{
    allocation->hosts = read_slurm_hosts(variable, slurm_job_counts(""));
}

static void read_slurm_step(struct kn_allocation *allocation, const char *variable)
{
    allocation->hosts = read_slurm_hosts(variable, "SLURM_STEP_TASKS_PER_NODE");
}

static void read_slurm_components(struct kn_allocation *allocation, const char *variable)
{
    for (uint32_t i = 0, count = kn_allocation_slurm_components(); i < count; i++) {
        const char *suffix = kn_pool_format("_HET_GROUP_%u", i), *number = kn_pool_format("%u", i);
        struct kn_hosts hosts = read_slurm_hosts(kn_pool_format("SLURM_JOB_NODELIST%s", suffix),
                                                 slurm_job_counts(suffix));
        for (struct kn_host *host = hosts.items; host < hosts.items + hosts.count; host++) {
            kn_hosts_add(&allocation->hosts, host->login.host, *host, no_allocation, variable);
            kn_nodes_add(&allocation->nodes, host->login.host, number);
        }
    }
}

static void read_node_file(struct kn_allocation *allocation, const char *variable)
{
    allocation->hosts = kn_host_file_read(kn_env(variable), no_allocation);
}

static bool is_made_by_pbs(const char *path)
{
    const char *job = kn_env("PBS_JOBID");
    return job && path && strcmp(basename(path), job) == 0 && kn_word_matches(path, "*/aux/*");
}

/* pbsdsh knows a host by its line in the file that PBS made. A script may have named another file
 * since, but its shell began with that one. */
static void read_pbs(struct kn_allocation *allocation, const char *variable)
{
    read_node_file(allocation, variable);
    const char *path = kn_env(variable);
    if (!is_made_by_pbs(path))
        path = kn_words_value(kn_procfs_words(getsid(0), "environ"), variable);
    if (!is_made_by_pbs(path) || access(path, R_OK) != 0)
        return;
    struct kn_text_file file;
    kn_text_file_open(&file, path, variable);
    for (char *line; (line = kn_text_file_line(&file));)
        kn_nodes_add(&allocation->nodes, line, kn_pool_format("%zu", file.line_number - 1));
}

static void read_name_list(struct kn_allocation *allocation, const char *variable)
{
    kn_hosts_add_list(&allocation->hosts, kn_env(variable), no_allocation, variable);
}

static void add_pair(struct kn_hosts *hosts, char **pair, size_t words, const char *place)
{
    if (words < 2)
        kn_die("%s: the host %.60s has no number of slots", place, pair[0]);
    struct kn_host like = {.slots = kn_hosts_parse_slots(pair[1], place)};
    if (like.slots)
        kn_hosts_add(hosts, pair[0], like, no_allocation, place);
}

static void read_pair_list(struct kn_allocation *allocation, const char *variable)
{
    struct kn_words words = kn_words_split(kn_env(variable), KN_BLANKS);
    for (size_t i = 0; i < words.count; i += 2)
        add_pair(&allocation->hosts, words.items + i, words.count - i, variable);
}

static void read_pair_file(struct kn_allocation *allocation, const char *variable)
{
    struct kn_text_file file;
    kn_text_file_open(&file, kn_env(variable), variable);
    for (char *line; (line = kn_text_file_line(&file));) {
        struct kn_words words = kn_words_split(line, KN_BLANKS);
        if (words.count)
            add_pair(&allocation->hosts, words.items, words.count, file.place);
    }
}

/* Flux hides Slurm's variables from an instance that runs in a Slurm job, but not the others'. */
static const struct source {
    const char *system, *components, *variable;
    void (*read)(struct kn_allocation *, const char *variable);
    enum kn_launch_kind launcher;
} sources[] = {
    {"Slurm", "slurm", "SLURM_STEP_NODELIST", read_slurm_step, KN_LAUNCH_SRUN},
    {"Slurm", "slurm", "SLURM_JOB_NODELIST_HET_GROUP_0", read_slurm_components, KN_LAUNCH_SRUN},
    {"Slurm", "slurm", "SLURM_JOB_NODELIST", read_slurm_job, KN_LAUNCH_SRUN},
    {"Slurm", "slurm", "SLURM_NODELIST", read_slurm_job, KN_LAUNCH_SRUN},
    {"Flux", "flux", "FLUX_URI", kn_flux_read, KN_LAUNCH_FLUX},
    {"PBS", "pbs tm", "PBS_NODEFILE", read_pbs, KN_LAUNCH_PBSDSH},
    {"LSF", "lsf", "LSB_MCPU_HOSTS", read_pair_list, KN_LAUNCH_BLAUNCH},
    {"LSF", "lsf", "LSB_DJOB_HOSTFILE", read_node_file, KN_LAUNCH_BLAUNCH},
    {"LSF", "lsf", "LSB_HOSTS", read_name_list, KN_LAUNCH_BLAUNCH},
    {"Grid Engine", "sge gridengine", "PE_HOSTFILE", read_pair_file, KN_LAUNCH_QRSH},
    {"Cobalt", "cobalt", "COBALT_NODEFILE", read_node_file, KN_LAUNCH_SSH},
    {"LoadLeveler", "ll loadleveler", "LOADL_HOSTFILE", read_node_file, KN_LAUNCH_SSH},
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

bool kn_components_allow(const char *list, const char *names)
{
    bool excludes = !list || *list == '^';
    struct kn_words components = kn_words_split(list, "^," KN_BLANKS);
    for (size_t i = 0; i < components.count; i++)
        if (kn_word_matches(kn_word_lower(components.items[i]), names))
            return !excludes;
    return excludes;
}

static bool applies(const struct source *source, bool is_for_spawning)
{
    /* A rank or a task that runs mpiexec has its own host only: the others have theirs too. But
     * Flux's brokers may be ranks, and of a rank's variables they hide only those of PMI. */
    bool is_below_broker =
        source->launcher == KN_LAUNCH_FLUX && !kn_env("PMI_RANK") && !kn_env("PMIX_RANK");
    if (!is_for_spawning &&
        ((is_a_rank() && !is_below_broker) || kn_allocation_is_repeated_by_srun()))
        return false;
    if (source->read == read_slurm_step)
        return !is_for_spawning && kn_allocation_is_slurm_step();
    return kn_env(source->variable) &&
           (source->read != read_slurm_components || kn_allocation_slurm_components());
}

/* A site's default may name a batch system that this job does not run in. */
static bool names_only_absent_systems(const char *components)
{
    if (!components || *components == '^' || strcasecmp(components, "user") == 0)
        return false;
    for (size_t i = 0; i < KN_LENGTH(sources); i++)
        if (kn_env(sources[i].variable) && kn_components_allow(components, sources[i].components))
            return false;
    return true;
}

struct kn_allocation kn_allocation_find(bool is_for_spawning, const char *components)
{
    if (names_only_absent_systems(components))
        components = NULL;
    const char *passed_over = NULL;
    for (const struct source *source = sources; source < sources + KN_LENGTH(sources); source++) {
        if (!applies(source, is_for_spawning))
            continue;
        struct kn_allocation allocation = {.system = source->system, .launcher = source->launcher};
        if (kn_components_allow(components, source->components))
            source->read(&allocation, source->variable);
        else
            allocation.passed_over = kn_pool_format("-rmk or ras leaves %s out", source->system);
        if (allocation.passed_over) {
            passed_over = allocation.passed_over;
            continue;
        }
        if (!allocation.hosts.count)
            kn_die("%s names no host with a slot", source->variable);
        if (source->launcher == KN_LAUNCH_BLAUNCH || source->launcher == KN_LAUNCH_QRSH)
            for (size_t i = 0; i < allocation.hosts.count; i++)
                kn_nodes_add(&allocation.nodes, allocation.hosts.items[i].login.host,
                             allocation.hosts.items[i].login.host);
        return allocation;
    }
    return (struct kn_allocation){.passed_over = passed_over};
}
