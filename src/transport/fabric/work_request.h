/* A work request is one operation that a library has been given and has not finished. */
#pragma once

#include "transport/fabric/registration_cache.h"
#include "transport/transport.h"

enum kn_frame_kind {
    /* These three are numbered. What follows the frame is a piece of a packet; for an RTS, a remote
     * buffer that holds its whole message; or nothing. See rget.c. */
    KN_FRAME_PIECE,
    KN_FRAME_RGET,
    KN_FRAME_RELEASE,
    /* See greeting.c. The number says whether the sender has heard from the receiver. */
    KN_FRAME_HELLO,
    /* See close.c. The first has the number that would have come next. */
    KN_FRAME_CLOSE,
    KN_FRAME_CLOSE_SEEN,
    /* See heartbeat.c. */
    KN_FRAME_PING,
    KN_FRAME_PONG,
    /* See address.c. The number is an endpoint's, and its worker's address follows. */
    KN_FRAME_ADDRESS_REQUEST,
    KN_FRAME_ADDRESS,
    /* See device_proof.c. A remote buffer follows. */
    KN_FRAME_DEVICE_PROOF,
};

/* What each message through a library begins with. header.framing holds its number. */
struct kn_frame {
    struct kn_header header;
    /* That of the receiver's job, to tell its frames from any others. */
    uint64_t job_tag;
    /* The sender's number among the processes that the receiver knows. */
    int32_t source;
    uint16_t kind, endpoint;
};

enum {
    /* The most that libfabric's rxm and cxi send at once. */
    KN_FRAME_BYTES = 16 << 10,
    KN_PIECE_BYTES = KN_FRAME_BYTES - sizeof(struct kn_frame),
    /* About what a NIC takes inline, in its queue. */
    KN_SHORT_FRAME_BYTES = 256,
    /* The most that the origin of a transfer registers at once, so that this overlaps the last. */
    KN_ZCOPY_BYTES = 4 << 20,
};

struct kn_work_request {
    /* The library's own: libfabric's struct fi_context2. */
    void *scratch[8];
    struct kn_link queued;
    struct kn_fabric_worker *worker;
    /* NULL while it is idle. */
    struct kn_fabric_connection *conn;
    /* KN_FRAME_BYTES or KN_SHORT_FRAME_BYTES, and what the driver's add_buffers() gave for it. */
    char *buffer;
    void *descriptor;
    /* Released as it completes; or NULL. */
    struct kn_registration *registration;
    /* How many calls of kn_work_request_complete() end it. Then on_complete(), if any, runs. */
    int completions_left;
    bool is_short, has_failed;
    /* The second says that the library has been given the program's own memory. */
    bool is_exposing, lends_memory;
    /* Different in all of its worker's. */
    uint32_t number;
    void (*on_complete)(struct kn_work_request *wr);
    /* Gets a completion as this one ends; or NULL. */
    struct kn_work_request *parent;
    /* For on_complete(). */
    void *owner, *destination;
    size_t bytes;
};

/* A worker's work requests, which are made a block at a time. */
struct kn_work_request_pool {
    struct kn_list blocks;
    uint32_t made;
    /* By `is_short`. */
    struct kn_list idle[2];
    int out[2];
};

/* What became of an attempt to post one: it will complete; it may be tried again after a poll; or
 * its memory cannot be registered. */
enum kn_post_status { KN_POSTED, KN_NO_ROOM, KN_UNREGISTERED };

/* False if the library does not take the first buffers. */
bool kn_work_requests_create(struct kn_fabric_worker *worker);
void kn_work_requests_destroy(struct kn_fabric_worker *worker);
/* Visits those that are not idle. */
void kn_work_requests_visit(struct kn_fabric_worker *worker,
                            void (*visit)(struct kn_work_request *wr, void *state), void *state);

/* NULL if there is no room, or the connection is not open yet. An `urgent` one is not held to the
 * connection's share: the others may be waiting for the peer, and the peer for this one. */
struct kn_work_request *kn_work_request_get(struct kn_fabric_connection *conn, bool urgent);
struct kn_work_request *kn_work_request_get_short(struct kn_fabric_connection *conn, bool urgent);
/* Must follow each attempt to post one, and returns `status`. If that failed, it takes it back. */
enum kn_post_status kn_work_request_posted(struct kn_fabric_connection *conn,
                                           struct kn_work_request *wr, enum kn_post_status status);

/* The same for a step of a rendezvous. The layer above sets the endpoint's timer only if its call
 * returns first; in a wait, the progress thread would wake for nothing. */
enum kn_post_status kn_rendezvous_step_posted(struct kn_fabric_connection *conn,
                                              struct kn_work_request *wr,
                                              enum kn_post_status status);

/* For one that keeps a message readable. It may last for as long as the program likes, so it counts
 * neither against its connection's share nor as unsent. */
void kn_work_request_set_exposing(struct kn_work_request *wr);

/* Sets its registration, through the worker's cache, unless it has one; or returns false. */
bool kn_work_request_register(struct kn_work_request *wr, const void *base, size_t bytes,
                              unsigned access);

/* A driver calls one of these when its library has finished. After a failure, the connection fails
 * too and on_complete() does not run. */
void kn_work_request_complete(struct kn_work_request *wr);
void kn_work_request_fail(struct kn_work_request *wr, const char *problem);

/* Those of a failed connection will run no on_complete(), and no new ones are given. */
void kn_work_requests_disown(struct kn_fabric_connection *conn);
/* Whether any of the connection's still does. */
bool kn_work_requests_lend_memory(const struct kn_fabric_connection *conn);
