/* Connecting groups through a port or a socket, and disconnecting them. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/settings.h"
#include "comm/pending.h"
#include "core_api.h"
#include "dynamic/dynamic.h"
#include "dynamic/groups.h"
#include "dynamic/port.h"
#include "object/info.h"
#include "p2p/wait.h"
#include "transport/foreign.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/stream.h"

int kn_comm_accept(const char *port_name, struct kn_info *info, int root, struct kn_comm *comm,
                   struct kn_comm **newcomm)
{
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    struct kn_comm *pair = NULL;
    int rc = comm->base.rank == root ? kn_port_accept(port_name, comm, NULL, &pair) : MPI_SUCCESS;
    return kn_groups_connect(comm, root, KN_SIDE_SERVER, rc, pair, newcomm);
}

static int connect_to_port(const char *port_name, const struct kn_info *info,
                           const struct kn_comm *comm, struct kn_comm **pair)
{
    const char *text = kn_info_find(info, "timeout");
    int64_t timeout = text ? kn_parse_duration(text) : kn_setting_duration(KOINE_ACCEPT_TIME);
    if (timeout < 0)
        return kn_fail(MPI_ERR_INFO_VALUE, "timeout is '%.100s'; give a time, such as 30 or 500ms",
                       text);
    return kn_port_connect(port_name, comm, timeout, pair);
}

int kn_comm_connect(const char *port_name, struct kn_info *info, int root, struct kn_comm *comm,
                    struct kn_comm **newcomm)
{
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    struct kn_comm *pair = NULL;
    int rc = comm->base.rank == root ? connect_to_port(port_name, info, comm, &pair) : MPI_SUCCESS;
    return kn_groups_connect(comm, root, KN_SIDE_CLIENT, rc, pair, newcomm);
}

struct hello {
    char protocol[8];
    uint64_t context_id;
    struct kn_proc_address proc_address;
};

/* It makes progress meanwhile, since the other process may be waiting for a message from this one.
 */
static bool exchange_hellos(int fd, const struct hello *ours, struct hello *theirs)
{
    if (!kn_stream_write(fd, ours, sizeof *ours, KN_NEVER))
        return false;
    for (bool has_come = false; !has_come;) {
        int64_t deadline = kn_progress() ? 0 : kn_running_time() + KN_MILLISECOND;
        KN_UNLOCKED(has_come = kn_stream_wait(fd, POLLIN, deadline));
    }
    return kn_stream_read(fd, theirs, sizeof *theirs,
                          kn_running_time() + kn_setting_duration(KOINE_CONNECT_TIME));
}

int kn_comm_join(int fd, struct kn_comm **intercomm)
{
    struct hello ours = {.protocol = "koine/j", .context_id = kn_context_id_create()}, theirs;
    KN_TRY(kn_proc_address_own(&ours.proc_address));
    if (!exchange_hellos(fd, &ours, &theirs))
        return kn_fail(MPI_ERR_ARG, "fd is %d, over which no process answers: %s", fd,
                       strerror(errno));
    if (memcmp(ours.protocol, theirs.protocol, sizeof ours.protocol) != 0)
        return kn_fail(MPI_ERR_ARG, "what came over fd is not from Koine's MPI_Comm_join");
    int other = kn_proc_address_learn(&theirs.proc_address);
    if (other == kn_job.rank)
        return kn_fail(MPI_ERR_ARG, "both ends of fd are in this process");
    struct kn_comm *self = kn_comm_over_range(kn_job.rank, 1, kn_context_id_create());
    const struct kn_object *handled_like = kn_import(MPI_COMM_SELF, KN_COMM);
    self->base.object.errhandler = handled_like ? kn_retain(handled_like->errhandler) : NULL;
    struct kn_comm *pair = kn_pair_open(other, KN_MIN(ours.context_id, theirs.context_id));
    const bool is_server =
        kn_identity_precedes(ours.proc_address.identity, theirs.proc_address.identity);
    int rc = kn_groups_connect(self, 0, is_server ? KN_SIDE_SERVER : KN_SIDE_CLIENT, MPI_SUCCESS,
                               pair, intercomm);
    kn_release(self);
    return rc;
}

static bool is_same(const struct kn_comm *comm, const void *other)
{
    return comm == other;
}

/* A communicator that has lost a member, or is revoked, can still be disconnected. */
static int barrier(struct kn_comm *comm)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    const int rc = kn_barrier(comm, KN_BLOCKING_FORM);
    return kn_is_ulfm_error(rc) ? MPI_SUCCESS : rc;
}

static int barrier_of_both_groups(struct kn_comm *comm)
{
    if (comm->local)
        KN_TRY(barrier(comm->local));
    return barrier(comm);
}

static void drop_connections(struct kn_comm *comm)
{
    kn_comm_drop_connections(comm);
    kn_supervisor_note_disconnected(!kn_other_jobs_are_needed());
}

static int leave_other_jobs(struct kn_comm *comm)
{
    /* None may return, and be free to die, while another still needs it. */
    if (!kn_job.tolerates_failures) {
        drop_connections(comm);
        return barrier_of_both_groups(comm);
    }
    /* A death is declared only while the process is needed, and nothing else ends the barrier. */
    KN_TRY(barrier_of_both_groups(comm));
    drop_connections(comm);
    /* mpiexec lets a job fail alone once all its ranks have told it. */
    return comm->local && !comm->group->spans_jobs ? barrier(comm->local) : MPI_SUCCESS;
}

int kn_comm_disconnect(struct kn_comm **comm)
{
    if (kn_is_forked_child)
        return kn_comm_free(comm);
    KN_TRY(kn_comm_prepare_to_free(*comm));
    kn_await_transfers(is_same, *comm);
    KN_TRY(barrier_of_both_groups(*comm));
    kn_await_transfers(is_same, *comm);
    if ((*comm)->is_connected_to_other_jobs)
        KN_TRY(leave_other_jobs(*comm));
    return kn_comm_free(comm);
}

static bool is_connected_to_other_jobs(const struct kn_comm *comm, const void *unused)
{
    return comm->is_connected_to_other_jobs;
}

void kn_dynamic_finish_transfers(void)
{
    kn_await_transfers(is_connected_to_other_jobs, NULL);
}
