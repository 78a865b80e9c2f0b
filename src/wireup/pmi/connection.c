#include "wireup/pmi/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/local_socket.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "wireup/ancestors.h"
#include "wireup/pmi/agent.h"
#include "wireup/stream.h"

/* Slurm takes no longer line. */
enum { LONGEST_REQUEST = 1021, READ_BYTES = 2048 };

const char *const kn_pmi_identity[] = {"PMI_FD", "PMI_PORT", "PMI_RANK", "PMI_ID", NULL};

struct kn_pmi_message kn_pmi_init_reply;

struct queue {
    char *text;
    size_t begin, end;
};

/* Atomic, because an abort reads them without the mutex. */
static _Atomic int server = -1, framing = 1;
static struct queue requests, replies;
/* The reply to the first request comes at once from a real server; others wait for other ranks. */
static int64_t deadline = KN_NEVER;

static char *make_room(struct queue *queue, size_t bytes)
{
    if (queue->begin == queue->end)
        queue->begin = queue->end = 0;
    queue->text = kn_reallocate(queue->text, queue->end + bytes, 1);
    return queue->text + queue->end;
}

static size_t frame(char to[LONGEST_REQUEST + 1], const char *format, va_list arguments)
{
    char request[LONGEST_REQUEST - KN_PMI2_PREFIX];
    vsnprintf(request, sizeof request, format, arguments);
    int length = framing == 1 ? snprintf(to, LONGEST_REQUEST + 1, "%s\n", request)
                              : snprintf(to, LONGEST_REQUEST + 1, "%-*zu%s", KN_PMI2_PREFIX,
                                         strlen(request), request);
    return KN_MIN(length, LONGEST_REQUEST);
}

void kn_pmi_request(const char *format, ...)
{
    char *room = make_room(&requests, LONGEST_REQUEST + 1);
    va_list arguments;
    va_start(arguments, format);
    requests.end += frame(room, format, arguments);
    va_end(arguments);
}

void kn_pmi_notify(const char *format, ...)
{
    char text[LONGEST_REQUEST + 1];
    va_list arguments;
    va_start(arguments, format);
    size_t length = frame(text, format, arguments);
    va_end(arguments);
    kn_stream_write(server, text, length, kn_running_time() + KN_SECOND);
}

void kn_pmi_abort_with_message(int status, const char *message)
{
    /* The stack may be small. The first caller goes on to end the process, so a second gives it a
     * moment. The second may be a signal handler that has interrupted the first, though. */
    static char line[3 * KN_MESSAGE_BYTES + 64];
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    bool is_second = atomic_flag_test_and_set_explicit(&is_taken, memory_order_relaxed);
    if (is_second)
        sleep(1);
    FILE *text = is_second ? NULL : fmemopen(line, sizeof line, "w");
    if (!text) {
        kn_pmi_notify("cmd=abort exitcode=%d", status);
        return;
    }
    fprintf(text, "cmd=abort exitcode=%d escaped=1 printed=", status);
    kn_escape(text, message);
    fputc('\n', text);
    fclose(text);
    kn_stream_write(server, line, strlen(line), kn_running_time() + KN_SECOND);
}

static ssize_t measure(const struct queue *queue)
{
    if (queue->begin == queue->end)
        return 0;
    return kn_pmi_measure(framing, queue->text + queue->begin, queue->end - queue->begin);
}

static bool send_requests(void)
{
    size_t bytes =
        kn_job.is_supervised ? requests.end - requests.begin : (size_t)measure(&requests);
    requests.begin += bytes;
    return kn_stream_write(server, requests.text + requests.begin - bytes, bytes, deadline);
}

static int fail_to_talk(const char *command)
{
    return kn_fail(MPI_ERR_OTHER, "the launcher's PMI server did not send '%s': %s", command,
                   errno == ECONNRESET ? "it closed the connection" : strerror(errno));
}

