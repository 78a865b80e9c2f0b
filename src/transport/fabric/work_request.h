/* A work request is one operation that a library has been given and has not finished. */
#pragma once

#include "transport/transport.h"

enum kn_frame_kind {
    /* These three are numbered. What follows the frame is a piece of a packet; a remote buffer that
     * holds a piece; or, for an RTS, a remote buffer that holds its whole message. */
    KN_FRAME_PIECE,
    KN_FRAME_ZCOPY,
    KN_FRAME_RGET,
    /* The number is how many zcopy chunks have been read in all. */
    KN_FRAME_FIN,
    KN_FRAME_CLOSE,
    /* See heartbeat.c. */
    KN_FRAME_PING,
    KN_FRAME_PONG,
    /* See address.c. The number is an endpoint's, and its worker's address follows. */
    KN_FRAME_ADDRESS_REQUEST,
    KN_FRAME_ADDRESS,
};

/* What each message through a library begins with. header.framing holds its number. */
struct kn_frame {
    struct kn_header header;
    /* Tells this job's frames from any others. */
    uint64_t job_tag;
    int32_t source;
    uint16_t kind, endpoint;
};

enum {
    /* The most that libfabric's rxm sends at once. */
    KN_FRAME_BYTES = 16 << 10,
    KN_PIECE_BYTES = KN_FRAME_BYTES - sizeof(struct kn_frame),
    KN_WORK_REQUESTS = 256,
    /* The most that is registered for one operation. */
    KN_ZCOPY_BYTES = 4 << 20,
};

struct kn_work_request {
    /* The library's own: libfabric's struct fi_context2. */
    void *scratch[8];
    struct kn_link queued;
    struct kn_fabric_worker *worker;
    /* NULL while it is idle. */
    struct kn_fabric_connection *conn;
    /* KN_FRAME_BYTES within the worker's buffers. */
    char *buffer;
    /* The driver's own, or NULL. */
    void *registration;
    /* How many calls of kn_work_request_complete() end it. Then on_complete(), if any, runs. */
    int completions_left;
    void (*on_complete)(struct kn_work_request *wr);
    /* For on_complete(). */
    void *owner, *destination;
    size_t bytes;
};

/* What became of an attempt to post one: it will complete; it may be tried again after a poll; or
 * its memory cannot be registered. */
enum kn_post_status { KN_POSTED, KN_NO_ROOM, KN_UNREGISTERED };

void kn_work_requests_create(struct kn_fabric_worker *worker);

/* NULL if there is no room, or the connection is not open yet. Answers to a peer are `urgent`, and
 * have a reserve: the other work requests may be waiting for that peer, and it for the answer. */
struct kn_work_request *kn_work_request_get(struct kn_fabric_connection *conn, bool urgent);
/* Must follow each attempt to post one, and returns `status`. If that failed, it takes it back. */
enum kn_post_status kn_work_request_posted(struct kn_fabric_connection *conn,
                                           struct kn_work_request *wr, enum kn_post_status status);

/* A driver calls one of these when its library has finished. After a failure, the connection fails
 * too and on_complete() does not run. */
void kn_work_request_complete(struct kn_work_request *wr);
void kn_work_request_fail(struct kn_work_request *wr, const char *problem);

/* Those of a failed connection will run no on_complete(), and no new ones are given. */
void kn_work_requests_disown(struct kn_fabric_connection *conn);
