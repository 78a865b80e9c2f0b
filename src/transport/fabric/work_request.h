/* A work request is one operation that a library has been given and has not finished. */
#pragma once

#include "transport/transport.h"

enum kn_frame_kind {
    /* A piece of a packet follows; or a remote buffer for one; or, after an offer's header, a
     * remote buffer for its message. These three are numbered. */
    KN_FRAME_PIECE,
    KN_FRAME_ZCOPY,
    KN_FRAME_RGET,
    /* The number is how many zcopy chunks have been read in all. */
    KN_FRAME_FIN,
    KN_FRAME_CLOSE,
    /* See watch.h. */
    KN_FRAME_PING,
    KN_FRAME_PONG,
};

/* What each message through a library begins with. header.framing holds its number. */
struct kn_frame {
    struct kn_header header;
    /* Tells this job's frames from strays. */
    uint64_t job_tag;
    int32_t source;
    uint32_t kind;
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
    struct kn_fabric_connection *conn;
    /* KN_FRAME_BYTES within kn_work_request_buffers(). */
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

/* How many are in the air. */
extern int kn_work_requests_out;

/* One block with all the buffers, which a driver may register. */
char *kn_work_request_buffers(void);

/* NULL if there is no room. Answers to a peer are `urgent`, and have a reserve: the other work
 * requests may be waiting for that peer, and it for the answer. */
struct kn_work_request *kn_work_request_get(struct kn_fabric_connection *conn, bool urgent);
/* For one that did not take off. */
void kn_work_request_put(struct kn_work_request *wr);

void kn_work_request_complete(struct kn_work_request *wr);
/* Ends the job soon, unless it is closing anyway. */
void kn_work_request_fail(struct kn_work_request *wr, const char *problem);
