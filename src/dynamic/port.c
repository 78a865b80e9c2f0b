/* MPI's ports. A port is not a socket: its process receives the control messages of all its ports
 * in one fixed context, whenever it makes progress. A client sends CONNECT. The server answers
 * REJECT if the port is closed, or ACCEPT from MPI_Comm_accept. The client then sends CONFIRM,
 * unless it has timed out and sent CANCEL, so no accept is spent on a client that has gone. Until
 * CONFIRM, either process survives the other's death. */
#include "dynamic/port.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "core_api.h"
#include "dynamic/port_name.h"
#include "p2p/p2p.h"
#include "wireup/failed.h"
#include "wireup/proof.h"
#include "wireup/stream.h"

enum step { CONNECT, REJECT, ACCEPT, CONFIRM, CANCEL };

struct message {
    uint64_t step, port;
    /* Identifies the attempt to connect, and then serves as the context id of the pair. */
    uint64_t id;
    struct kn_identity sender;
    uint32_t padding;
};

struct attempt {
    uint64_t id;
    int other;
    /* The latest step that the other process has sent. */
    enum step last_step;
    /* At a server: the port at which it waits, if it does. */
    struct port *port;
    struct kn_link link;
};

struct port {
    struct kn_list clients;
};

/* By number, and by id. */
static struct kn_map ports, attempts;

static struct kn_comm *control_comm;
static struct kn_request *listening;
static struct message arrived;
/* Whether `listening` counts as work and as a posted receive, as it does when it is posted. */
static bool is_counted = true;

static void count_listening(bool counts)
{
    const int change = counts - is_counted;
    is_counted = counts;
    kn_endpoint_add_work(kn_endpoints, change);
    kn_endpoints->control->posted_receives += (uint32_t)change;
    if (change > 0)
        kn_expect_progress(kn_endpoints);
}

/* With no port and no attempt, only a client of a closed port can send anything. It may wait for
 * the progress thread's look once a second, which spares a rank that computes all other wake-ups.
 */
static void update_listening(void)
{
    count_listening(!listening || ports.count || attempts.count);
}

static void free_message(struct kn_request *request, void *message)
{
    free(message);
}

static void send_step(const struct attempt *attempt, enum step step, uint64_t port)
{
    struct message *message = KN_NEW(struct message);
    *message = (struct message){step, port, attempt->id, kn_identity_of(kn_job.rank), 0};
    struct kn_data data = kn_data_bytes(message, sizeof *message);
    struct kn_envelope to = {&control_comm->base, KN_SUBCONTEXT_SETUP, attempt->other, 0};
    kn_request_then(kn_post_send(&to, &data, KN_SEND_STANDARD), free_message, message);
}

static struct attempt *remember(uint64_t id, int other)
{
    struct attempt *attempt = KN_NEW(struct attempt);
    *attempt = (struct attempt){.id = id, .other = other, .last_step = CONNECT};
    kn_map_put(&attempts, id, attempt);
    update_listening();
    return attempt;
}

static void leave_queue(struct attempt *attempt)
{
    if (attempt->port)
        kn_list_remove(&attempt->port->clients, &attempt->link);
    attempt->port = NULL;
}

static void forget(struct attempt *attempt)
{
    leave_queue(attempt);
    kn_map_remove(&attempts, attempt->id);
    free(attempt);
    update_listening();
}

static void reject(struct attempt *attempt)
{
    send_step(attempt, REJECT, 0);
    forget(attempt);
}

static void handle_message(const struct message *message)
{
    struct attempt *attempt = kn_map_get(&attempts, message->id);
    if (message->step == CONNECT) {
        attempt = remember(message->id, kn_proc_of(message->sender));
        attempt->port = kn_map_get(&ports, message->port);
        if (attempt->port)
            kn_list_append(&attempt->port->clients, &attempt->link);
        else
            reject(attempt);
    } else if (attempt && attempt->port) {
        forget(attempt);
    } else if (attempt) {
        attempt->last_step = message->step;
    }
}

