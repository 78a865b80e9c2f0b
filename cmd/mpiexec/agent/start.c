/* Finding a rank's program, directory and environment, and starting it. */
#include "agent/start.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/attach.h"
#include "agent/debugger.h"
#include "agent/flang.h"
#include "agent/pmi.h"
#include "agent/rank_io.h"
#include "agent/reports.h"
#include "agent/signalling.h"
#include "agent/worlds.h"
#include "base/settings.h"
#include "bind/gpus.h"
#include "common/die.h"
#include "common/launch.h"
#include "common/pool.h"
#include "common/preload.h"
#include "common/redirect.h"
#include "common/self.h"
#include "common/singletons.h"
#include "control/process.h"
#include "wireup/pmi/agent.h"

/* The shell's conventions. */
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

/* What an outer launcher told this process, which would mislead the ranks. */
static const char outer_launcher_variables[] =
    "PMI_* PMIX_NAMESPACE=* PMIX_RANK=* PMIX_SERVER_URI* OMPI_COMM_WORLD_* OMPI_UNIVERSE_SIZE=* "
    "MPI_LOCALRANKID=* MPI_LOCALNRANKS=* " KN_AGENT_VARIABLE "=*";

enum { RANK_VARIABLES = 6 };

/* By the time that so many more have started, a small program has made its first request. */
enum { RANKS_LOADING = 4 };

/* What the ranks of one program have in common. */
struct launch {
    const struct kn_program *program;
    struct kn_process process;
    struct kn_words environment;
    struct kn_table places; /* of the variables that may be replaced, from 1 */
    struct kn_gpu_shares gpus;
    bool needs_terminal;
    const char *problem;
    uint32_t status;
};

static bool give_up(struct launch *launch, uint32_t status, const char *problem)
{
    launch->status = status;
    launch->problem = problem;
    return false;
}

static void set_variables(struct kn_words *environment, struct kn_table *places, char **variables,
                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (kn_word_matches(variables[i], outer_launcher_variables))
            continue;
        const char *name = kn_word_name(variables[i]);
        size_t place = (size_t)kn_table_get(places, name);
        if (place) {
            environment->items[place - 1] = variables[i];
        } else {
            kn_words_add(environment, variables[i]);
            kn_table_put(places, name, (void *)environment->count);
        }
    }
}

/* A low number suits select() and shells, however many descriptors the agent has open. */
static int pmi_fd_number(void)
{
    int number = STDERR_FILENO + 1;
    while (fcntl(number, F_GETFD) == 0)
        number++;
    return number;
}

static void redirect_libraries(struct kn_words *environment, struct kn_table *places)
{
    const char *value = kn_words_value(*environment, kn_settings[KOINE_REDIRECT].name);
    bool is_on = kn_setting_switch_from(KOINE_REDIRECT, value);
    const char *present = kn_words_value(*environment, "LD_AUDIT");
    const char *list = is_on ? kn_redirect_audit_list(present) : kn_redirect_remove(present);
    if (!list || (!is_on && !present))
        return;
    set_variables(environment, places, &(char *){kn_pool_format("LD_AUDIT=%s", list)}, 1);
    if (is_on)
        kn_redirect_announce_gpu_support(environment);
}

static void preload_for_checker(struct kn_words *environment, struct kn_table *places)
{
    const char *list = kn_preload_for_checker(*environment);
    if (list)
        set_variables(environment, places, &(char *){kn_pool_format("LD_PRELOAD=%s", list)}, 1);
}

/* PETSc's configure refuses MPICH's header beside Open MPI's variables, unless it also finds this
 * one of Hydra's; and Open MPI's header if it does. */
static void name_host_for_mpich(struct kn_words *environment, const char *host)
{
    const char *name = "MPIR_CVAR_CH3_INTERFACE_HOSTNAME";
    const char *abi = kn_words_value(*environment, kn_settings[KOINE_ABI].name);
    if (strncasecmp(abi ?: kn_setting_text(KOINE_ABI), "mpich", strlen("mpich")) == 0 &&
        !kn_words_value(*environment, name))
        kn_words_add(environment, kn_pool_format("%s=%s", name, host));
}

