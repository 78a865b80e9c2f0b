#include "fault/revoke.h"

#include "base/map.h"
#include "base/memory.h"
#include "core_api.h"
#include "fault/state.h"
#include "p2p/context.h"
#include "p2p/takeover.h"

/* A packet's tag. */
enum { REVOKED, NOT_OPEN };

struct revocation {
    uint64_t context_id;
    /* Its groups are retained. */
    struct kn_members members;
    /* How many places on the successor is. */
    int distance;
};

/* By context id. */
static struct kn_map *revocations_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_REVOCATIONS, sizeof(struct kn_map));
}

static int proc_after(const struct revocation *revocation, int64_t distance)
{
    const struct kn_members *members = &revocation->members;
    return kn_members_proc(members, (int)((members->self + distance) % members->size));
}

static void tell(int proc, uint64_t context_id, int tag)
{
    struct kn_header header = kn_header_of(KN_PACKET_REVOKE, 0, 0);
    header.context = context_id;
    header.tag = tag;
    kn_send_notice(proc, &header, NULL, true);
}

static void take_next_successor(struct revocation *revocation)
{
    while (++revocation->distance < revocation->members.size) {
        const int proc = proc_after(revocation, revocation->distance);
        if (!kn_proc_has_failed(proc)) {
            tell(proc, revocation->context_id, REVOKED);
            return;
        }
    }
}

/* Or -1. */
static int successor_of(const struct revocation *revocation)
{
    return revocation->distance < revocation->members.size
               ? proc_after(revocation, revocation->distance)
               : -1;
}

void kn_comm_revoke_locally(struct kn_comm *comm)
{
    kn_comm_set_fault(comm, MPIX_ERR_REVOKED);
}

int kn_comm_revoke(struct kn_comm *comm)
{
    if (kn_comm_base_is_revoked(&comm->base))
        return MPI_SUCCESS;
    kn_comm_revoke_locally(comm);
    struct revocation *revocation = KN_NEW(struct revocation);
    *revocation = (struct revocation){comm->base.context_id, kn_members_of(comm), 0};
    kn_retain(comm->group);
    kn_retain(comm->remote_group);
    take_next_successor(revocation);
    for (int64_t distance = 2; distance < revocation->members.size; distance *= 2)
        if (distance > revocation->distance)
            tell(proc_after(revocation, distance), revocation->context_id, REVOKED);
    kn_map_put(revocations_of(kn_held_endpoint()), revocation->context_id, revocation);
    kn_takeover_review(kn_held_endpoint());
    return MPI_SUCCESS;
}

int kn_comm_is_revoked(struct kn_comm *comm, int *flag)
{
    if (!kn_comm_base_is_revoked(&comm->base))
        kn_progress_or_yield();
    *flag = kn_comm_base_is_revoked(&comm->base);
    return MPI_SUCCESS;
}

void kn_revoke_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct revocation *revocation = kn_map_get(revocations_of(peer->endpoint), header->context);
    struct kn_comm_base *comm = kn_comm_base_named(peer->endpoint, header->context);
    if (header->tag == NOT_OPEN) {
        if (revocation && successor_of(revocation) == peer->proc)
            take_next_successor(revocation);
    } else if (comm) {
        kn_comm_revoke((struct kn_comm *)comm);
    } else if (!revocation) {
        /* If it opens later, this revokes it. */
        kn_context_discard(peer->endpoint, header->context, KN_ALL_SUBCONTEXTS);
        tell(peer->proc, header->context, NOT_OPEN);
    }
}

void kn_revocations_note_failures(struct kn_endpoint *endpoint)
{
    const struct kn_map *revocations = revocations_of(endpoint);
    for (size_t i = 0; kn_failed_count() && i < revocations->capacity; i++) {
        struct revocation *revocation = revocations->entries[i].value;
        const int successor = revocation ? successor_of(revocation) : -1;
        if (successor >= 0 && kn_proc_has_failed(successor))
            take_next_successor(revocation);
    }
}

void kn_revocation_settle(struct kn_comm *comm)
{
    kn_comm_revoke_locally(comm);
    struct kn_map *revocations = revocations_of(kn_held_endpoint());
    struct revocation *revocation = kn_map_get(revocations, comm->base.context_id);
    if (!revocation)
        return;
    kn_map_remove(revocations, revocation->context_id);
    kn_release(revocation->members.groups[0]);
    kn_release(revocation->members.groups[1]);
    free(revocation);
}
