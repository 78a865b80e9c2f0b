/* What point-to-point communication knows of a communicator. */
#pragma once

#include "endpoint/endpoint.h"
#include "object/arguments.h"

/* A list of processes, by their numbers; one that is evenly spaced needs no table. */
struct kn_procs {
    int size, first, stride;
    int *table;
};

KN_INLINE int kn_procs_at(const struct kn_procs *procs, int rank)
{
    return kn_unlikely(procs->table) ? procs->table[rank] : procs->first + rank * procs->stride;
}

/* Messages of one subcontext never match receives of another. */
enum kn_subcontext {
    KN_SUBCONTEXT_USER,
    KN_SUBCONTEXT_COLLECTIVE,
    /* For constructors that are not collective over the whole communicator. */
    KN_SUBCONTEXT_SETUP,
    KN_SUBCONTEXT_PARTITIONED,
    KN_SUBCONTEXTS
};

/* A bit for each. */
enum { KN_ALL_SUBCONTEXTS = (1 << KN_SUBCONTEXTS) - 1 };

/* The first member of a communicator. Requests retain it. */
struct kn_comm_base {
    struct kn_object object;
    /* This process's rank, which is in the local group of an intercommunicator. */
    int rank;
    /* peers.first, for the quick paths; see kn_quick_proc(). */
    int quick_first;
    /* Whom ranks stand for: the remote group of an intercommunicator. The table is borrowed. */
    struct kn_procs peers;
    uint64_t context_id;
    struct kn_context *context;
    /* By subcontext, the error class with which its operations fail, or 0. See failure.h. */
    uint8_t faults[KN_SUBCONTEXTS];
    /* In either group, as far as its endpoint has caught up. */
    bool has_failed_member;
    /* See fault/clone.h. */
    bool setup_fails_with_collectives;
    /* Texts for errors: about the first such member; about a peer whose failure the user has not
     * acknowledged, or NULL. */
    const char *failure, *unacknowledged_failure;
    struct kn_send_buffer *send_buffer;
    /* Where the buffer of the communicator's session is kept, if it has a session. */
    struct kn_send_buffer **session_buffer;
    /* Only in one from kn_comm_base_extend(): the communicator's, which outlives it. */
    struct kn_comm_base *extended;
    /* The communicator and those that extend it form a list. */
    struct kn_comm_base *next_extension, *previous_extension;
    uint64_t partitioned_sends;
};

KN_INLINE struct kn_endpoint *kn_endpoint_of(const struct kn_comm_base *comm)
{
    return kn_endpoint_of_lock(comm->object.lock);
}

/* Like kn_procs_at() for its peers, but negative once it has a fault. The quick paths then find no
 * peer, and need no test of their own. */
KN_INLINE int kn_quick_proc(const struct kn_comm_base *comm, int rank)
{
    if (kn_unlikely(comm->peers.table))
        return comm->quick_first < 0 ? -1 : comm->peers.table[rank];
    return comm->quick_first + rank * comm->peers.stride;
}

/* With its lock: MPIX_ERR_REVOKED; or MPIX_ERR_PROC_FAILED once a member's failure is old, so that
 * no collective can succeed any more; or 0. */
KN_INLINE int kn_comm_fault(const struct kn_comm_base *comm)
{
    return comm->faults[KN_SUBCONTEXT_COLLECTIVE];
}

KN_INLINE bool kn_comm_base_is_revoked(const struct kn_comm_base *comm)
{
    return comm->faults[KN_SUBCONTEXT_USER];
}

/* Like kn_fail(), for one that is revoked, or else has a failed member. */
KN_COLD int kn_fail_for_comm(const struct kn_comm_base *comm);

enum {
    KN_CONTEXT_WORLD = 1 * KN_SUBCONTEXTS,
    KN_CONTEXT_RUNTIME = 2 * KN_SUBCONTEXTS,
    KN_CONTEXT_PORTS = 3 * KN_SUBCONTEXTS,
    KN_CONTEXT_FINAL = 4 * KN_SUBCONTEXTS
};

/* An id that no other call returns, in any process. One member makes it, and tells the others.
 * Communicators with no member in common may share one. It names an endpoint too: the first
 * function chooses that. */
uint64_t kn_context_id_create(void);
uint64_t kn_context_id_create_on(int endpoint);

/* 0 for an id that was not created. */
int kn_context_id_endpoint(uint64_t context_id);

/* An id from a hash that all members compute. It is never a fixed one or a created one. */
uint64_t kn_context_id_of_hash(uint64_t hash);

/* Operations that the library numbers take their tags from this many bits of the number. The rest
 * of it picks a context, so that no tag comes round to an operation that is still alive. */
enum { KN_SERIAL_TAG_BITS = 20 };

KN_INLINE unsigned kn_serial_tag(uint64_t serial)
{
    return serial & ((1U << KN_SERIAL_TAG_BITS) - 1);
}

/* What the operation with that number communicates on, which the caller releases. It has the ranks
 * and the endpoint of `comm`, and for the first numbers is `comm`. */
struct kn_comm_base *kn_comm_base_extend(struct kn_comm_base *comm, uint64_t serial);

/* Puts it on the endpoint with that index. Messages may arrive before that; they wait. */
void kn_comm_base_open(struct kn_comm_base *comm, uint64_t context_id, int endpoint);
void kn_comm_base_close(struct kn_comm_base *comm);