static void build_environment(struct launch *launch, const struct kn_local_world *local)
{
    const struct kn_agent *agent = local->agent;
    struct kn_words *environment = &launch->environment;
    for (int i = 0; i < RANK_VARIABLES; i++)
        kn_words_add(environment, "");
    size_t count = 0;
    while (environ[count])
        count++;
    struct kn_table *places = &launch->places;
    set_variables(environment, places, environ, count);
    set_variables(environment, places, launch->program->environment.items,
                  launch->program->environment.count);
    if (launch->process.directory)
        set_variables(environment, places,
                      &(char *){kn_pool_format("PWD=%s", launch->process.directory)}, 1);
    redirect_libraries(environment, places);
    preload_for_checker(environment, places);
    name_host_for_mpich(environment, agent->identity.host);

    const struct kn_world *world = &local->world;
    kn_words_add(environment, kn_pool_format("PMI_FD=%d", launch->process.extra_fd_number));
    kn_words_add(environment, kn_pool_format(KN_LAUNCH_VARIABLE "=%s", world->name));
    kn_words_add(environment, kn_pool_format("PMI_SIZE=%u", world->size));
    kn_words_add(environment, kn_pool_format("PMI_HOSTNAME=%s", agent->identity.host));
    kn_words_add(environment, kn_pool_format("MPI_LOCALNRANKS=%u", local->rank_count));
    kn_words_add(environment, kn_pool_format("OMPI_COMM_WORLD_SIZE=%u", world->size));
    kn_words_add(environment, kn_pool_format("OMPI_COMM_WORLD_LOCAL_SIZE=%u", local->rank_count));
    kn_words_add(environment, kn_pool_format("OMPI_UNIVERSE_SIZE=%u", world->universe_size));
    if (local->id)
        kn_words_add(environment, "PMI_SPAWNED=1");
    /* Python does not write through the C library, which runtime/line_buffering.h looks after. */
    if (world->output_kind == KN_OUTPUT_LINES && !kn_table_get(places, "PYTHONUNBUFFERED"))
        kn_words_add(environment, "PYTHONUNBUFFERED=1");
    kn_forbid_singletons(environment);
}

static void set_rank_variables(const struct kn_process *process, const struct kn_rank *rank)
{
    struct kn_agent *agent = rank->local->agent;
    char **variables = process->environment;
    long index = rank - rank->local->ranks;
    variables[0] = kn_pool_format("PMI_RANK=%u", rank->number);
    variables[1] = kn_pool_format("OMPI_COMM_WORLD_RANK=%u", rank->number);
    variables[2] = kn_pool_format("MPI_LOCALRANKID=%ld", index);
    variables[3] = kn_pool_format("OMPI_COMM_WORLD_LOCAL_RANK=%ld", index);
    variables[4] = kn_pool_format("OMPI_COMM_WORLD_NODE_RANK=%zu", agent->running_ranks);
    variables[5] = kn_attach_variable(agent, process->extra_fd, process->extra_fd_number);
}

static const char *path_from(const char *directory, const char *path)
{
    return *path == '/' ? path : kn_pool_format("%s/%s", directory, path);
}

static bool can_enter(const char *directory)
{
    return access(kn_pool_format("%s/.", directory), X_OK) == 0;
}

static bool choose_directory(struct kn_agent *agent, struct launch *launch,
                             const struct kn_world *world)
{
    const char *directory = launch->program->directory;
    if (*directory) {
        launch->process.directory = path_from(world->directory, directory);
        return can_enter(launch->process.directory) ||
               give_up(
                   launch, EXIT_FAILURE,
                   kn_pool_format("cannot enter the directory %s: %s", directory, strerror(errno)));
    }
    if (can_enter(world->directory))
        launch->process.directory = world->directory;
    else if (!agent->identity.is_forked)
        kn_agent_note(
            agent, kn_pool_format("%s has no directory %s; its ranks start in the home directory",
                                  agent->identity.host, world->directory));
    return true;
}