static void listen_on(struct kn_request *done, void *unused)
{
    if (done && done != listening)
        return;
    /* The receive has taken back both its counts by now. */
    listening = NULL;
    update_listening();
    if (done && done->status.error == MPI_SUCCESS)
        handle_message(&arrived);
    struct kn_data data = kn_data_bytes(&arrived, sizeof arrived);
    listening = kn_post_receive(
        &(struct kn_envelope){&control_comm->base, KN_SUBCONTEXT_SETUP, MPI_ANY_SOURCE, 0}, &data);
    kn_request_then(listening, listen_on, NULL);
    update_listening();
}

/* In this communicator, ranks are process numbers. */
static void open_control_comm(void)
{
    if (control_comm)
        return;
    control_comm = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_PORTS);
    control_comm->base.peers = (struct kn_procs){.size = INT32_MAX, .stride = 1};
    listen_on(NULL, NULL);
}

int kn_open_port(struct kn_info *info, char *port_name)
{
    struct kn_port_address address;
    KN_TRY(kn_proc_address_own(&address.proc_address));
    kn_random(&address.number, sizeof address.number);
    open_control_comm();
    kn_map_put(&ports, address.number, KN_NEW(struct port));
    update_listening();
    kn_port_name_write(&address, port_name);
    return MPI_SUCCESS;
}

static int find_own_port(const char *name, uint64_t *number)
{
    struct kn_port_address address;
    KN_TRY(kn_port_name_read(name, &address));
    *number = address.number;
    if (kn_map_get(&ports, address.number))
        return MPI_SUCCESS;
    struct kn_identity owner = address.proc_address.identity;
    return kn_fail(MPI_ERR_PORT, owner.job == kn_job.id && owner.rank == kn_job.rank
                                     ? "the port has been closed"
                                     : "the port was opened by another process");
}

static void close_port(struct port *port)
{
    KN_LIST_FOR_EACH (link, &port->clients)
        reject(KN_CONTAINER(link, struct attempt, link));
    free(port);
}

int kn_close_port(const char *port_name)
{
    uint64_t number;
    KN_TRY(find_own_port(port_name, &number));
    close_port(kn_map_get(&ports, number));
    kn_map_remove(&ports, number);
    update_listening();
    kn_wake_threads();
    return MPI_SUCCESS;
}

void kn_ports_close(void)
{
    if (!control_comm)
        return;
    for (size_t i = 0; i < ports.capacity; i++)
        if (ports.entries[i].value)
            close_port(ports.entries[i].value);
    kn_map_clear(&ports);
    struct kn_request *last = listening;
    listening = NULL;
    update_listening();
    kn_cancel(&last);
    kn_progress();
    kn_release(control_comm);
    control_comm = NULL;
}

struct kn_comm *kn_pair_open(int other, uint64_t context_id)
{
    struct kn_group *group = kn_group_pair(other);
    struct kn_comm *pair = kn_comm_new(NULL, group, NULL);
    kn_release(group);
    kn_comm_open(pair, context_id, 0);
    return pair;
}

/* Like kn_proc_try_connect(), also for a process that has been declared failed. */
static bool try_connect(int proc, int *rc)
{
    if (!kn_proc_has_failed(proc))
        return kn_proc_try_connect(proc, rc);
    *rc = kn_fail(MPI_ERR_PORT, "that process has failed");
    return true;
}

/* The group may belong to another endpoint. */
static int check_group(const struct kn_comm *group)
{
    KN_HOLD(kn_endpoint_of(&group->base));
    return kn_comm_fault(&group->base) ? kn_fail_for_comm(&group->base) : MPI_SUCCESS;
}

/* True once the other process has answered, or is lost. */
static bool has_answered(const struct attempt *attempt, int *rc)
{
    *rc = MPI_SUCCESS;
    return attempt->last_step != CONNECT || (try_connect(attempt->other, rc) && *rc != MPI_SUCCESS);
}

