/* Packets through a fabric. A packet travels in pieces, as numbered frames, since no library
 * promises order. */
#pragma once

#include "transport/fabric/state.h"
#include "transport/failure.h"

/* A frame carries the low 32 bits of its number. Counts start just short of their wrap, so that
 * every job tests it. */
#define KN_FIRST_FRAME (UINT32_MAX - 20)

struct kn_fabric_connection {
    struct kn_fabric_state *state;
    const struct kn_driver *driver;
    /* NULL until its path is proved, and while it only serves windows. */
    struct kn_peer *peer;
    /* The driver's own. */
    void *ep;
    uint64_t address;
    /* The second is how many rails a read may take; the driver raises it. */
    int proc, rails;
    /* What its frames carry. */
    uint64_t job_tag;
    int32_t own_number;
    uint16_t endpoint;
    /* Until a work request has completed, the library may still be connecting. */
    bool is_connected, has_answered;
    /* The driver may set this as it connects. Only injected hellos are then sent, and it does not
     * count as connected, until one has crossed in each direction. */
    bool is_held_back;
    /* See kn_fabric_connection_for_proof(). */
    bool is_for_proof;

    /* Sending. `last_sent` is the last pending send of the backlog that has been begun. */
    uint64_t frames_sent;
    int work_requests;
    unsigned piece_bytes, inject_bytes, injected_bytes;
    struct kn_pending_send *last_sent;
    /* See begin_in_place(). */
    struct kn_work_request *source;
    bool has_posted_last;
    /* As a rule the fabric's; the driver may take it back as it connects. */
    bool sends_in_place;

    /* Once it is abandoned, nothing more is sent or taken. See failure.c. */
    bool is_failure_due, is_abandoned;
    /* Receiving. Frames are held, in order, while one before them is missing. */
    bool is_unfinished;
    uint64_t frames_taken;
    struct kn_list held;
    struct kn_destination *destination;
    size_t arrived, length;

    /* See rget.c. By token: the work requests of RTS that are unanswered; the remote buffers of
     * those that are unmatched here, and of those that wait for their release. */
    struct kn_map rgets_sent, rgets_held, rgets_refused;
    struct kn_list reads;
    int rgets_out, refusals_owed;

    /* Each struct kn_remote that is open, and how many of their operations are unfinished. */
    struct kn_list remotes;
    size_t remote_operations;

    /* When it was first needed, or 0. */
    int64_t connected_at;
    /* Of the peer's worker: allocated, from when it is known until the library has it. */
    void *remote_address;

    uint64_t pongs;
    bool sent_ping, got_ping, owes_pong;
    bool got_address;
    /* See greeting.c. */
    bool owes_hello, sent_hello, has_heard, is_proved;
    /* See close.c. A process of another job that has closed `has_left`. */
    bool sent_close, got_close, owes_close_seen, got_close_seen, has_left;
    uint32_t last_frame;

    /* Set once it has failed. */
    enum kn_failure_kind failure_kind;
    char *failure;
    /* Whether a work request has failed, or it was given up before any had completed. */
    bool may_be_unconnected;
    /* See failure.c. */
    bool is_severed, is_released;
    int64_t severed_at;
    struct kn_link known, silent, unfinished, among_failed;
};

/* connection.c */
struct kn_fabric_connection *kn_fabric_connection_to(struct kn_fabric_state *state, int proc);
/* A new one to the state's own worker, which takes every rail at once, and which nothing else
 * finds. */
struct kn_fabric_connection *kn_fabric_connection_for_proof(struct kn_fabric_state *state);
void kn_fabric_connect(struct kn_peer *peer);
/* False while the peer's address is unknown or it is held back; the endpoint is woken after that.
 */
bool kn_fabric_connection_open(struct kn_fabric_connection *conn);
void kn_fabric_connection_answered(struct kn_fabric_connection *conn);
void kn_fabric_warn_of_silence(struct kn_fabric_state *state, int64_t now);

/* failure.c. These three are as in struct kn_candidate and struct kn_transport. */
void kn_fabric_lose(struct kn_peer *peer, const struct kn_failure *failure);
void kn_fabric_fence(const struct kn_transport *transport, int proc, const char *text);
void kn_fabric_fail(struct kn_peer *peer, const char *text);
/* The first takes the library's words, and any thread may call it. The second takes a whole text.
 */
KN_COLD void kn_fabric_connection_fail(struct kn_fabric_connection *conn, enum kn_failure_kind kind,
                                       const char *problem);
