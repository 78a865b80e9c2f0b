#include "child.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "common/die.h"
#include "common/pool.h"
#include "wireup/stream.h"

static _Noreturn void exec_child(struct kn_words command, int output)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execvp(command.items[0], command.items);
    warn("cannot run %s", command.items[0]);
    _exit(1);
}

void kn_child_start(struct kn_child *child, struct kn_words command)
{
    int ends[2];
    kn_must(pipe2(ends, O_CLOEXEC), "make a pipe");
    *child = (struct kn_child){.pid = kn_must(fork(), "start a process"), .fd = ends[0]};
    if (child->pid == 0)
        exec_child(command, ends[1]);
    close(ends[1]);
}

static bool read_more(struct kn_child *child, int64_t deadline)
{
    if (child->fd < 0)
        return false;
    if (!kn_stream_wait(child->fd, POLLIN, deadline)) {
        child->is_late = true;
        return false;
    }
    ssize_t got =
        read(child->fd, child->buffer + child->filled, sizeof child->buffer - child->filled);
    if (got > 0) {
        child->filled += got;
        return true;
    }
    close(child->fd);
    child->fd = -1;
    return false;
}

char *kn_child_line(struct kn_child *child, int64_t timeout)
{
    int64_t deadline = kn_running_time() + timeout;
    char *end;
    while (!(end = memchr(child->buffer, '\n', child->filled)) &&
           child->filled < sizeof child->buffer && read_more(child, deadline))
        continue;
    if (!child->filled)
        return NULL;
    size_t length = end ? (size_t)(end - child->buffer) : child->filled;
    char *line = kn_pool_text(child->buffer, length);
    length += end != NULL;
    memmove(child->buffer, child->buffer + length, child->filled -= length);
    /* ssh ends its messages with both characters. */
    line[strcspn(line, "\r")] = '\0';
    return line;
}

bool kn_child_end(struct kn_child *child)
{
    if (child->fd >= 0) {
        kill(child->pid, SIGTERM);
        while (kn_child_line(child, 5 * KN_SECOND))
            continue;
    }
    if (child->fd >= 0) {
        kill(child->pid, SIGKILL);
        close(child->fd);
    }
    int status;
    return waitpid(child->pid, &status, 0) == child->pid && status == 0;
}

bool kn_child_run(struct kn_words command, int64_t timeout, struct kn_words *lines)
{
    struct kn_child child;
    kn_child_start(&child, command);
    for (const char *line; (line = kn_child_line(&child, timeout));)
        kn_words_add(lines, line);
    return kn_child_end(&child);
}
