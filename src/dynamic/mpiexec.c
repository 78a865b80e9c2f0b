#include "dynamic/mpiexec.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/prefix.h"
#include "base/settings.h"
#include "node/node.h"
#include "wireup/mutex.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

/* The mpiexec that this process has started, if any. */
static struct {
    int fd;
    pid_t pid, owner;
} own = {.fd = -1};

bool kn_mpiexec_is_launcher(void)
{
    return kn_job.mpiexec_fd >= 0;
}

static int find_mpiexec(char path[PATH_MAX])
{
    if (!kn_prefix())
        return kn_fail(MPI_ERR_SPAWN, "Koine's library cannot find its own file");
    if (snprintf(path, PATH_MAX, "%s/bin/mpiexec", kn_prefix()) < PATH_MAX &&
        access(path, X_OK) == 0)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_SPAWN, "spawning needs bin/mpiexec, which is not installed in %s",
                   kn_prefix());
}

/* Returns an errno. The children get all of the job's CPUs here, not only this rank's share. */
static int start_process(char *path, int socket)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    uint64_t mine[KN_LENGTH(kn_node->cpus)], jobs[KN_LENGTH(mine)];
    for (size_t i = 0; i < KN_LENGTH(jobs); i++)
        jobs[i] = atomic_load_explicit(&kn_node->cpus[i], memory_order_relaxed);
    bool widened = sched_getaffinity(0, sizeof mine, (cpu_set_t *)mine) == 0 &&
                   sched_setaffinity(0, sizeof jobs, (cpu_set_t *)jobs) == 0;
    char *arguments[] = {path, "--koine-adopt", "--with-ft",
                         kn_job.tolerates_failures ? "ulfm" : "no", NULL};
    int error = posix_spawn(&own.pid, path, &actions, &attributes, arguments, kn_environment());
    if (widened)
        sched_setaffinity(0, sizeof mine, (cpu_set_t *)mine);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Like mpiexec itself, the process that stands in for it ends after the ranks and their output. A
 * batch system would kill what outlived it. With a priority, this follows the destructor that
 * leaves the job. */
__attribute__((destructor(101))) static void await_own(void)
{
    if (!own.pid || own.owner != getpid())
        return;
    if (own.fd >= 0)
        shutdown(own.fd, SHUT_RDWR);
    own.fd = kn_discard_socket(own.fd);
    fflush(stdout);
    TEMP_FAILURE_RETRY(waitpid(own.pid, NULL, 0));
    own.pid = 0;
}

int kn_mpiexec_require(void)
{
    if (kn_mpiexec_is_launcher() || own.fd >= 0)
        return MPI_SUCCESS;
    char path[PATH_MAX];
    KN_TRY(find_mpiexec(path));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return kn_fail(MPI_ERR_SPAWN, "there is no socket for mpiexec: %s", strerror(errno));
    int error = start_process(path, ends[1]);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return kn_fail(MPI_ERR_SPAWN, "%s cannot be started: %s", path, strerror(error));
    }
    own.fd = ends[0];
    own.owner = getpid();
    struct kn_mpiexec_reply reply;
    if (kn_mpiexec_ask_line(&reply, "cmd=init pmi_version=1 pmi_subversion=1") == MPI_SUCCESS)
        return MPI_SUCCESS;
    await_own();
    return kn_fail(MPI_ERR_SPAWN, "%s ended at once; see its message", path);
}

void kn_mpiexec_begin(struct kn_mpiexec_request *request)
{
    request->text = open_memstream(&request->bytes, &request->length);
    if (!request->text)
        kn_fatal("there is no memory for a request to mpiexec");
}

/* Other threads use the same connection for the wire-up's requests. */
static int exchange(const struct kn_mpiexec_request *request, struct kn_mpiexec_reply *reply)
{
    if (kn_is_forked_child)
        return kn_fail(MPI_ERR_OTHER, "a forked child of a rank cannot send requests to mpiexec");
    KN_HOLD_WIREUP();
    int fd = kn_mpiexec_is_launcher() ? kn_job.mpiexec_fd : own.fd;
    bool is_open = kn_stream_write(fd, request->bytes, request->length, KN_NEVER);
    size_t length = 0;
    while (is_open && (!length || reply->line[length - 1] != '\n')) {
        ssize_t got =
            kn_stream_read_some(fd, reply->line + length, sizeof reply->line - length, KN_NEVER);
        is_open = got > 0;
        length += (size_t)got;
    }
    if (!is_open)
        return kn_fail(MPI_ERR_OTHER, "mpiexec does not answer: %s", strerror(errno));
    kn_pmi_split(1, reply->line, length, &reply->message);
    return MPI_SUCCESS;
}

int kn_mpiexec_ask(struct kn_mpiexec_request *request, struct kn_mpiexec_reply *reply)
{
    enum { LONGEST_REQUEST = 2 << 20 };
    bool fits = fclose(request->text) == 0 && request->length <= LONGEST_REQUEST;
    int rc = fits ? exchange(request, reply)
                  : kn_fail(MPI_ERR_ARG, "the arguments take more than %d bytes", LONGEST_REQUEST);
    free(request->bytes);
    return rc;
}

int kn_mpiexec_ask_line(struct kn_mpiexec_reply *reply, const char *format, ...)
{
    struct kn_mpiexec_request request;
    kn_mpiexec_begin(&request);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(request.text, format, arguments);
    va_end(arguments);
    fputc('\n', request.text);
    return kn_mpiexec_ask(&request, reply);
}

void kn_mpiexec_finalize(void)
{
    if (own.fd < 0)
        return;
    struct kn_mpiexec_reply reply;
    kn_mpiexec_ask_line(&reply, "cmd=finalize");
    shutdown(own.fd, SHUT_RDWR);
    own.fd = kn_discard_socket(own.fd);
}