KN_COLD void kn_fabric_connection_give_up(struct kn_fabric_connection *conn,
                                          enum kn_failure_kind kind, const char *text);
/* Nothing more is sent or taken, and nothing touches the pending sends and destinations. */
void kn_fabric_connection_abandon(struct kn_fabric_connection *conn);
/* For one that has failed. A poll reports it, where no operation on the connection is half done. */
void kn_fabric_report_later(struct kn_fabric_connection *conn);
/* Says whether there were any. */
bool kn_fabric_report_failures(struct kn_fabric_state *state);
/* For an error of the library that names no peer. It ends the job, unless a process that has been
 * declared failed explains it, now or soon. The timers call the second. */
KN_COLD void kn_fabric_note_loss(struct kn_fabric *fabric, const char *problem);
void kn_fabric_check_loss(struct kn_fabric_state *state, int64_t now);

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

/* greeting.c */
extern const struct kn_greeter kn_fabric_greeter;
void kn_fabric_hello_arrived(struct kn_fabric_connection *conn, bool was_heard);
/* False if it is to be tried again. */
bool kn_fabric_send_hello(struct kn_fabric_connection *conn);
/* For a frame that is sent only over a path that has been proved. Gives the connection its peer. */
void kn_fabric_note_proof(struct kn_fabric_connection *conn);

/* close.c */
extern bool kn_fabrics_are_closing;
/* False if it is to be tried again. */
bool kn_fabric_answer_close(struct kn_fabric_connection *conn);
/* Closes all at once, since a peer that one waits for may be waiting on the other. */
void kn_fabrics_close(void);

/* send.c */
bool kn_fabric_try_send(struct kn_peer *peer, const struct kn_header *header,
                        const struct kn_data *data);
bool kn_fabric_push(struct kn_peer *peer, struct kn_pending_send *pending);
void kn_fabric_write_frame(struct kn_work_request *wr, const struct kn_header *header,
                           enum kn_frame_kind kind, uint32_t number);
/* The next frame in the order, with that much of the data; false if there is no room. */
bool kn_fabric_send_frame(struct kn_fabric_connection *conn, const struct kn_header *header,
                          enum kn_frame_kind kind, const struct kn_data *data, size_t bytes);
/* These two send a frame that takes no place in the order; false if there is no room. */
bool kn_fabric_send_control(struct kn_fabric_connection *conn, enum kn_frame_kind kind,
                            uint32_t number, struct kn_data payload);
bool kn_fabric_inject_control(struct kn_fabric_connection *conn, enum kn_frame_kind kind,
                              uint32_t number);
void kn_fabric_drop_unsent(struct kn_fabric_connection *conn);

/* receive.c. A driver calls this with each frame and what follows it, which for an RTS is a
 * struct kn_remote_buffer. Neither need be aligned or outlast the call. False if the frame is
 * dropped. */
bool kn_fabric_arrived(struct kn_fabric_worker *worker, const void *frame, const void *rest,
                       size_t bytes);
void kn_fabric_resume_later(struct kn_fabric_connection *conn);
/* Goes on with the unfinished connections, and says whether anything happened. */
bool kn_fabric_resume(struct kn_fabric_state *state);
void kn_fabric_drop_unreceived(struct kn_fabric_connection *conn);

/* heartbeat.c */
void kn_fabric_heartbeat_start(struct kn_peer *peer, int64_t seconds, const char *suspicion);
void kn_fabric_heartbeats_run(struct kn_fabric_state *state, int64_t now);

/* rget.c */
/* The second is for a driver that answers_rts. */
extern const struct kn_rget kn_fabric_rget, kn_fabric_answering_rget;
/* KN_UNREGISTERED if the RTS is to go as an ordinary packet. */
enum kn_post_status kn_rget_send_rts(struct kn_fabric_connection *conn,
                                     const struct kn_header *header, const struct kn_data *data);
void kn_rget_arrived(struct kn_fabric_connection *conn, const struct kn_header *header,
                     const void *source, size_t bytes);
void kn_rget_release(struct kn_fabric_connection *conn, uint32_t token);
/* False if it is to be tried again. */
bool kn_rgets_resume(struct kn_fabric_connection *conn);
/* Ends those of messages that were never received. */
void kn_rgets_drop(struct kn_fabric_connection *conn);

/* Up to here, the receiver's copy costs less than the round trips of a rendezvous. */
enum { KN_FABRIC_EAGER_LIMIT = 64 << 10 };
