#include "launcher/console.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/pool.h"
#include "control/loop.h"
#include "control/tree.h"
#include "launcher/ending.h"

enum { INPUT_CHUNK_BYTES = 1 << 16 };

/* Bytes in a row for one descriptor. */
struct run {
    int fd;
    size_t size;
};

static struct kn_bytes waiting, runs;
static bool is_in_line[STDERR_FILENO + 1], is_broken[STDERR_FILENO + 1];

static void write_waiting(struct kn_watch *watch);
static struct kn_watch room = {.ready = write_waiting, .for_writing = true};

static void fail_to_write(int fd)
{
    is_broken[fd] = true;
    if (errno == EPIPE)
        kn_ending_record(128 + SIGPIPE, NULL);
    else
        kn_ending_record(1, kn_pool_format("cannot write the job's output: %s", strerror(errno)));
    kn_ending_stop();
}

static bool is_file(int fd)
{
    static int modes[STDERR_FILENO + 1];
    struct stat status;
    if (!modes[fd])
        modes[fd] = fstat(fd, &status) == 0 ? (int)status.st_mode : S_IFIFO;
    return S_ISREG(modes[fd]);
}

/* A pipe that has room takes PIPE_BUF bytes without blocking. Returns how many are dealt with. */
static size_t write_some(int fd, size_t size)
{
    if (is_broken[fd])
        return size;
    if (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) != 1)
        return 0;
    if (size > PIPE_BUF && !is_file(fd)) {
        const char *newline = memrchr(waiting.data, '\n', PIPE_BUF);
        size = newline ? (size_t)(newline - waiting.data) + 1 : PIPE_BUF;
    }
    ssize_t written = write(fd, waiting.data, size);
    if (written < 0 && errno != EAGAIN)
        fail_to_write(fd);
    return is_broken[fd] ? size : (size_t)KN_MAX(written, 0);
}

static void write_waiting(struct kn_watch *watch)
{
    kn_watch_stop(&room);
    while (runs.size && !room.started) {
        struct run *run = (struct run *)runs.data;
        size_t written = write_some(run->fd, run->size);
        kn_bytes_consume(&waiting, written);
        run->size -= written;
        room.fd = run->fd;
        if (!run->size)
            kn_bytes_consume(&runs, sizeof *run);
        else if (!written)
            kn_watch_start(&room);
    }
    kn_loop_congest(waiting.size);
}

void kn_console_write(int fd, struct kn_view bytes)
{
    if (!bytes.size)
        return;
    is_in_line[fd] = bytes.data[bytes.size - 1] != '\n';
    kn_bytes_append(&waiting, bytes.data, bytes.size);
    kn_bytes_append(&runs, &(struct run){fd, bytes.size}, sizeof(struct run));
    if (room.started)
        kn_loop_congest(waiting.size);
    else
        write_waiting(&room);
}

void kn_console_say(const char *line)
{
    const char *text = kn_pool_format("%s%s: %s\n", is_in_line[STDERR_FILENO] ? "\n" : "",
                                      program_invocation_short_name, line);
    kn_console_write(STDERR_FILENO, kn_view_of_text(text));
}

bool kn_console_is_idle(void)
{
    return !waiting.size;
}

void kn_console_drop_waiting(void)
{
    kn_watch_stop(&room);
    kn_bytes_free(&waiting);
    kn_bytes_free(&runs);
}

static uint32_t reading_agent;
static void read_input(struct kn_watch *watch);
static struct kn_watch input = {.fd = STDIN_FILENO, .ready = read_input};

static void await_input(void)
{
    if (!kn_watch_start(&input))
        read_input(&input);
}

static void read_input(struct kn_watch *watch)
{
    static char chunk[INPUT_CHUNK_BYTES];
    static struct kn_timer retry = {.expired = await_input};
    kn_watch_stop(&input);
    ssize_t size = read(STDIN_FILENO, chunk, sizeof chunk);
    /* A job in the background may not read its terminal, but may come to the foreground. */
    if (size < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO))))
        kn_timer_start(&retry, 100 * KN_MILLISECOND);
    else
        kn_tree_send(&(struct kn_control_message){.type = KN_ORDER_INPUT,
                                                  .agent = reading_agent,
                                                  .body = {chunk, (size_t)KN_MAX(size, 0)}});
}

void kn_console_read_for(uint32_t agent)
{
    reading_agent = agent;
    await_input();
}