static struct kn_words folders_to_search(const struct launch *launch, const struct kn_world *world)
{
    struct kn_words folders = kn_words_split(launch->program->search_path, ":");
    if (strchr(launch->program->arguments.items[0], '/')) {
        struct kn_words search_path = folders;
        folders = kn_words_split(".", ":");
        kn_words_extend(&folders, search_path);
    } else {
        const char *path = kn_words_value(launch->environment, "PATH");
        kn_words_extend(&folders, kn_words_split(path ? path : "/usr/bin:/bin", ":"));
        kn_words_add(&folders, ".");
    }
    kn_words_add(&folders, world->directory);
    return folders;
}

static bool find_program(struct launch *launch, const struct kn_world *world)
{
    const char *name = launch->program->arguments.items[0];
    const char *directory = launch->process.directory ? launch->process.directory : ".";
    struct kn_words folders = folders_to_search(launch, world);
    give_up(launch, STATUS_NOT_FOUND,
            kn_pool_format("cannot find the program %s%s", name,
                           strchr(name, '/') ? "" : " in PATH or the working directory"));
    for (size_t i = 0; i < folders.count; i++) {
        const char *file = path_from(path_from(directory, folders.items[i]), name);
        struct stat status;
        if (stat(file, &status) < 0)
            continue;
        if (S_ISREG(status.st_mode) && access(file, X_OK) == 0) {
            launch->process.file = file;
            return true;
        }
        give_up(launch, STATUS_CANNOT_RUN,
                kn_pool_format("cannot run %s: it is not an executable file", name));
    }
    return false;
}

/* Simulated hosts share one machine, so each divides its CPUs and GPUs among the whole world. */
static uint32_t ranks_on_machine(const struct kn_local_world *local)
{
    return local->agent->identity.is_simulated ? local->world.size : local->rank_count;
}

static bool prepare(struct launch *launch, const struct kn_local_world *local, uint32_t program,
                    const struct kn_affinities *affinities)
{
    *launch = (struct launch){.program = &local->world.programs[program]};
    launch->process = (struct kn_process){.arguments = launch->program->arguments.items,
                                          .extra_fd_number = pmi_fd_number(),
                                          .dies_with_parent = true,
                                          .admits_debugger = local->world.stop,
                                          .starts_stopped = local->world.stop == KN_STOP_ON_EXEC};
    if (!choose_directory(local->agent, launch, &local->world))
        return false;
    build_environment(launch, local);
    if (affinities->problem)
        return give_up(launch, EXIT_FAILURE, affinities->problem);
    launch->gpus = kn_bind_gpus(&local->world.binding, affinities, ranks_on_machine(local),
                                launch->environment);
    if (launch->gpus.problem)
        return give_up(launch, EXIT_FAILURE, launch->gpus.problem);
    if (!find_program(launch, &local->world))
        return false;
    enum kn_output_kind kind = local->world.output_kind;
    launch->needs_terminal =
        kind == KN_OUTPUT_TERMINAL ||
        (kind == KN_OUTPUT_LINES &&
         kn_runs_flang_program(&launch->process, kn_words_value(launch->environment, "PATH")));
    return true;
}

static bool start_rank(struct launch *launch, struct kn_rank *rank)
{
    struct kn_agent *agent = rank->local->agent;
    struct kn_process *process = &launch->process;
    int sockets[2] = {-1, -1};
    pid_t pid = -1;
    rank->older = agent->newest_rank;
    agent->newest_rank = rank;
    if (kn_rank_io_open(rank, launch->needs_terminal, process->standard_fds) &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0) {
        kn_pmi_serve(rank, kn_process_set_aside(sockets[0]));
        process->extra_fd = sockets[1];
        process->environment = launch->environment.items;
        set_rank_variables(process, rank);
        pid = kn_process_start(process);
    }
    int error = errno;
    close(sockets[1]);
    for (size_t i = 0; i < KN_LENGTH(process->standard_fds); i++)
        close(process->standard_fds[i]);
    if (pid < 0) {
        kn_pmi_close(rank);
        return give_up(launch, STATUS_CANNOT_RUN,
                       kn_pool_format("cannot run %s: %s%s", process->arguments[0], strerror(error),
                                      error == ENOENT ? " (its interpreter is missing)"
                                      : error == EPERM && process->starts_stopped
                                          ? "; --stop-on-exec needs ptrace"
                                      : error == EMFILE ? "; raise `ulimit -Hn`"
                                                        : ""));
    }
    rank->pid = rank->mpi_pid = pid;
    rank->file = process->file;
    kn_signalling_add_rank(agent, pid);
    rank->local->users++;
    agent->running_ranks++;
    return true;
}