/* True once there is a client, or a reason to give up. Another thread may close the port. */
static bool take_client(uint64_t number, struct kn_accept_watchdog *watchdog,
                        struct attempt **attempt, int *rc)
{
    const struct port *port = kn_map_get(&ports, number);
    if (port && port->clients.first) {
        leave_queue(*attempt = KN_CONTAINER(port->clients.first, struct attempt, link));
        return true;
    }
    if (!port)
        *rc = kn_fail(MPI_ERR_PORT, "the port was closed before a client came");
    else if (watchdog)
        *rc = watchdog->check(watchdog);
    return *rc != MPI_SUCCESS;
}

int kn_port_accept(const char *name, const struct kn_comm *group,
                   struct kn_accept_watchdog *watchdog, struct kn_comm **pair)
{
    uint64_t number;
    KN_TRY(find_own_port(name, &number));
    for (*pair = NULL; !*pair;) {
        struct attempt *attempt = NULL;
        int rc = MPI_SUCCESS;
        KN_WAIT_UNTIL(kn_comm_fault(&group->base) || take_client(number, watchdog, &attempt, &rc));
        if (!attempt)
            return rc ?: check_group(group);
        send_step(attempt, ACCEPT, 0);
        KN_WAIT_UNTIL(has_answered(attempt, &rc));
        if (attempt->last_step == CONFIRM)
            *pair = kn_pair_open(attempt->other, attempt->id);
        forget(attempt);
    }
    return MPI_SUCCESS;
}

static int await_acceptance(struct attempt *attempt, const struct kn_comm *group, uint64_t port,
                            int64_t timeout)
{
    int64_t began = kn_running_time();
    int rc = MPI_SUCCESS;
    bool is_reached;
    KN_WAIT_UNTIL((is_reached = try_connect(attempt->other, &rc)) || kn_comm_fault(&group->base) ||
                  kn_running_time() - began > timeout);
    if (is_reached && rc == MPI_SUCCESS) {
        send_step(attempt, CONNECT, port);
        KN_WAIT_UNTIL(has_answered(attempt, &rc) || kn_comm_fault(&group->base) ||
                      kn_running_time() - began > timeout);
        if (attempt->last_step == ACCEPT)
            return MPI_SUCCESS;
        if (attempt->last_step == REJECT)
            return kn_fail(MPI_ERR_PORT, "the port has been closed");
        if (rc == MPI_SUCCESS)
            send_step(attempt, CANCEL, 0);
    }
    if (rc != MPI_SUCCESS)
        return kn_fail(MPI_ERR_PORT, "the port's process is gone or out of reach: %s", kn_fault());
    KN_TRY(check_group(group));
    return kn_fail(MPI_ERR_PORT,
                   "the server has not accepted within %g s; to wait longer, set the info key "
                   "timeout or KOINE_ACCEPT_TIME",
                   (double)timeout / KN_SECOND);
}

int kn_port_connect(const char *name, const struct kn_comm *group, int64_t timeout,
                    struct kn_comm **pair)
{
    struct kn_port_address address;
    struct kn_proc_address own;
    KN_TRY(kn_port_name_read(name, &address));
    KN_TRY(kn_proc_address_own(&own));
    int server = kn_proc_address_learn(&address.proc_address);
    if (server == kn_job.rank)
        return kn_fail(MPI_ERR_PORT, "the port is this process's own, and no process can be in "
                                     "both groups of an intercommunicator");
    open_control_comm();
    struct attempt *attempt = remember(kn_context_id_create(), server);
    int rc = await_acceptance(attempt, group, address.number, timeout);
    if (rc == MPI_SUCCESS) {
        send_step(attempt, CONFIRM, 0);
        *pair = kn_pair_open(server, attempt->id);
    }
    forget(attempt);
    return rc;
}

bool kn_port_is_gone(const char *name)
{
    struct kn_port_address address;
    struct kn_proc_address own;
    if (kn_port_name_read(name, &address) != MPI_SUCCESS ||
        kn_proc_address_own(&own) != MPI_SUCCESS)
        return false;
    int server = kn_proc_address_learn(&address.proc_address), rc = MPI_SUCCESS;
    int64_t deadline = kn_running_time() + 5 * KN_SECOND;
    KN_WAIT_UNTIL(try_connect(server, &rc) || kn_running_time() > deadline);
    return rc != MPI_SUCCESS;
}
