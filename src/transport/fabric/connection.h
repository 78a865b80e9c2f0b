/* Packets through a fabric. A packet travels as numbered frames, since no library promises order:
 * copied pieces, or zcopy chunks of the sender's memory that the receiver reads. */
#pragma once

#include "transport/fabric/fabric.h"
#include "transport/failure.h"

struct kn_fabric_connection {
    struct kn_fabric *fabric;
    int proc, work_requests;
    /* NULL while it only serves windows. */
    struct kn_peer *peer;
    /* The driver's own. */
    union {
        void *ep;
        uint64_t address;
    };
    /* Until something has completed or arrived, the library may still be connecting. */
    bool is_connected, has_answered;
    int64_t connected_at;

    /* Sending. `last_sent` is the last pending send of the backlog that has wholly taken off. */
    uint64_t frames_sent;
    uint32_t zcopies_finished;
    struct kn_pending_send *last_sent;
    int zcopies_out;
    struct kn_list awaiting_fin;

    /* Receiving. Frames are held, in order, while one before them is missing or being read. */
    uint64_t frames_taken;
    uint32_t zcopies_read;
    struct kn_list held;
    struct kn_destination *destination;
    size_t arrived, length;
    enum { KN_ZCOPY_NONE, KN_ZCOPY_READING, KN_ZCOPY_READ } zcopy;
    char *staging;
    bool owes_fin, is_unfinished;

    /* Flights whose offers are unanswered; and remote buffers whose offers are unmatched. */
    struct kn_list rgets_sent, rgets_held;

    uint64_t pongs;
    bool sent_ping, got_ping, owes_pong;
    bool sent_close, got_close;
    struct kn_link known, silent, unfinished;
};

extern bool kn_fabrics_are_closing;

/* connection.c */
struct kn_fabric_connection *kn_fabric_connection_to(struct kn_fabric *fabric, int proc);
void kn_fabric_connection_open(struct kn_fabric_connection *conn);
void kn_fabric_connection_answered(struct kn_fabric_connection *conn);
KN_COLD void kn_fabric_connection_fail(struct kn_fabric_connection *conn, enum kn_failure_kind kind,
                                       const char *problem);
/* Gives the work request back unless it is taken. */
enum kn_post_status kn_work_request_posted(struct kn_work_request *wr, enum kn_post_status status);
/* What every frame of this job carries, once there is a connection. */
uint64_t kn_fabric_job_tag(void);

/* A driver's poll() ends with this, which gets and returns whether anything happened. */
bool kn_fabric_finish_poll(bool happened);
/* Its prepare_sleep() shortens the time-out with this. */
void kn_fabric_limit_sleep(const struct kn_fabric *fabric, bool has_descriptor, int64_t *timeout);

void kn_fabric_connect(struct kn_peer *peer);
bool kn_fabrics_are_flushed(struct kn_endpoint *endpoint);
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
/* A frame that is not numbered; false if there is no room. */
bool kn_fabric_send_control(struct kn_fabric_connection *conn, enum kn_frame_kind kind,
                            uint32_t number);
void kn_fabric_fin_arrived(struct kn_fabric_connection *conn, uint32_t count);

/* receive.c. A driver calls this with each frame and what follows it, which for a zcopy chunk is a
 * struct kn_remote_buffer. Neither need be aligned or outlast the call. False if the frame is
 * dropped. */
bool kn_fabric_arrived(struct kn_fabric *fabric, const void *frame, const void *rest, size_t bytes);
/* Links with frames that can now be taken, or answers to give. */
extern struct kn_list kn_fabric_unfinished;
bool kn_fabric_resume(void);

/* heartbeat.c */
void kn_fabric_heartbeat_start(struct kn_peer *peer, int64_t seconds, const char *suspicion);
void kn_fabric_heartbeats_run(int64_t now);

/* pledge.c */
extern const struct kn_rget kn_fabric_rget;
extern int kn_rgets_out;
void kn_rget_arrived(struct kn_fabric_connection *conn, const struct kn_header *header,
                     const struct kn_remote_buffer *source);
/* Ends those of messages that were never received. */
void kn_rgets_drop(struct kn_fabric_connection *conn);

/* Up to here, two copies cost less than registering the memory at both ends. */
enum { KN_FABRIC_EAGER_LIMIT = 64 << 10 };
