#include "control/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/procfs.h"
#include "control/process.h"

sigset_t kn_signals_passed_on(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1, SIGUSR2,  SIGALRM,
                                  SIGURG, SIGXCPU, SIGABRT, SIGPWR,  SIGIO,   SIGVTALRM};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < KN_LENGTH(numbers); i++)
        sigaddset(&signals, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&signals, number);
    return signals;
}

bool kn_signal_ends_job(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static void read_lines(struct kn_reader *reader)
{
    struct kn_listener *listener = KN_CONTAINER(reader, struct kn_listener, lines);
    struct kn_bytes *bytes = &reader->bytes;
    const sigset_t known = kn_signals_passed_on();
    for (char *end; bytes->size && (end = memchr(bytes->data, '\n', bytes->size));) {
        *end = '\0';
        char *rest;
        int number = (int)strtol(bytes->data, &rest, 10);
        /* A task prolog may print lines of its own. */
        bool is_number = rest == end && rest != bytes->data;
        kn_bytes_consume(bytes, (size_t)(end - bytes->data) + 1);
        listener->is_ready |= is_number;
        if (is_number && sigismember(&known, number) == 1)
            listener->heard(listener, number);
    }
}

void kn_listener_start(struct kn_listener *listener, const char *file, char **arguments,
                       char **environment)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    pid_t pid = kn_process_start(&(struct kn_process){.file = file,
                                                      .arguments = arguments,
                                                      .environment = environment,
                                                      .standard_fds = {ends[1], ends[1], nothing}});
    close(nothing);
    close(ends[1]);
    listener->pid = KN_MAX(pid, 0);
    kn_reader_open(&listener->lines, ends[0], read_lines);
}

static void tell(void *unused, int number)
{
    dprintf(STDOUT_FILENO, "%d\n", number);
}

void kn_listener_add_group(struct kn_listener *listener, pid_t group)
{
    /* Small writes fill a socket soon, so a listener that is just starting gets a moment. */
    struct pollfd room = {listener->lines.watch.fd, POLLOUT, 0};
    while (listener->lines.open && write(room.fd, &group, sizeof group) < 0 && errno == EAGAIN &&
           poll(&room, 1, 1000) == 1)
        continue;
}

/* A bit for each number that Linux can give a process. */
enum { MOST_PIDS = 1 << 22 };
static uint8_t groups[MOST_PIDS / CHAR_BIT];
static bool has_groups;

static void read_groups(struct kn_reader *reader)
{
    for (uint32_t group; reader->bytes.size >= sizeof group;) {
        memcpy(&group, reader->bytes.data, sizeof group);
        kn_bytes_consume(&reader->bytes, sizeof group);
        if (group < MOST_PIDS)
            groups[group / CHAR_BIT] |= 1U << group % CHAR_BIT;
        has_groups = true;
    }
}

/* A group may have ended long ago, and its number gone to an unrelated process, which is in another
 * session. */
static void kill_groups(void)
{
    struct kn_procfs_state state;
    for (const pid_t *pid = kn_procfs_list(); *pid; pid++)
        if (kn_procfs_inspect(*pid, &state) && state.session == getsid(0) && state.group > 1 &&
            state.group < MOST_PIDS && groups[state.group / CHAR_BIT] >> state.group % CHAR_BIT & 1)
            kill(-state.group, SIGKILL);
}

void kn_listener_run(void)
{
    static struct kn_reader input;
    kn_loop_init(kn_signals_passed_on(), tell, NULL);
    prctl(PR_SET_NAME, "koine-listener");
    tell(NULL, 0);
    kn_reader_open(&input, STDIN_FILENO, read_groups);
    while (input.open)
        kn_loop_turn();
    if (has_groups)
        kill_groups();
    _exit(EXIT_SUCCESS);
}
