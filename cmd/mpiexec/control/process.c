#include "control/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/linux.h"
#include "common/pool.h"
#include "common/procfs.h"

enum { LOW_FDS = 64 };

static struct rlimit users_file_limit;

void kn_process_become_supervisor(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (users_file_limit.rlim_max)
        return;
    getrlimit(RLIMIT_NOFILE, &users_file_limit);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){users_file_limit.rlim_max, users_file_limit.rlim_max});
}

struct rlimit kn_process_users_file_limit(void)
{
    return users_file_limit;
}

int kn_process_set_aside(int fd)
{
    int high = fd < LOW_FDS ? fcntl(fd, F_DUPFD_CLOEXEC, LOW_FDS) : -1;
    if (high < 0)
        return fd;
    close(fd);
    return high;
}

/* Copying the descriptors that serve the earlier children, only to close them, would make each
 * child slower to start than the last. So later ones copy the table only up to this number, if not
 * 0. */
static int last_fd_to_copy(const struct kn_process *process)
{
    static int children, last_inherited;
    if (++children == LOW_FDS && kn_close_range(~0U, ~0U, 0))
        for (const int *fd = kn_procfs_numbers("/proc/self/fd"); *fd; fd++)
            if (fcntl(*fd, F_GETFD) == 0)
                last_inherited = KN_MAX(last_inherited, *fd);
    int last = KN_MAX(last_inherited, process->extra_fd);
    for (size_t i = 0; i < KN_LENGTH(process->standard_fds); i++)
        last = KN_MAX(last, process->standard_fds[i]);
    return last_inherited ? last : 0;
}

struct attempt {
    const struct kn_process *process;
    int last_fd;
    int error;
};

/* Runs in the parent's memory, on a stack that the sanitizer does not know. */
__attribute__((no_sanitize_address)) static int exec_child(void *argument)
{
    struct attempt *attempt = argument;
    const struct kn_process *process = attempt->process;
    static const sigset_t no_signals;
    if (attempt->last_fd && !kn_close_range(attempt->last_fd + 1, ~0U, CLOSE_RANGE_UNSHARE)) {
        attempt->error = errno;
        return EXIT_FAILURE;
    }
    setpgid(0, 0);
    if (process->dies_with_parent)
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (process->admits_debugger)
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    for (int fd = 0; fd < 3; fd++)
        dup2(process->standard_fds[fd], fd);
    if (process->extra_fd)
        dup2(process->extra_fd, process->extra_fd_number);
    setrlimit(RLIMIT_NOFILE, &users_file_limit);
    sigprocmask(SIG_SETMASK, &no_signals, NULL);
    if ((!process->cpus || sched_setaffinity(0, process->cpus_size, process->cpus) == 0) &&
        (!process->directory || chdir(process->directory) == 0) &&
        (!process->starts_stopped || ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0))
        execvpe(process->file, process->arguments, process->environment);
    attempt->error = errno;
    return EXIT_FAILURE;
}

/* A child that is traced stops when exec has succeeded. Only one tracer can attach, though. */
static void leave_stopped(pid_t pid)
{
    siginfo_t info;
    waitid(P_PID, pid, &info, WSTOPPED | WEXITED | WNOWAIT);
    ptrace(PTRACE_DETACH, pid, NULL, (void *)SIGSTOP);
}

pid_t kn_process_start(const struct kn_process *process)
{
    /* This is posix_spawn, which cannot bind a child or tie it to its parent's life. The stack
     * holds the longest argument list, which execvpe copies to run a script without "#!". */
    static _Alignas(64) char stack[8 << 20];
    struct attempt attempt = {.process = process, .last_fd = last_fd_to_copy(process)};
    int flags = CLONE_VM | CLONE_VFORK | (attempt.last_fd ? CLONE_FILES : 0) | SIGCHLD;
    pid_t pid = clone(exec_child, stack + sizeof stack, flags, &attempt);
    if (pid > 0 && !attempt.error && process->starts_stopped)
        leave_stopped(pid);
    if (pid < 0 || !attempt.error)
        return pid;
    waitpid(pid, NULL, 0);
    errno = attempt.error;
    return -1;
}

/* A child in this process's group came with it from the shell, as in `mpiexec > >(tee log)`. */
static bool is_to_be_killed(pid_t pid, bool spare_daemons)
{
    return kn_procfs_parent(pid) == getpid() && getpgid(pid) != getpgid(0) &&
           !(spare_daemons && getsid(pid) != getsid(0));
}

static size_t kill_children(bool spare_daemons)
{
    pid_t *killed = NULL;
    size_t count = 0;
    for (const pid_t *pid = kn_procfs_list(); *pid; pid++)
        if (is_to_be_killed(*pid, spare_daemons) && kill(*pid, SIGKILL) == 0)
            KN_APPEND(killed, count) = *pid;
    for (size_t i = 0; i < count; i++)
        waitpid(killed[i], NULL, 0);
    return count;
}

void kn_process_kill_descendants(bool spare_daemons)
{
    /* Each round makes children of the grandchildren. Most jobs leave none, and skip /proc. */
    siginfo_t info;
    while (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           kill_children(spare_daemons))
        continue;
}

const char *kn_process_describe_end(int wait_status)
{
    if (WIFEXITED(wait_status))
        return kn_pool_format("exited with status %d", WEXITSTATUS(wait_status));
    return kn_pool_format("was killed by signal %d (%s)", WTERMSIG(wait_status),
                          strsignal(WTERMSIG(wait_status)));
}
