#include "agent/drainer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/pool.h"
#include "common/procfs.h"

/* Whoever reads mpiexec's output, or ssh's, waits until no process holds it. */
static void close_others(const int *fds, size_t count)
{
    close(STDIN_FILENO);
    for (const int *fd = kn_procfs_numbers("/proc/self/fd"); *fd; fd++) {
        size_t i = 0;
        while (i < count && fds[i] != *fd)
            i++;
        if (i == count)
            close(*fd);
    }
}

static bool has_ended(const struct pollfd *output)
{
    static char chunk[1 << 16];
    if (!output->revents)
        return false;
    ssize_t size = read(output->fd, chunk, sizeof chunk);
    return size == 0 || (size < 0 && errno != EAGAIN);
}

void kn_drainer_start(const int *fds, size_t count)
{
    if (fork() != 0)
        return;
    setsid();
    prctl(PR_SET_NAME, "koine-drainer");
    close_others(fds, count);
    static const sigset_t no_signals;
    sigprocmask(SIG_SETMASK, &no_signals, NULL);

    struct pollfd *outputs = kn_pool_alloc(count, sizeof *outputs);
    for (size_t i = 0; i < count; i++)
        outputs[i] = (struct pollfd){.fd = fds[i], .events = POLLIN};
    while (count && (poll(outputs, count, -1) >= 0 || errno == EINTR)) {
        for (size_t i = count; i-- > 0;) {
            if (has_ended(&outputs[i])) {
                close(outputs[i].fd);
                outputs[i] = outputs[--count];
            }
        }
    }
    _exit(EXIT_SUCCESS);
}
