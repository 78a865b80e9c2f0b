/* A port is no socket: its process gets notes about all its ports in one fixed context, whenever it
 * makes progress. A client CALLs; the server REFUSEs, or INVITEs it on accepting; and the client
 * CONFIRMs, unless it has given up and WITHDRAWN first. So no accept is spent on a client that has
 * gone. Until then neither needs the other, and may see it die. */
#include "dynamic/port.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "core_api.h"
#include "dynamic/port_name.h"
#include "p2p/p2p.h"
#include "wireup/proof.h"
#include "wireup/stream.h"

enum step { CALL, REFUSE, INVITE, CONFIRM, WITHDRAW };

struct note {
    uint64_t step, port;
    /* Names the call, and then serves as the context id of the pair. */
    uint64_t id;
    struct kn_identity sender;
    uint32_t padding;
};

struct call {
    uint64_t id;
    int other;
    /* What the other end said last. */
    enum step heard;
    /* At a server: the port at which it waits, if it does. */
    struct port *port;
    struct kn_link link;
};

struct port {
    struct kn_list callers;
};

/* By number, and by id. */
static struct kn_map ports, calls;

static struct kn_comm *switchboard;
static struct kn_request *listening;
static struct note arrived;

static void free_note(struct kn_request *request, void *note)
{
    free(note);
}

static void say(const struct call *call, enum step step, uint64_t port)
{
    struct note *note = KN_NEW(struct note);
    *note = (struct note){step, port, call->id, kn_identity_of(kn_job.rank), 0};
    struct kn_data data = kn_data_bytes(note, sizeof *note);
    struct kn_envelope to = {&switchboard->base, KN_SUBCONTEXT_SETUP, call->other, 0};
    kn_request_then(kn_post_send(&to, &data, KN_SEND_STANDARD), free_note, note);
}

static struct call *remember(uint64_t id, int other)
{
    struct call *call = KN_NEW(struct call);
    *call = (struct call){.id = id, .other = other, .heard = CALL};
    kn_map_put(&calls, id, call);
    return call;
}

static void leave_queue(struct call *call)
{
    if (call->port)
        kn_list_remove(&call->port->callers, &call->link);
    call->port = NULL;
}

static void forget(struct call *call)
{
    leave_queue(call);
    kn_map_remove(&calls, call->id);
    free(call);
}

static void refuse(struct call *call)
{
    say(call, REFUSE, 0);
    forget(call);
}

static void take_note(const struct note *note)
{
    struct call *call = kn_map_get(&calls, note->id);
    if (note->step == CALL) {
        call = remember(note->id, kn_proc_of(note->sender));
        call->port = kn_map_get(&ports, note->port);
        if (call->port)
            kn_list_append(&call->port->callers, &call->link);
        else
            refuse(call);
    } else if (call && call->port) {
        forget(call);
    } else if (call) {
        call->heard = note->step;
    }
}

static void listen_on(struct kn_request *done, void *unused)
{
    if (done && done != listening)
        return;
    if (done)
        take_note(&arrived);
    struct kn_data data = kn_data_bytes(&arrived, sizeof arrived);
    listening = kn_post_receive(
        &(struct kn_envelope){&switchboard->base, KN_SUBCONTEXT_SETUP, MPI_ANY_SOURCE, 0}, &data);
    kn_request_then(listening, listen_on, NULL);
}

/* On the switchboard, ranks are process numbers. */
static void open_switchboard(void)
{
    if (switchboard)
        return;
    switchboard = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_PORTS);
    switchboard->base.peers = (struct kn_procs){.size = INT32_MAX, .stride = 1};
    listen_on(NULL, NULL);
}

int kn_open_port(struct kn_info *info, char *port_name)
{
    struct kn_port_address address;
    KN_TRY(kn_contact_own(&address.contact));
    kn_random(&address.number, sizeof address.number);
    open_switchboard();
    kn_map_put(&ports, address.number, KN_NEW(struct port));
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
    struct kn_identity owner = address.contact.identity;
    return kn_fail(MPI_ERR_PORT, owner.job == kn_job.id && owner.rank == kn_job.rank
                                     ? "the port has been closed"
                                     : "the port was opened by another process");
}

static void close_port(struct port *port)
{
    KN_LIST_FOR_EACH (link, &port->callers)
        refuse(KN_CONTAINER(link, struct call, link));
    free(port);
}

int kn_close_port(const char *port_name)
{
    uint64_t number;
    KN_TRY(find_own_port(port_name, &number));
    close_port(kn_map_get(&ports, number));
    kn_map_remove(&ports, number);
    kn_wake_threads();
    return MPI_SUCCESS;
}