static void list_ranks(struct kn_local_world *local)
{
    const struct kn_agent *agent = local->agent;
    const struct kn_world *world = &local->world;
    const bool *reads_input = kn_world_readers(world).has_rank;
    uint32_t number = 0;
    local->ranks = kn_pool_alloc(0, sizeof *local->ranks);
    for (uint32_t program = 0; program < world->program_count; program++)
        for (uint32_t i = 0; i < world->programs[program].rank_count; i++, number++)
            if (world->agent_of_rank[number] == agent->identity.agent)
                KN_APPEND(local->ranks, local->rank_count) =
                    (struct kn_rank){.local = local,
                                     .number = number,
                                     .program = program,
                                     .reads_input = reads_input[number]};
}

static struct kn_affinities *choose_affinities(const struct kn_local_world *local)
{
    bool whole_world = local->agent->identity.is_simulated;
    uint32_t count = ranks_on_machine(local);
    uint32_t *numbers = kn_pool_alloc(count, sizeof *numbers);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = whole_world ? i : local->ranks[i].number;
    struct kn_affinities *affinities =
        kn_bind(&local->world, local->agent->identity.host, numbers, count);
    if (affinities->warning)
        kn_agent_note(local->agent, affinities->warning);
    if (!affinities->problem)
        affinities->problem = kn_bind_memory(&local->world.binding);
    return affinities;
}

static void bind_rank(struct launch *launch, const struct kn_rank *rank,
                      struct kn_affinities *affinities)
{
    struct kn_agent *agent = rank->local->agent;
    size_t index =
        agent->identity.is_simulated ? rank->number : (size_t)(rank - rank->local->ranks);
    launch->process.cpus = affinities->cpus ? affinities->cpus[index].set : NULL;
    launch->process.cpus_size = sizeof affinities->cpus->set;
    if (launch->gpus.assignments)
        set_variables(&launch->environment, &launch->places, launch->gpus.assignments[index].items,
                      launch->gpus.assignments[index].count);
    if (rank->local->world.binding.report)
        kn_agent_note(agent,
                      kn_pool_format("rank %u on %s: %s%s", rank->number, agent->identity.host,
                                     kn_affinities_describe(affinities, index),
                                     kn_gpu_shares_describe(&launch->gpus, index)));
}

static void start_ranks(struct kn_local_world *local)
{
    list_ranks(local);
    if (!local->rank_count)
        return;
    if (local->world.is_adopted) {
        kn_pmi_serve(local->ranks,
                     kn_must(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "adopt a rank"));
        return;
    }
    struct kn_affinities *affinities = choose_affinities(local);
    struct launch launch = {0};
    for (struct kn_rank *rank = local->ranks; rank < local->ranks + local->rank_count; rank++) {
        bool prepared = launch.program == &local->world.programs[rank->program] ||
                        prepare(&launch, local, rank->program, affinities);
        if (prepared)
            bind_rank(&launch, rank, affinities);
        if (!prepared || !start_rank(&launch, rank)) {
            kn_agent_report_on(rank, KN_REPORT_STARTED, launch.status,
                               kn_view_of_text(launch.problem));
            return;
        }
        /* Starting ranks one by one leaves CPUs idle, on which earlier ones can begin MPI_Init. */
        if (rank - local->ranks >= RANKS_LOADING)
            kn_pmi_drain(rank - RANKS_LOADING);
    }
    kn_agent_report_processes(local);
    kn_agent_report_on(local->ranks, KN_REPORT_STARTED, 0, (struct kn_view){0});
}

void kn_local_world_start(struct kn_agent *agent, const struct kn_control_message *order)
{
    struct kn_local_world *local = kn_local_world_add(agent, order->world);
    struct kn_pool *previous = kn_pool_use(&local->pool);
    kn_world_unpack(&local->world, order->body);
    kn_pmi_preset(local);
    start_ranks(local);
    kn_pool_use(previous);
    kn_local_world_release(local);
}
