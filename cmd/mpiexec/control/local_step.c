#include "control/local_step.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/mempolicy.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/local_socket.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/procfs.h"
#include "common/self.h"
#include "control/process.h"
#include "control/signals.h"

/* Sent as it is, since both ends are the same program. The descriptors follow. */
struct inheritance {
    pid_t pid;
    gid_t group;
    ino_t mount_namespace;
    mode_t umask;
    int priority;
    struct rlimit limits[RLIM_NLIMITS];
    cpu_set_t cpus;
    bool ignores[NSIG];
    int highest_fd, fd_count;
};

static ino_t own_mount_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/mnt", &status) == 0 ? status.st_ino : 0;
}

/* Returns the descriptors that a child would get. */
static int *describe_self(struct inheritance *self)
{
    *self = (struct inheritance){.pid = getpid(),
                                 .group = getegid(),
                                 .mount_namespace = own_mount_namespace(),
                                 .umask = umask(0),
                                 .priority = getpriority(PRIO_PROCESS, 0)};
    umask(self->umask);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &self->limits[resource]);
    self->limits[RLIMIT_NOFILE] = kn_process_users_file_limit();
    sched_getaffinity(0, sizeof self->cpus, &self->cpus);
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        self->ignores[number] =
            sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;

    int *fds = NULL;
    KN_APPEND(fds, self->fd_count) = STDIN_FILENO;
    for (const int *fd = kn_procfs_numbers("/proc/self/fd"); *fd; fd++) {
        if (fcntl(*fd, F_GETFD) != 0)
            continue;
        KN_APPEND(fds, self->fd_count) = *fd;
        self->highest_fd = KN_MAX(self->highest_fd, *fd);
    }
    return fds;
}

static bool has_memory_policy(void)
{
    int mode;
    return syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0) == 0 && mode != MPOL_DEFAULT;
}

static bool hand_over(int socket, struct kn_running_agent *agent)
{
    struct inheritance self;
    const int *fds = describe_self(&self);
    bool is_sent = send(socket, &self, sizeof self, MSG_NOSIGNAL) == sizeof self;
    for (int i = 0; is_sent && i < self.fd_count; i++)
        is_sent = kn_local_send_fds(socket, fds[i], &fds[i], 1);

    int orders[2], reports[2];
    kn_must(pipe2(orders, O_CLOEXEC), "create a pipe");
    kn_must(pipe2(reports, O_CLOEXEC), "create a pipe");
    is_sent = is_sent && kn_local_send_fds(socket, 0, (int[]){orders[0], reports[1]}, 2);
    close(orders[0]);
    close(reports[1]);
    agent->orders_fd = orders[1];
    agent->reports_fd = reports[0];
    if (is_sent && read(socket, &(char){0}, 1) == 1)
        return true;
    close(agent->orders_fd);
    close(agent->reports_fd);
    return false;
}

static bool is_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (int number = 1; number < NSIG; number++)
        if (kn_signal_ends_job(number) && sigismember(&pending, number) == 1)
            return true;
    return false;
}

/* -1 if srun ends first, which closes `srun_errors`, or takes too long. */
static int await_connection(int listener, int srun_errors, int64_t deadline)
{
    struct pollfd events[] = {{listener, POLLIN, 0}, {srun_errors, 0, 0}};
    int socket = -1;
    while (socket < 0 && !events[1].revents && kn_now() < deadline && !is_interrupted())
        if (poll(events, KN_LENGTH(events), 100) > 0 && events[0].revents)
            socket = kn_local_accept(listener);
    return socket;
}

struct kn_running_agent kn_local_step_start(struct kn_words srun, char **environment,
                                            int64_t timeout)
{
    struct kn_running_agent agent = {0};
    uint64_t name;
    kn_must((int)getrandom(&name, sizeof name, 0), "choose a name for a socket");
    int listener = has_memory_policy() ? -1 : kn_local_listen(name);
    if (listener < 0)
        return agent;
    kn_words_add(&srun, kn_self_path());
    kn_words_add(&srun, KN_LOCAL_STEP_FLAG);
    kn_words_add(&srun, kn_pool_format("%" PRIx64, name));

    int errors[2], nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    kn_must(pipe2(errors, O_CLOEXEC), "create a pipe");
    pid_t pid =
        kn_process_start(&(struct kn_process){.file = *srun.items,
                                              .arguments = srun.items,
                                              .environment = environment,
                                              .standard_fds = {nothing, nothing, errors[1]}});
    close(nothing);
    close(errors[1]);
    agent.errors_fd = errors[0];
    int socket = await_connection(listener, errors[0], kn_now() + timeout);
    close(listener);
    if (socket >= 0 && hand_over(socket, &agent))
        agent.pid = pid;
    else if (socket < 0 && pid > 0)
        kill(pid, SIGTERM);
    kn_discard_socket(socket);
    return agent;
}

static bool take_limits(const struct rlimit *limits)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit own;
        getrlimit(resource, &own);
        struct rlimit wanted = {limits[resource].rlim_cur,
                                KN_MIN(limits[resource].rlim_max, own.rlim_max)};
        if (setrlimit(resource, &wanted) != 0)
            return false;
    }
    return true;
}

static bool take_cpus(const cpu_set_t *cpus)
{
    cpu_set_t granted;
    return sched_setaffinity(0, sizeof *cpus, cpus) == 0 &&
           sched_getaffinity(0, sizeof granted, &granted) == 0 && CPU_EQUAL(cpus, &granted);
}

static bool take_environment(pid_t pid)
{
    struct kn_words variables = kn_procfs_words(pid, "environ");
    const char *jobs_gpus = kn_words_value(variables, "SLURM_GPUS_ON_NODE");
    if (!variables.count ||
        (jobs_gpus && strcmp(jobs_gpus, kn_env("SLURM_GPUS_ON_NODE") ?: "") != 0))
        return false;
    environ = variables.items;
    return true;
}

static bool take_attributes(const struct inheritance *from)
{
    umask(from->umask);
    setpriority(PRIO_PROCESS, 0, from->priority);
    for (int number = 1; number < NSIG; number++)
        signal(number, from->ignores[number] ? SIG_IGN : SIG_DFL);
    return from->mount_namespace == own_mount_namespace() && from->group == getegid() &&
           take_limits(from->limits) && take_cpus(&from->cpus) && take_environment(from->pid) &&
           chdir(kn_pool_format("/proc/%d/cwd", from->pid)) == 0;
}

static bool take_descriptor(int socket)
{
    int number, fd;
    if (!kn_local_receive_fds(socket, &number, &fd, 1))
        return false;
    if (fd == number)
        return fcntl(fd, F_SETFD, 0) == 0;
    return dup2(fd, number) == number && close(fd) == 0;
}

void kn_local_step_enter(const char *name, int *orders_fd, int *reports_fd)
{
    struct inheritance from;
    int call = kn_local_connect(strtoull(name, NULL, 16));
    if (recv(call, &from, sizeof from, MSG_WAITALL) != sizeof from || !take_attributes(&from))
        exit(EXIT_FAILURE);
    int socket = fcntl(call, F_DUPFD_CLOEXEC, from.highest_fd + 1), pipes[2];
    close(call);
    for (int i = 0; i < from.fd_count; i++)
        if (!take_descriptor(socket))
            exit(EXIT_FAILURE);
    if (!kn_local_receive_fds(socket, &(int){0}, pipes, 2) ||
        send(socket, "", 1, MSG_NOSIGNAL) != 1)
        exit(EXIT_FAILURE);
    close(socket);
    *orders_fd = pipes[0];
    *reports_fd = pipes[1];
}
