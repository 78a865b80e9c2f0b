#include "agent/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/pmi.h"
#include "base/local_socket.h"
#include "base/memory.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "common/procfs.h"
#include "control/pmi_request.h"
#include "control/process.h"
#include "wireup/pmi/agent.h"

enum { LONGEST_REQUEST = 512 };

/* A process that has connected, and not yet said which rank it is. The record is then reused. */
struct kn_attach_client {
    struct kn_attach_client *next;
    struct kn_agent *agent;
    struct kn_watch watch;
};

static struct kn_rank *find_rank(struct kn_agent *agent, struct kn_words fields)
{
    uint32_t number;
    if (strcmp(kn_pmi_command(fields), "attach") != 0 ||
        !kn_number_parse(kn_pmi_field(fields, "rank"), &number))
        return NULL;
    struct kn_rank *rank = agent->newest_rank;
    while (rank && !(rank->pid && rank->number == number &&
                     strcmp(rank->local->world.name, kn_pmi_field(fields, "kvsname")) == 0))
        rank = rank->older;
    return rank;
}

/* 0 if it is not known. */
static pid_t pid_of_client(int fd)
{
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

static bool is_of_job(pid_t client, const struct kn_rank *rank)
{
    return client && (getpgid(client) == rank->pid || kn_procfs_child_above(client, getpid()));
}

static void admit(struct kn_agent *agent, int fd, struct kn_words fields)
{
    struct kn_rank *rank = find_rank(agent, fields);
    const char *reply = "cmd=attached rc=0\n";
    bool is_admitted = false;
    if (!rank || !is_of_job(pid_of_client(fd), rank))
        reply = "cmd=attached rc=-1 msg=no_running_rank_started_this_process\n";
    else if (!(is_admitted = kn_pmi_attach(rank, fd)))
        reply = "cmd=attached rc=-1 msg=another_process_is_that_rank\n";
    send(fd, reply, strlen(reply), MSG_NOSIGNAL);
    if (!is_admitted)
        close(fd);
}

static bool is_meant_to_be_alone(const struct kn_rank *rank)
{
    const struct kn_program *program = &rank->local->world.programs[rank->program];
    const char *wireup = kn_words_value(program->environment, kn_settings[KOINE_WIREUP].name);
    return strcasecmp(wireup ?: kn_setting_text(KOINE_WIREUP), "alone") == 0;
}

/* The reply gives inode 0, which no socket has, so the client goes on to attach. */
static void tell_variables(struct kn_agent *agent, int fd)
{
    pid_t child = kn_procfs_child_above(pid_of_client(fd), getpid());
    struct kn_rank *rank = child ? agent->newest_rank : NULL;
    while (rank && rank->pid != child)
        rank = rank->older;
    if (rank)
        kn_pmi_drain(rank);
    if (rank && rank->stage != KN_STAGE_INITIALIZED && !is_meant_to_be_alone(rank)) {
        const struct kn_world *world = &rank->local->world;
        const char *reply = kn_pool_format(
            "PMI_FD=0 PMI_RANK=%u PMI_SIZE=%u PMI_JOBID=%s PMI_HOSTNAME=%s " KN_AGENT_VARIABLE
            "=" KN_AGENT_FORMAT "%s",
            rank->number, world->size, world->name, agent->identity.host, agent->attach.name, 0,
            (uint64_t)0, rank->local->id ? " PMI_SPAWNED=1" : "");
        send(fd, reply, strlen(reply), MSG_NOSIGNAL);
    }
    close(fd);
}

/* The request is one short write, which a Unix socket does not cut. */
static void read_request(struct kn_watch *watch)
{
    struct kn_agent *agent = KN_CONTAINER(watch, struct kn_attach_client, watch)->agent;
    char request[LONGEST_REQUEST];
    int fd = watch->fd;
    ssize_t size = read(fd, request, sizeof request);
    if (size < 0 && errno == EAGAIN)
        return;
    kn_monitor_stop(watch);
    struct kn_words fields = kn_pmi_parse((struct kn_view){request, (size_t)KN_MAX(size, 0)});
    if (strcmp(kn_pmi_command(fields), "get_variables") == 0)
        tell_variables(agent, fd);
    else
        admit(agent, fd, fields);
}

static void accept_client(struct kn_watch *watch)
{
    struct kn_agent *agent = KN_CONTAINER(watch, struct kn_agent, attach.listener);
    int fd = kn_local_accept(watch->fd);
    if (fd < 0 && errno == EMFILE)
        kn_must(fd, "admit a rank");
    if (fd < 0)
        return;
    struct kn_attach_client *client = agent->attach.clients;
    while (client && client->watch.started)
        client = client->next;
    if (!client) {
        client = KN_NEW(struct kn_attach_client);
        client->agent = agent;
        client->next = agent->attach.clients;
        agent->attach.clients = client;
    }
    client->watch = (struct kn_watch){.fd = kn_make_nonblocking(fd), .ready = read_request};
    kn_monitor_start(&client->watch);
}

static void start_listening(struct kn_agent *agent)
{
    kn_must((int)getrandom(&agent->attach.name, sizeof agent->attach.name, 0),
            "choose a name for a socket");
    agent->attach.listener =
        (struct kn_watch){.fd = kn_local_listen(agent->attach.name), .ready = accept_client};
    if (agent->attach.listener.fd < 0)
        return;
    agent->attach.listener.fd =
        kn_make_nonblocking(kn_process_set_aside(agent->attach.listener.fd));
    kn_monitor_start(&agent->attach.listener);
    kn_process_set_aside(
        memfd_create(kn_pool_format(KN_AGENT_SIGN, agent->attach.name), MFD_CLOEXEC));
}

char *kn_attach_variable(struct kn_agent *agent, int socket, int number)
{
    if (!agent->attach.listener.ready)
        start_listening(agent);
    struct stat status = {0};
    fstat(socket, &status);
    return kn_pool_format(KN_AGENT_VARIABLE "=" KN_AGENT_FORMAT, agent->attach.name, number,
                          (uint64_t)status.st_ino);
}
