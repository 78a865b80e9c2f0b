/* mpiexec and mpirun. The same binary is the agent on each host. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "base/settings.h"
#include "base/standard_streams.h"
#include "bind/topology.h"
#include "common/die.h"
#include "common/procfs.h"
#include "control/callback.h"
#include "control/launch_method.h"
#include "control/local_step.h"
#include "control/signals.h"
#include "launcher/launcher.h"
#include "plan/dry_run.h"
#include "plan/help.h"

static _Noreturn void refuse_srun(const struct kn_options *options)
{
    /* Where all tasks run this command, only the first prints the message, and the others wait for
     * it. */
    const char *task = kn_env("SLURM_PROCID");
    if (task && strcmp(task, "0") != 0 && kn_allocation_ends_with_process()) {
        usleep(200 * 1000);
        exit(EXIT_FAILURE);
    }
    const char *program = kn_word_quote(options->programs->arguments.items[0]);
    kn_die("srun started %s copies of mpiexec, and each would run the whole job. Use either "
           "`srun %s` or, inside salloc or sbatch, `mpiexec %s`. For a separate job in each task, "
           "add --allow-under-srun",
           kn_env("SLURM_STEP_NUM_TASKS"), program, program);
}

static void report_pid(const char *path)
{
    FILE *file = strcmp(path, "-") == 0   ? stdout
                 : strcmp(path, "+") == 0 ? stderr
                                          : fopen(path, "we");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fflush(file) != 0)
        kn_die("cannot write the process id to %s: %s", path, strerror(errno));
    if (file != stdout && file != stderr)
        fclose(file);
}

static int run(struct kn_launch_plan *plan)
{
    if (!plan->options.allows_srun && kn_allocation_is_repeated_by_srun())
        refuse_srun(&plan->options);
    if (plan->options.is_dry_run)
        kn_topology_accept_description();
    kn_plan_make(plan);
    if (plan->options.pid_file && !plan->options.adopts_parent)
        report_pid(plan->options.pid_file);
    if (!plan->options.is_dry_run)
        return kn_launcher_run(plan);
    if (plan->options.defaults)
        puts(plan->options.defaults);
    kn_dry_run(plan);
    return EXIT_SUCCESS;
}

/* They are the program's, which may wait for the last copy of one to be closed. */
static void close_inherited_descriptors(void)
{
    for (const int *fd = kn_procfs_numbers("/proc/self/fd"); *fd; fd++)
        if (*fd > STDERR_FILENO)
            close(*fd);
}

int main(int argc, char **argv)
{
    kn_occupy_standard_streams();
    if (argc == 2 && strcmp(argv[1], KN_AGENT_FLAG) == 0)
        kn_agent_run(STDIN_FILENO, STDOUT_FILENO);
    if (argc == 6 && strcmp(argv[1], KN_CALLBACK_FLAG) == 0) {
        int socket = kn_callback_connect(argv + 2);
        kn_agent_run(socket, kn_must(fcntl(socket, F_DUPFD_CLOEXEC, 0), "copy a descriptor"));
    }
    if (argc == 3 && strcmp(argv[1], KN_LOCAL_STEP_FLAG) == 0) {
        int orders_fd, reports_fd;
        kn_local_step_enter(argv[2], &orders_fd, &reports_fd);
        kn_agent_run(orders_fd, reports_fd);
    }
    if (argc == 2 && strcmp(argv[1], KN_LISTENER_FLAG) == 0)
        kn_listener_run();
    if (argc >= 2 && strcmp(argv[1], KN_ADOPT_FLAG) == 0)
        close_inherited_descriptors();

    static struct kn_launch_plan plan;
    kn_options_parse(&plan.options, (struct kn_words){argv + 1, (size_t)KN_MAX(argc - 1, 0)});
    int status = EXIT_SUCCESS;
    if (plan.options.sources.wants_help)
        kn_help_print();
    else if (plan.options.sources.wants_version)
        /* Horovod refuses an mpirun unless this names an MPI whose flags it knows. */
        printf("%s (Koine) %s\nIt takes the flags of Open MPI's mpirun and of MPICH's mpiexec.\n",
               program_invocation_short_name, KOINE_VERSION);
    else
        status = run(&plan);
    kn_must(fflush(stdout), "write to standard output");
    return status;
}