void kn_ports_close(void)
{
    if (!switchboard)
        return;
    for (size_t i = 0; i < ports.capacity; i++)
        if (ports.entries[i].value)
            close_port(ports.entries[i].value);
    kn_map_clear(&ports);
    struct kn_request *last = listening;
    listening = NULL;
    kn_cancel(&last);
    kn_requests_run_callbacks();
    kn_release(switchboard);
    switchboard = NULL;
}

struct kn_comm *kn_pair_open(int other, uint64_t context_id)
{
    struct kn_group *group = kn_group_pair(other);
    struct kn_comm *pair = kn_comm_new(NULL, group, NULL);
    kn_release(group);
    kn_comm_open(pair, context_id, 0);
    return pair;
}

/* True once the other end has said something, or is lost. */
static bool has_answered(const struct call *call, int *rc)
{
    *rc = MPI_SUCCESS;
    return call->heard != CALL || (kn_contact_try(call->other, rc) && *rc != MPI_SUCCESS);
}

/* True once there is a caller, or a reason to give up. Another thread may close the port. */
static bool take_caller(uint64_t number, struct kn_patience *patience, struct call **call, int *rc)
{
    const struct port *port = kn_map_get(&ports, number);
    if (port && port->callers.first) {
        leave_queue(*call = KN_CONTAINER(port->callers.first, struct call, link));
        return true;
    }
    if (!port)
        *rc = kn_fail(MPI_ERR_PORT, "the port was closed before a client came");
    else if (patience)
        *rc = patience->check(patience);
    return *rc != MPI_SUCCESS;
}

int kn_port_accept(const char *name, struct kn_patience *patience, struct kn_comm **pair)
{
    uint64_t number;
    KN_TRY(find_own_port(name, &number));
    for (*pair = NULL; !*pair;) {
        struct call *call = NULL;
        int rc = MPI_SUCCESS;
        KN_WAIT_UNTIL(take_caller(number, patience, &call, &rc));
        if (!call)
            return rc;
        say(call, INVITE, 0);
        KN_WAIT_UNTIL(has_answered(call, &rc));
        if (call->heard == CONFIRM)
            *pair = kn_pair_open(call->other, call->id);
        forget(call);
    }
    return MPI_SUCCESS;
}

static int await_invitation(struct call *call, uint64_t port, int64_t timeout)
{
    int64_t began = kn_running_time();
    int rc = MPI_SUCCESS;
    bool is_reached;
    KN_WAIT_UNTIL((is_reached = kn_contact_try(call->other, &rc)) ||
                  kn_running_time() - began > timeout);
    if (is_reached && rc == MPI_SUCCESS) {
        say(call, CALL, port);
        KN_WAIT_UNTIL(has_answered(call, &rc) || kn_running_time() - began > timeout);
        if (call->heard == INVITE)
            return MPI_SUCCESS;
        if (call->heard == REFUSE)
            return kn_fail(MPI_ERR_PORT, "the port has been closed");
        if (rc == MPI_SUCCESS)
            say(call, WITHDRAW, 0);
    }
    if (rc != MPI_SUCCESS)
        return kn_fail(MPI_ERR_PORT, "the port's process is gone or out of reach: %s", kn_fault());
    return kn_fail(MPI_ERR_PORT,
                   "the server has not accepted within %g s; to wait longer, set the info key "
                   "timeout or KOINE_ACCEPT_TIME",
                   (double)timeout / KN_SECOND);
}

int kn_port_call(const char *name, int64_t timeout, struct kn_comm **pair)
{
    struct kn_port_address address;
    struct kn_contact own;
    KN_TRY(kn_port_name_read(name, &address));
    KN_TRY(kn_contact_own(&own));
    int server = kn_contact_learn(&address.contact);
    if (server == kn_job.rank)
        return kn_fail(MPI_ERR_PORT, "the port is this process's own, and no process can be in "
                                     "both groups of an intercommunicator");
    open_switchboard();
    struct call *call = remember(kn_context_id_create(), server);
    int rc = await_invitation(call, address.number, timeout);
    if (rc == MPI_SUCCESS) {
        say(call, CONFIRM, 0);
        *pair = kn_pair_open(server, call->id);
    }
    forget(call);
    return rc;
}

bool kn_port_is_gone(const char *name)
{
    struct kn_port_address address;
    struct kn_contact own;
    if (kn_port_name_read(name, &address) != MPI_SUCCESS || kn_contact_own(&own) != MPI_SUCCESS)
        return false;
    int server = kn_contact_learn(&address.contact), rc = MPI_SUCCESS;
    int64_t deadline = kn_running_time() + 5 * KN_SECOND;
    KN_WAIT_UNTIL(kn_contact_try(server, &rc) || kn_running_time() > deadline);
    return rc != MPI_SUCCESS;
}
