#include "create/intercomm.h"

#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "comm/serialized_group.h"
#include "create/bytes.h"
#include "create/create.h"
#include "create/leaders.h"
#include "create/outcome.h"
#include "object/error_class.h"
#include "p2p/wait.h"
#include "wireup/failed.h"

struct group_summary {
    uint64_t context_id, size, serialized_bytes;
    /* The job of all its members; 0 if they are of several. */
    uint64_t job;
};

struct handshake {
    struct group_summary ours, theirs;
    /* Significant at the leader alone. */
    struct kn_leaders *leaders;
};

/* Collective: the leaders swap what they have, and each tells its group what it got. */
static int swap(struct kn_comm *local, int leader, struct kn_leaders *leaders, struct kn_data ours,
                struct kn_data theirs)
{
    int rc = local->base.rank == leader ? kn_leaders_exchange(leaders, ours, theirs) : MPI_SUCCESS;
    KN_TRY(kn_bcast_outcome(rc, leader, local));
    return kn_bcast_bytes(theirs.base, theirs.bytes, leader, local);
}

static int swap_serialized_groups(struct kn_comm *local, int leader,
                                  const struct handshake *handshake, const void *serialized,
                                  struct kn_group **remote)
{
    size_t bytes = handshake->theirs.serialized_bytes;
    void *theirs = kn_allocate(bytes, 1);
    int rc = swap(local, leader, handshake->leaders,
                  kn_data_bytes(serialized, handshake->ours.serialized_bytes),
                  kn_data_bytes(theirs, bytes));
    if (rc == MPI_SUCCESS)
        *remote = kn_serialized_group_read(theirs, local->group->session);
    free(theirs);
    return rc;
}

static int check_addresses(const struct kn_proc_address *addresses, size_t count, const char *side)
{
    for (size_t rank = 0; rank < count; rank++)
        if (!addresses[rank].port)
            return kn_fail(MPI_ERR_OTHER, "rank %zu of the %s group cannot listen on TCP", rank,
                           side);
    return MPI_SUCCESS;
}

/* A process that cannot listen gives an empty address, so that both groups fail alike. */
static int swap_addresses(struct kn_comm *local, int leader, const struct handshake *handshake,
                          struct kn_group **remote)
{
    size_t our_size = handshake->ours.size, their_size = handshake->theirs.size;
    struct kn_proc_address mine = {0}, *ours = kn_allocate(our_size + their_size, sizeof mine);
    struct kn_proc_address *theirs = ours + our_size;
    int own_rc = kn_error_capture(kn_proc_address_own(&mine));
    int rc = kn_allgather_bytes(&mine, sizeof mine, ours, local);
    rc = rc
             ?: swap(local, leader, handshake->leaders, kn_data_bytes(ours, our_size * sizeof mine),
                     kn_data_bytes(theirs, their_size * sizeof mine));
    rc = rc ?: own_rc ?: check_addresses(ours, our_size, "local") ?:
         check_addresses(theirs, their_size, "remote");
    if (rc == MPI_SUCCESS)
        *remote = kn_serialized_group_learn(theirs, (int)their_size, local->group->session);
    free(ours);
    return rc;
}

static int swap_summaries(struct kn_comm *local, int leader, int leader_rc,
                          struct handshake *handshake)
{
    struct kn_data ours = kn_data_bytes(&handshake->ours, sizeof handshake->ours);
    struct kn_data theirs = kn_data_bytes(&handshake->theirs, sizeof handshake->theirs);
    if (local->base.rank == leader && leader_rc == MPI_SUCCESS) {
        handshake->ours.context_id = kn_context_id_create();
        leader_rc = kn_leaders_exchange(handshake->leaders, ours, theirs);
    }
    KN_TRY(kn_bcast_outcome(leader_rc, leader, local));
    return kn_bcast_bytes(handshake, offsetof(struct handshake, leaders), leader, local);
}

static int find_remote_group(struct kn_comm *local, int leader, int leader_rc,
                             struct handshake *handshake, struct kn_group **remote)
{
    size_t bytes;
    void *serialized = kn_serialized_group_write(local->group, &bytes);
    handshake->ours = (struct group_summary){.size = local->group->procs.size,
                                             .serialized_bytes = bytes,
                                             .job = local->group->spans_jobs ? 0 : kn_job.id};
    int rc = swap_summaries(local, leader, leader_rc, handshake);
    if (rc == MPI_SUCCESS)
        rc = handshake->ours.job && handshake->ours.job == handshake->theirs.job
                 ? swap_serialized_groups(local, leader, handshake, serialized, remote)
                 : swap_addresses(local, leader, handshake, remote);
    free(serialized);
    return rc;
}

