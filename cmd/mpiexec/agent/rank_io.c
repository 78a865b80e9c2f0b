#include "agent/rank_io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "agent/reports.h"
#include "agent/worlds.h"
#include "control/process.h"
#include "runtime/line_buffering.h"

/* An unfinished line, such as a prompt, is passed on when it is this old or this long. */
#define HOLD_TIME (200 * KN_MILLISECOND)
enum { HOLD_BYTES = 1 << 20 };

/* Terminals are few (4,096 on a whole Linux machine), so further ranks write to pipes. */
enum { MOST_TERMINALS = 512 };

static void pass_on(struct kn_rank_output *output, size_t size)
{
    if (!size)
        return;
    struct kn_bytes *bytes = &output->reader.bytes;
    kn_agent_report_on(output->rank, KN_REPORT_OUTPUT, (uint32_t)output->fd,
                       (struct kn_view){bytes->data, size});
    kn_bytes_consume(bytes, size);
    output->held_at = 0;
}

static void release_old_lines(struct kn_timer *timer);

static void check_again_soon(const struct kn_rank_output *output)
{
    kn_timer_start(&output->rank->local->agent->rank_io.hold_timer, HOLD_TIME / 4,
                   release_old_lines);
}

static void release_if_old(struct kn_rank_output *output)
{
    /* The rest of the line may be written already, and only not read. */
    if (output->held_at && !kn_loop_congested())
        kn_reader_drain(&output->reader);
    if (output->held_at && !kn_loop_congested() && kn_now() - output->held_at >= HOLD_TIME)
        pass_on(output, output->reader.bytes.size);
    if (output->held_at)
        check_again_soon(output);
}

static void release_old_lines(struct kn_timer *timer)
{
    struct kn_agent *agent = KN_CONTAINER(timer, struct kn_agent, rank_io.hold_timer);
    for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older) {
        release_if_old(&rank->outputs[0]);
        release_if_old(&rank->outputs[1]);
    }
}

static void read_output(struct kn_reader *reader)
{
    struct kn_rank_output *output = KN_CONTAINER(reader, struct kn_rank_output, reader);
    struct kn_bytes *bytes = &reader->bytes;
    const char *newline = bytes->size ? memrchr(bytes->data, '\n', bytes->size) : NULL;
    if (newline)
        pass_on(output, (size_t)(newline - bytes->data) + 1);
    if (!reader->open || bytes->size > HOLD_BYTES)
        pass_on(output, bytes->size);
    if (bytes->size && !output->held_at) {
        output->held_at = kn_now();
        check_again_soon(output);
    }
    if (!reader->open) {
        output->rank->local->agent->rank_io.open_outputs--;
        kn_local_world_release(output->rank->local);
    }
}

static void set_size(int terminal, uint32_t size)
{
    ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = size >> 16, .ws_col = size & 0xffff});
}

/* It is raw, and changes no byte. */
static bool open_terminal(int ends[2], uint32_t size)
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    struct termios raw = {0};
    tcgetattr(ends[0], &raw);
    cfmakeraw(&raw);
    tcsetattr(ends[0], TCSANOW, &raw);
    set_size(ends[0], size);
    unlockpt(ends[0]);
    ends[1] = ioctl(ends[0], TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (ends[1] < 0)
        close(ends[0]);
    return ends[1] >= 0;
}

static int open_output(struct kn_rank *rank, int fd, bool needs_terminal)
{
    struct kn_agent *agent = rank->local->agent;
    int ends[2];
    const struct kn_world *world = &rank->local->world;
    bool is_terminal = needs_terminal && agent->running_ranks < MOST_TERMINALS &&
                       open_terminal(ends, world->terminal_size);
    if (!is_terminal && pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    if (!is_terminal && world->output_kind != KN_OUTPUT_BUFFERED)
        fchmod(ends[1], KN_LINE_PIPE_MODE);
    struct kn_rank_output *output = &rank->outputs[fd - STDOUT_FILENO];
    *output = (struct kn_rank_output){
        .rank = rank, .fd = fd, .is_terminal = is_terminal, .reader.watch.yields = true};
    kn_reader_open(&output->reader, kn_process_set_aside(ends[0]), read_output);
    agent->rank_io.open_outputs++;
    rank->local->users++;
    return ends[1];
}

static void ask_for_input(struct kn_writer *writer)
{
    struct kn_rank *rank = KN_CONTAINER(writer, struct kn_rank, input);
    if (!writer->bytes.size)
        kn_agent_report_on(rank, KN_REPORT_WANTS_INPUT, !writer->broken, (struct kn_view){0});
}

static int open_input(struct kn_rank *rank)
{
    if (!rank->reads_input)
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (rank->local->world.input_is_inherited)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    rank->input = (struct kn_writer){.fd = kn_process_set_aside(kn_make_nonblocking(ends[1])),
                                     .progressed = ask_for_input};
    ask_for_input(&rank->input);
    return ends[0];
}

bool kn_rank_io_open(struct kn_rank *rank, bool needs_terminal, int fds[3])
{
    fds[0] = open_input(rank);
    fds[1] = open_output(rank, STDOUT_FILENO, needs_terminal);
    fds[2] = rank->local->world.merge_errors ? fcntl(fds[1], F_DUPFD_CLOEXEC, 0)
                                             : open_output(rank, STDERR_FILENO, false);
    return fds[0] >= 0 && fds[1] >= 0 && fds[2] >= 0;
}

void kn_rank_feed(struct kn_rank *rank, struct kn_view bytes)
{
    if (bytes.size) {
        kn_bytes_append(&rank->input.bytes, bytes.data, bytes.size);
        kn_writer_flush(&rank->input);
    } else {
        close(rank->input.fd);
        kn_writer_detach(&rank->input);
    }
}

void kn_rank_terminals_resize(struct kn_agent *agent, uint32_t size)
{
    for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older) {
        if (!rank->outputs[0].is_terminal || !rank->outputs[0].reader.open)
            continue;
        set_size(rank->outputs[0].reader.watch.fd, size);
        /* The kernel tells only those for whom it is the controlling terminal. */
        if (rank->pid)
            kill(-rank->pid, SIGWINCH);
    }
}

bool kn_rank_outputs_are_open(const struct kn_agent *agent)
{
    return agent->rank_io.open_outputs;
}

const int *kn_rank_outputs_drain(struct kn_agent *agent, size_t *count)
{
    int *fds = NULL;
    *count = 0;
    for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older) {
        for (size_t i = 0; i < KN_LENGTH(rank->outputs); i++) {
            struct kn_reader *reader = &rank->outputs[i].reader;
            kn_reader_drain(reader);
            if (reader->open)
                KN_APPEND(fds, *count) = reader->watch.fd;
        }
    }
    return fds;
}

void kn_rank_outputs_close(struct kn_agent *agent)
{
    for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older) {
        for (size_t i = 0; i < KN_LENGTH(rank->outputs); i++) {
            kn_reader_drain(&rank->outputs[i].reader);
            kn_reader_close(&rank->outputs[i].reader);
        }
    }
}
