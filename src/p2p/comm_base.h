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

/* The first member of a communicator. Requests retain it. */
struct kn_comm_base {
    struct kn_object object;
    /* This process's rank, which is in the local group of an intercommunicator. */
    int rank;
    /* Whom ranks stand for: the remote group of an intercommunicator. The table is borrowed. */
    struct kn_procs peers;
    uint64_t context_id;
    struct kn_context *context;
    struct kn_send_buffer *send_buffer;
    /* Where the buffer of the communicator's session is kept, if it has a session. */
    struct kn_send_buffer **session_buffer;
    /* Only in one from kn_comm_base_extend(): the communicator's, which outlives it. */
    struct kn_comm_base *extended;
    uint64_t partitioned_sends;
};

KN_INLINE struct kn_endpoint *kn_endpoint_of(const struct kn_comm_base *comm)
{
    return kn_endpoint_of_lock(comm->object.lock);
}

enum {
    KN_CONTEXT_WORLD = 1 * KN_SUBCONTEXTS,
    KN_CONTEXT_RUNTIME = 2 * KN_SUBCONTEXTS,
    KN_CONTEXT_PORTS = 3 * KN_SUBCONTEXTS
};

/* An id that no other call returns, in any process. One member makes it, and tells the others.
 * Communicators with no member in common may share one. It names an endpoint too: the first
 * function chooses that, and the second takes endpoint 0. */
uint64_t kn_context_id_create(void);
uint64_t kn_context_id_create_on_first_endpoint(void);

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