int kn_pmi_reply(const char *command, struct kn_pmi_message *reply)
{
    if (!send_requests())
        return fail_to_talk(command);
    ssize_t length;
    while ((length = measure(&replies)) == 0) {
        ssize_t got =
            kn_stream_read_some(server, make_room(&replies, READ_BYTES), READ_BYTES, deadline);
        if (got < 0)
            return fail_to_talk(command);
        replies.end += got;
    }
    if (length < 0)
        return kn_fail(MPI_ERR_OTHER, "the launcher's reply is not PMI-%d", framing);
    kn_pmi_split(framing, replies.text + replies.begin, length, reply);
    replies.begin += length;
    if (strcmp(kn_pmi_text(reply, "cmd"), command) != 0)
        return kn_fail(MPI_ERR_OTHER, "the launcher's PMI server sent '%.40s' in place of '%s'",
                       kn_pmi_text(reply, "cmd"), command);
    return MPI_SUCCESS;
}

int kn_pmi_success(const char *command, struct kn_pmi_message *reply)
{
    KN_TRY(kn_pmi_reply(command, reply));
    if (!kn_pmi_succeeded(reply))
        return kn_fail(MPI_ERR_OTHER, "the launcher's PMI server reported error %s in '%s'",
                       kn_pmi_text(reply, "rc"), command);
    return MPI_SUCCESS;
}

int kn_pmi_await_others(const char *command)
{
    struct kn_pmi_message reply;
    deadline = kn_start_deadline();
    int result = kn_pmi_success(command, &reply);
    bool is_late = result != MPI_SUCCESS && kn_running_time() >= deadline;
    deadline = KN_NEVER;
    return is_late ? kn_fail_to_start_in_time() : result;
}

int kn_pmi_read_value(const char *command, const char *name, void *value, size_t *bytes)
{
    struct kn_pmi_message reply;
    KN_TRY(kn_pmi_reply(command, &reply));
    if (!kn_pmi_succeeded(&reply) || strcasecmp(kn_pmi_text(&reply, "found"), "FALSE") == 0)
        return kn_fail(MPI_ERR_OTHER, "the launcher has no value for %s", name);
    if (!kn_pmi_decode(kn_pmi_text(&reply, "value"), value, KN_KVS_VALUE_BYTES, bytes))
        return kn_fail(MPI_ERR_OTHER, "the launcher has garbled the value of %s", name);
    return MPI_SUCCESS;
}

/* See agent.h. */
static bool attach_to_agent(uint64_t name, struct kn_reason *why)
{
    if (kn_is_inherited_from_rank(kn_pmi_identity))
        return kn_decline(why, "PMI_FD is an ancestor's");
    server = kn_local_connect(name);
    if (server < 0)
        return kn_decline(why,
                          "PMI_FD is %.20s, which is not an open socket to mpiexec (a wrapper may "
                          "have closed it), and mpiexec cannot be called: %s",
                          kn_env("PMI_FD"), strerror(errno));
    /* The agent answers only when it has started all its ranks. */
    deadline = KN_NEVER;
    struct kn_pmi_message reply;
    kn_pmi_request("cmd=attach kvsname=%.256s rank=%d", kn_env("PMI_JOBID"), kn_job.rank);
    bool has_reply = kn_pmi_reply("attached", &reply) == MPI_SUCCESS;
    if (has_reply && kn_pmi_succeeded(&reply))
        return true;
    kn_decline(why, "a wrapper has closed PMI_FD, and mpiexec does not admit this process: %s",
               has_reply ? kn_pmi_text(&reply, "msg") : kn_fault());
    kn_pmi_close(NULL);
    return false;
}

static bool is_koines_job(void)
{
    return strncmp(kn_env("PMI_JOBID") ?: "", "koine_", strlen("koine_")) == 0 &&
           !kn_env("PMIX_RANK") && !kn_env("PMI_ID");
}

static bool adopt_descriptor(struct kn_reason *why)
{
    int fd = kn_env_number("PMI_FD");
    struct stat status;
    bool is_socket = fd >= 0 && fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
    kn_job.rank = kn_env_number("PMI_RANK");
    kn_job.size = kn_env_number("PMI_SIZE");

    /* A proxy or an inner launcher gives another number, or another kind of rank. */
    uint64_t name, inode;
    int agents_fd;
    if (sscanf(kn_env(KN_AGENT_VARIABLE) ?: "", KN_AGENT_FORMAT, &name, &agents_fd, &inode) == 3 &&
        fd == agents_fd && is_koines_job() && !(is_socket && status.st_ino == inode))
        return attach_to_agent(name, why);

    /* In a rank's descendant, the number may since have been given to a socket of its own. */
    if (!is_socket || (fcntl(fd, F_GETFD) != 0 && kn_is_inherited_from_rank(kn_pmi_identity)))
        return kn_decline(why,
                          "PMI_FD is %.20s, which is not an open socket (a wrapper may have "
                          "closed it)",
                          kn_env("PMI_FD"));
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    server = fd;
    return true;
}

