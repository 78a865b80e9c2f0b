#include "launcher/console.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/pool.h"

/* Bytes in a row for one descriptor. */
struct run {
    int fd;
    size_t size;
};

static void fail_to_write(struct kn_console *console, int fd)
{
    console->is_broken[fd] = true;
    if (errno == EPIPE)
        console->failed(console, 128 + SIGPIPE, NULL);
    else
        console->failed(console, 1,
                        kn_pool_format("cannot write the job's output: %s", strerror(errno)));
}

static bool is_file(struct kn_console *console, int fd)
{
    struct stat status;
    if (!console->modes[fd])
        console->modes[fd] = fstat(fd, &status) == 0 ? (int)status.st_mode : S_IFIFO;
    return S_ISREG(console->modes[fd]);
}

/* A pipe that has room takes PIPE_BUF bytes without blocking. Returns how many are dealt with. */
static size_t write_some(struct kn_console *console, int fd, size_t size)
{
    if (console->is_broken[fd])
        return size;
    if (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) != 1)
        return 0;
    if (size > PIPE_BUF && !is_file(console, fd)) {
        const char *newline = memrchr(console->waiting.data, '\n', PIPE_BUF);
        size = newline ? (size_t)(newline - console->waiting.data) + 1 : PIPE_BUF;
    }
    ssize_t written = write(fd, console->waiting.data, size);
    if (written < 0 && errno != EAGAIN)
        fail_to_write(console, fd);
    return console->is_broken[fd] ? size : (size_t)KN_MAX(written, 0);
}

static void write_waiting(struct kn_watch *watch)
{
    struct kn_console *console = KN_CONTAINER(watch, struct kn_console, room);
    kn_monitor_stop(&console->room);
    while (console->runs.size && !console->room.started) {
        struct run *run = (struct run *)console->runs.data;
        size_t written = write_some(console, run->fd, run->size);
        kn_bytes_consume(&console->waiting, written);
        run->size -= written;
        console->room =
            (struct kn_watch){.fd = run->fd, .ready = write_waiting, .for_writing = true};
        if (!run->size)
            kn_bytes_consume(&console->runs, sizeof *run);
        else if (!written)
            kn_monitor_start(&console->room);
    }
    kn_loop_congest(console->waiting.size);
}

void kn_console_write(struct kn_console *console, int fd, struct kn_view bytes)
{
    if (!bytes.size)
        return;
    console->is_in_line[fd] = bytes.data[bytes.size - 1] != '\n';
    kn_bytes_append(&console->waiting, bytes.data, bytes.size);
    kn_bytes_append(&console->runs, &(struct run){fd, bytes.size}, sizeof(struct run));
    if (console->room.started)
        kn_loop_congest(console->waiting.size);
    else
        write_waiting(&console->room);
}

void kn_console_say(struct kn_console *console, const char *line)
{
    const char *text = kn_pool_format("%s%s: %s\n", console->is_in_line[STDERR_FILENO] ? "\n" : "",
                                      program_invocation_short_name, line);
    kn_console_write(console, STDERR_FILENO, kn_view_of_text(text));
}

bool kn_console_is_idle(const struct kn_console *console)
{
    return !console->waiting.size;
}

void kn_console_drop_waiting(struct kn_console *console)
{
    kn_monitor_stop(&console->room);
    kn_bytes_free(&console->waiting);
    kn_bytes_free(&console->runs);
}

uint32_t kn_console_size(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (uint32_t)(size.ws_row ?: 24) << 16 | (size.ws_col ?: 80);
}
