/* Requests: operations that complete later. */
#pragma once

#include "p2p/comm_base.h"
#include "p2p/match.h"
#include "p2p/wait.h"
#include "transport/transport.h"

struct kn_envelope {
    struct kn_comm_base *comm;
    enum kn_subcontext subcontext;
    int rank, tag;
};

/* What sets a kind of request apart. Every function is optional. */
struct kn_request_class {
    /* Having this makes a request persistent. The request is already marked active. */
    int (*start)(struct kn_request *request);
    /* Without this, MPI_Cancel is an error. */
    int (*cancel)(struct kn_request *request);
    /* Brings request->status up to date, each time that the user sees the request complete. */
    void (*query)(struct kn_request *request);
    /* Follows a failure or a fault on the endpoint, while the request is active. */
    void (*review)(struct kn_request *request);
    /* Frees request->state, once the request is complete or inactive, and no longer wanted. */
    int (*release)(struct kn_request *request);
    /* For a class that only adds to a request's own: the one that it has replaced. */
    const struct kn_request_class *wrapped;
};

enum kn_request_phase { KN_REQUEST_INACTIVE, KN_REQUEST_ACTIVE, KN_REQUEST_COMPLETE };

enum { KN_INTERRUPTED = 2 };

/* The fields are in the order that makes a receive touch the fewest cache lines. */
struct kn_request {
    /* Requests are pooled by their endpoint, and always have a handle and its lock. They have no
     * reference count. */
    _Alignas(KN_CACHE_LINE) struct kn_object object;
    /* An enum kn_request_phase. The wait and test calls read it with no lock, so completion stores
     * it atomically. */
    uint8_t phase;
    /* Whether a receive waits in its queue, or a send for the answer to its RTS. It is
     * KN_INTERRUPTED for a receive from any source while a failure is not acknowledged. */
    uint8_t unmatched;
    /* Whether a send's own thread is about to wait for it. */
    bool is_awaited;
    enum kn_send_mode mode;
    const struct kn_request_class *class;
    /* Whose error handler hears of a failure; retained, and may be NULL. It has the same lock. */
    struct kn_object *owner;
    struct kn_status status;
    /* The class's own. */
    void *state;
    /* See kn_request_then(). */
    void (*callback)(struct kn_request *request, void *argument);

    /* These are for sends and receives. */
    struct kn_envelope envelope;
    /* The user's buffer. */
    struct kn_destination destination;
    union {
        struct kn_pending_send pending;
        struct kn_match_entry match;
        /* A receive that has matched an RTS. */
        struct {
            struct kn_peer *peer;
            uint32_t token;
            uint64_t address;
            size_t copied;
            int64_t time;
            struct kn_task task;
        } rendezvous;
        /* Once it is complete, this runs the callback. */
        struct kn_task task;
    };

    /* The callback's. */
    void *argument;
    /* The thread that sleeps until it is complete, or NULL. */
    struct kn_waiter *waiter;
};

KN_INLINE struct kn_endpoint *kn_request_endpoint(const struct kn_request *request)
{
    return kn_endpoint_of_lock(request->object.lock);
}

KN_INLINE const struct kn_request_class *kn_request_own_class(const struct kn_request *request)
{
    const struct kn_request_class *class = request->class;
    while (class->wrapped)
        class = class->wrapped;
    return class;
}

/* It needs no lock, but what follows from it does. */
KN_INLINE bool kn_request_is_interrupted(const struct kn_request *request)
{
    return kn_unlikely(__atomic_load_n(&request->unmatched, __ATOMIC_RELAXED) == KN_INTERRUPTED);
}

/* Stands for every send that was complete when MPI_Isend returned. It has no lock, and destroying
 * it does nothing. */
extern struct kn_request kn_request_done;

/* On the held endpoint. The request is active, or inactive if it is persistent, and its status is
 * empty. */
struct kn_request *kn_request_create(const struct kn_request_class *class, void *owner,
                                     void *state);

/* The same, but it leaves the status and the state to the caller. */
struct kn_request *kn_request_take_spare(struct kn_endpoint *held,
                                         const struct kn_request_class *class, void *owner);

/* For a failure, first set status.error to kn_error_capture(kn_fail(...)). The first form saves a
 * load. */
void kn_request_complete_on(struct kn_endpoint *held, struct kn_request *request);

KN_INLINE void kn_request_complete(struct kn_request *request)
{
    kn_request_complete_on(kn_request_endpoint(request), request);
}

/* Waits, frees the request, and returns its error. `status` may be NULL. */
int kn_request_finish(struct kn_request *request, struct kn_status *status);

/* Hands the request over: once it is complete, a task calls `callback`, unless that is NULL, and
 * then frees the request. That may be on the progress thread. */
void kn_request_then(struct kn_request *request, void (*callback)(struct kn_request *, void *),
                     void *argument);

/* Frees a request that is complete or inactive. */
int kn_request_destroy(struct kn_request *request);

/* The usual case in few instructions: frees a receive into contiguous memory that has succeeded. */
bool kn_request_destroy_if_plain(struct kn_request *request, struct kn_endpoint *its_endpoint);

/* The class of a receive that is not persistent, and holds no datatype. */
extern const struct kn_request_class kn_contiguous_receive;

/* Returns `rc`, and sends a failure to the handler of the communicator, window or file. */
int kn_request_blame_owner(const struct kn_request *request, int rc);

/* The release() of every send and receive, by which they can be told from other requests. */
int kn_transfer_release(struct kn_request *request);

/* Makes a persistent request active. */
int kn_request_start(struct kn_request *request);

/* Counts the endpoint's requests, in use or not. The number only grows. */
size_t kn_request_pool_size(struct kn_endpoint *endpoint);
/* The one at that place among them, or NULL if it is not in use. */
struct kn_request *kn_request_in_pool(struct kn_endpoint *endpoint, size_t place);