/* A job without fault tolerance has no detector. It ends as a whole, so a connection to any one of
 * its processes tells of that. */
static void connect_to_jobs_without_detector(const struct kn_procs *procs)
{
    struct kn_map jobs = {0};
    for (int i = 0; i < procs->size; i++) {
        const int proc = kn_procs_at(procs, (kn_job.rank % procs->size + i) % procs->size);
        const struct kn_proc_address *address = kn_proc_address_of(proc);
        if (proc < kn_job.size || address->detector_port ||
            kn_map_get(&jobs, address->identity.job))
            continue;
        kn_map_put(&jobs, address->identity.job, &jobs);
        KN_WAIT_UNTIL(kn_proc_has_failed(proc) || kn_proc_try_connect(proc, &(int){0}));
    }
    kn_map_clear(&jobs);
}

/* `local_rc` is an error that this process has met in the call already. */
static int build(struct kn_comm *local, int local_rc, int leader, int leader_rc,
                 struct kn_leaders leaders, struct kn_comm **intercomm)
{
    struct handshake handshake = {.leaders = &leaders};
    struct kn_group *remote = NULL;
    const int error = local_rc ?: find_remote_group(local, leader, leader_rc, &handshake, &remote);
    if (error)
        return local->base.rank == leader && leader_rc == MPI_SUCCESS
                   ? kn_leaders_fail(&leaders, error)
                   : error;

    int rc = MPI_SUCCESS, twice = kn_group_first_rank(local->group, true, remote);
    if (twice == MPI_UNDEFINED) {
        *intercomm = kn_comm_new(local, local->group, remote);
        kn_comm_open(*intercomm, handshake.ours.context_id, handshake.theirs.context_id);
        if (kn_job.tolerates_failures && remote->spans_jobs)
            connect_to_jobs_without_detector(&remote->procs);
    } else {
        rc = kn_fail(MPI_ERR_COMM, "rank %d of the local group is in the remote group too", twice);
    }
    kn_release(remote);
    return rc;
}

/* A later pair may have the same context, so no message may outlast the call. */
static struct kn_leaders leaders_of(struct kn_comm *pair)
{
    return (struct kn_leaders){
        .other = {(struct kn_comm_base *)pair, KN_SUBCONTEXT_SETUP, pair && !pair->base.rank, 1}};
}

int kn_intercomm_build_over_pair(struct kn_comm *local, int leader, int leader_rc,
                                 struct kn_comm *pair, struct kn_comm **intercomm)
{
    int rc = build(local, MPI_SUCCESS, leader, leader_rc, leaders_of(pair), intercomm);
    kn_release(pair);
    return rc;
}

void kn_intercomm_fail_over_pair(int rc, struct kn_comm *pair)
{
    struct kn_leaders leaders = leaders_of(pair);
    kn_leaders_fail(&leaders, rc);
    kn_release(pair);
}

static int synchronize(struct kn_comm *comm)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    return kn_constructor_synchronizes(comm->group) ? kn_barrier(comm, KN_BLOCKING_FORM)
                                                    : MPI_SUCCESS;
}

static int check_remote_leader(const struct kn_comm *local, const struct kn_comm *peer, int rank)
{
    KN_TRY(kn_check_rank_in("remote_leader", -1, rank, peer->base.peers.size));
    if (kn_group_find(local->group, kn_procs_at(&peer->base.peers, rank)) != MPI_UNDEFINED)
        return kn_fail(MPI_ERR_RANK, "remote_leader is %d, which is a process of the local group",
                       rank);
    return MPI_SUCCESS;
}

int kn_intercomm_create(struct kn_comm *local_comm, int local_leader, struct kn_comm *peer_comm,
                        int remote_leader, int tag, struct kn_comm **newintercomm)
{
    KN_TRY(kn_comm_check_inter("local_comm", local_comm, false));
    KN_TRY(kn_check_rank_in("local_leader", -1, local_leader, local_comm->group->procs.size));
    const int local_rc = kn_error_capture(synchronize(local_comm));
    int rc = peer_comm ? check_remote_leader(local_comm, peer_comm, remote_leader) : MPI_SUCCESS;
    const struct kn_leaders leaders = {
        {(struct kn_comm_base *)peer_comm, KN_SUBCONTEXT_SETUP, remote_leader, tag},
        .watched = local_comm};
    return build(local_comm, local_rc, local_leader, rc, leaders, newintercomm);
}
