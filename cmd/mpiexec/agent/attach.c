#include "agent/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/pmi.h"
#include "base/local_socket.h"
#include "base/memory.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "common/procfs.h"
#include "link/pmi_request.h"
#include "link/process.h"
#include "wireup/pmi/agent.h"

enum { LONGEST_REQUEST = 512 };

/* A process that has not yet said which rank it is. Its record serves the next when it has. */
struct caller {
    struct caller *next;
    struct kn_watch watch;
};

static struct caller *callers;
static struct kn_watch listener;
static uint64_t name;

static struct kn_rank *find_rank(struct kn_words fields)
{
    uint32_t number;
    if (strcmp(kn_pmi_command(fields), "attach") != 0 ||
        !kn_number_parse(kn_pmi_field(fields, "rank"), &number))
        return NULL;
    struct kn_rank *rank = kn_agent.newest_rank;
    while (rank && !(rank->pid && rank->number == number &&
                     strcmp(rank->crew->world.name, kn_pmi_field(fields, "kvsname")) == 0))
        rank = rank->older;
    return rank;
}

static bool is_of_job(int fd, const struct kn_rank *rank)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 || !peer.pid)
        return false;
    return getpgid(peer.pid) == rank->pid || kn_procfs_child_above(peer.pid, getpid());
}

/* The request is one short write, which a Unix socket does not cut. */
static void read_request(struct kn_watch *watch)
{
    char request[LONGEST_REQUEST];
    int fd = watch->fd;
    ssize_t size = read(fd, request, sizeof request);
    if (size < 0 && errno == EAGAIN)
        return;
    kn_watch_stop(watch);
    struct kn_rank *rank =
        size > 0 ? find_rank(kn_pmi_parse((struct kn_span){request, (size_t)size})) : NULL;
    const char *reply = "cmd=attached rc=0\n";
    bool is_admitted = false;
    if (!rank || !is_of_job(fd, rank))
        reply = "cmd=attached rc=-1 msg=no_running_rank_started_this_process\n";
    else if (!(is_admitted = kn_pmi_attach(rank, fd)))
        reply = "cmd=attached rc=-1 msg=another_process_is_that_rank\n";
    send(fd, reply, strlen(reply), MSG_NOSIGNAL);
    if (!is_admitted)
        close(fd);
}

static void take_call(struct kn_watch *watch)
{
    int fd = kn_local_accept(watch->fd);
    if (fd < 0 && errno == EMFILE)
        kn_must(fd, "admit a rank");
    if (fd < 0)
        return;
    struct caller *caller = callers;
    while (caller && caller->watch.started)
        caller = caller->next;
    if (!caller) {
        caller = KN_NEW(struct caller);
        caller->next = callers;
        callers = caller;
    }
    caller->watch = (struct kn_watch){.fd = kn_make_nonblocking(fd), .ready = read_request};
    kn_watch_start(&caller->watch);
}

static void start_listening(void)
{
    kn_must((int)getrandom(&name, sizeof name, 0), "choose a name for a socket");
    listener = (struct kn_watch){.fd = kn_local_listen(name), .ready = take_call};
    if (listener.fd < 0)
        return;
    listener.fd = kn_make_nonblocking(kn_process_set_aside(listener.fd));
    kn_watch_start(&listener);
}

char *kn_attach_variable(int socket, int number)
{
    if (!listener.ready)
        start_listening();
    struct stat status = {0};
    fstat(socket, &status);
    return kn_pool_format(KN_AGENT_VARIABLE "=" KN_AGENT_FORMAT, name, number,
                          (uint64_t)status.st_ino);
}