static int introduce_self(void)
{
    struct kn_pmi_message reply;
    kn_pmi_request("cmd=initack pmiid=%d", kn_env_number("PMI_ID"));
    KN_TRY(kn_pmi_reply("initack", &reply));
    KN_TRY(kn_pmi_reply("set", &reply));
    kn_job.size = kn_pmi_number(&reply, "size");
    KN_TRY(kn_pmi_reply("set", &reply));
    kn_job.rank = kn_pmi_number(&reply, "rank");
    return kn_pmi_reply("set", &reply);
}

static bool connect_to_port(struct kn_reason *why)
{
    char host[300];
    snprintf(host, sizeof host, "%s", kn_env("PMI_PORT"));
    char *colon = strrchr(host, ':');
    if (!colon)
        return kn_decline(why, "PMI_PORT is '%.80s', which is not HOST:PORT", host);
    *colon = '\0';
    server = kn_stream_connect(host, colon + 1, kn_setting_duration(KOINE_CONNECT_TIME), why);
    return server >= 0 && (introduce_self() == MPI_SUCCESS || kn_decline(why, "%s", kn_fault()));
}

static bool connect_to_server(struct kn_reason *why)
{
    if (kn_env("PMI_FD"))
        return adopt_descriptor(why);
    if (!kn_env("PMI_PORT"))
        return kn_decline(why, "neither PMI_FD nor PMI_PORT is set");
    return kn_is_inherited_from_rank(kn_pmi_identity) ? kn_decline(why, "PMI_PORT is an ancestor's")
                                                      : connect_to_port(why);
}

static bool propose(int version, struct kn_reason *why)
{
    struct kn_pmi_message *reply = &kn_pmi_init_reply;
    if (kn_job.rank < 0 || kn_job.rank >= kn_job.size)
        return kn_decline(why, "the launcher gives no valid rank and size (PMI_RANK, PMI_SIZE)");
    /* For mpiexec's table of processes. */
    char pid[32] = "";
    if (is_koines_job())
        snprintf(pid, sizeof pid, " pid=%d", getpid());
    kn_pmi_request("cmd=init pmi_version=%d pmi_subversion=%d%s", version, version == 1, pid);
    if (kn_pmi_reply("response_to_init", reply) != MPI_SUCCESS)
        return kn_decline(why, "%s", kn_fault());
    if (!kn_pmi_succeeded(reply) || kn_pmi_number(reply, "pmi_version") != version)
        return kn_decline(why, "the server does not speak PMI-%d", version);
    /* Koine's own mpiexec, which also takes many requests at once. */
    kn_job.is_supervised = kn_pmi_number(reply, "koine") > 0;
    kn_job.mpiexec_fd = kn_job.is_supervised ? server : -1;
    framing = version;
    return true;
}

bool kn_pmi_open(int version, struct kn_reason *why)
{
    /* One deadline serves both versions, so a silent server costs it only once. */
    if (server < 0)
        deadline = kn_running_time() + kn_setting_duration(KOINE_CONNECT_TIME);
    if ((server < 0 && !connect_to_server(why)) || !propose(version, why))
        return false;
    deadline = KN_NEVER;
    return true;
}

int kn_pmi_close(const char *command)
{
    struct kn_pmi_message reply;
    int result = command ? kn_pmi_reply(command, &reply) : MPI_SUCCESS;
    kn_job.mpiexec_fd = -1;
    close(atomic_exchange(&server, -1));
    free(requests.text);
    free(replies.text);
    requests = replies = (struct queue){0};
    framing = 1;
    return result;
}

bool kn_pmi_has_died(void)
{
    return kn_stream_has_ended(server);
}
