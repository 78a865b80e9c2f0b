/* Packets through a fabric. A packet travels as numbered frames, since no library promises order:
 * copied pieces, or zcopy chunks of the sender's memory that the receiver reads. */
#pragma once

#include "transport/fabric/state.h"
#include "transport/failure.h"

/* A frame carries the low 32 bits of its number. Counts start just short of their wrap, so that
 * every job tests it. */
#define KN_FIRST_FRAME (UINT32_MAX - 20)
#define KN_FIRST_ZCOPY (UINT32_MAX - 2)

struct kn_fabric_connection {
    struct kn_fabric_state *state;
    const struct kn_driver *driver;
    int proc, work_requests;
    /* NULL while it only serves windows. */
    struct kn_peer *peer;
    /* The driver's own. */
    union {
        void *ep;
        uint64_t address;
    };
    /* When it was first needed, or 0. */
    int64_t connected_at;
    /* Of the peer's worker: allocated, from when it is known until the library has it. */
    void *remote_address;
    /* Until a work request has completed, the library may still be connecting. */
    bool is_connected, has_answered;

    /* Sending. `last_sent` is the last pending send of the backlog that is wholly posted. */
    uint64_t frames_sent;
    struct kn_pending_send *last_sent;
    uint32_t zcopies_finished;
    int zcopies_out;
    struct kn_list awaiting_fin;

    /* Receiving. Frames are held, in order, while one before them is missing or being read. */
    uint64_t frames_taken;
    struct kn_list held;
    struct kn_destination *destination;
    size_t arrived, length;
    uint32_t zcopies_read;
    enum { KN_ZCOPY_NONE, KN_ZCOPY_READING, KN_ZCOPY_READ } zcopy;
    char *staging;
    bool owes_fin, is_unfinished;

    /* The work requests of RTS that are unanswered; the remote buffers of those unmatched here. */
    struct kn_list rgets_sent, rgets_held;

    /* Each struct kn_remote that is open. */
    struct kn_list remotes;

    uint64_t pongs;
    bool sent_ping, got_ping, owes_pong;
    bool sent_close, got_close, got_address;

    /* Set once it has failed. It is abandoned once that is reported, if the job goes on. */
    char *failure;
    enum kn_failure_kind failure_kind;
    bool is_abandoned;
    struct kn_link known, silent, unfinished, among_failed;
};

/* connection.c */
struct kn_fabric_connection *kn_fabric_connection_to(struct kn_fabric_state *state, int proc);
void kn_fabric_connect(struct kn_peer *peer);
/* False while the peer's address is unknown; the endpoint is woken when it comes. */
bool kn_fabric_connection_open(struct kn_fabric_connection *conn);
void kn_fabric_connection_answered(struct kn_fabric_connection *conn);
void kn_fabric_warn_of_silence(struct kn_fabric_state *state, int64_t now);
/* The first takes the library's words, and any thread may call it. The second takes a whole text.
 */
KN_COLD void kn_fabric_connection_fail(struct kn_fabric_connection *conn, enum kn_failure_kind kind,
                                       const char *problem);
KN_COLD void kn_fabric_connection_give_up(struct kn_fabric_connection *conn,
                                          enum kn_failure_kind kind, const char *text);
/* Says whether there were any. */
bool kn_fabric_report_failures(struct kn_fabric_state *state);

/* address.c */
void kn_fabric_request_address(struct kn_fabric_connection *conn);
void kn_fabric_address_arrived(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                               const void *address, size_t bytes);
/* Fails the connections of other endpoints that wait for that process's address. */
void kn_fabric_addresses_fail(struct kn_fabric *fabric, int proc);
/* A request for an address comes to endpoint 0, which no thread may be polling. So while another
 * endpoint is in use, endpoint 0 holds work, and the progress thread looks after it. Each endpoint
 * calls this from its timers; it returns when it must next be called. */
int64_t kn_fabric_serve_addresses(struct kn_fabric_state *state, int64_t now);

/* close.c */
extern bool kn_fabrics_are_closing;
/* Closes all at once, since a peer that one waits for may be waiting on the other. */
void kn_fabrics_close(void);

/* send.c */
bool kn_fabric_try_send(struct kn_peer *peer, const struct kn_header *header,
                        const struct kn_data *data);
bool kn_fabric_push(struct kn_peer *peer, struct kn_pending_send *pending);
/* A work request with the frame in its buffer; NULL if there is no room. */
struct kn_work_request *kn_fabric_start_frame(struct kn_fabric_connection *conn,
                                              const struct kn_header *header,
                                              enum kn_frame_kind kind, uint32_t number);
/* A frame that takes no place in the order; false if there is no room. */
bool kn_fabric_send_control(struct kn_fabric_connection *conn, enum kn_frame_kind kind,
                            uint32_t number, struct kn_data payload);
void kn_fabric_fin_arrived(struct kn_fabric_connection *conn, uint32_t count);
void kn_fabric_drop_unsent(struct kn_fabric_connection *conn);

/* receive.c. A driver calls this with each frame and what follows it, which for a zcopy chunk is a
 * struct kn_remote_buffer. Neither need be aligned or outlast the call. False if the frame is
 * dropped. */
bool kn_fabric_arrived(struct kn_fabric_worker *worker, const void *frame, const void *rest,
                       size_t bytes);
/* Goes on with the unfinished connections, and says whether anything happened. */
bool kn_fabric_resume(struct kn_fabric_state *state);
void kn_fabric_drop_unreceived(struct kn_fabric_connection *conn);

/* heartbeat.c */
void kn_fabric_heartbeat_start(struct kn_peer *peer, int64_t seconds, const char *suspicion);
void kn_fabric_heartbeats_run(struct kn_fabric_state *state, int64_t now);

/* rget.c */
extern const struct kn_rget kn_fabric_rget;
void kn_rget_arrived(struct kn_fabric_connection *conn, const struct kn_header *header,
                     const struct kn_remote_buffer *source);
/* Ends those of messages that were never received. */
void kn_rgets_drop(struct kn_fabric_connection *conn);

/* Up to here, two copies cost less than registering the memory at both ends. */
enum { KN_FABRIC_EAGER_LIMIT = 64 << 10 };
