/* Packets through a fabric. A packet travels as numbered frames, since no library promises order:
 * copied pieces, or loans of the sender's memory that the receiver reads. */
#pragma once

#include "transport/fabric/fabric.h"

struct kn_fabric_link {
    struct kn_fabric *fabric;
    int proc, flights;
    /* NULL while it only serves windows. */
    struct kn_peer *peer;
    /* The driver's own. */
    union {
        void *endpoint;
        uint64_t address;
    };
    /* Until something has landed or arrived, the library may still be connecting. */
    bool is_connected, has_answered;
    int64_t connected_at;

    /* Sending. `last_sent` is the last pending send of the backlog that has wholly taken off. */
    uint64_t frames_sent;
    uint32_t loans_returned;
    struct kn_pending_send *last_sent;
    int loans_out;
    struct kn_list unreturned;

    /* Receiving. Frames are held, in order, while one before them is missing or being read. */
    uint64_t frames_taken;
    uint32_t loans_read;
    struct kn_list held;
    struct kn_destination *destination;
    size_t arrived, length;
    enum { KN_LOAN_NONE, KN_LOAN_READING, KN_LOAN_READ } loan;
    char *staging;
    bool owes_return, wants_attention;

    /* Flights whose offers are unanswered; and tickets whose offers are unmatched. */
    struct kn_list pledges_given, pledges_held;

    uint64_t pongs;
    bool said_ping, heard_ping, owes_pong;
    bool said_goodbye, heard_goodbye;
    struct kn_link known, silent, attention;
};

extern bool kn_fabrics_are_closing;

/* link.c */
struct kn_fabric_link *kn_fabric_link_to(struct kn_fabric *fabric, int proc);
void kn_fabric_link_connect(struct kn_fabric_link *link);
void kn_fabric_link_answered(struct kn_fabric_link *link);
/* Both end the job soon, unless it is closing anyway. */
KN_COLD KN_PRINTF(1) void kn_fabric_fail(const char *format, ...);
void kn_fabric_link_fail(struct kn_fabric_link *link, const char *problem);
/* Gives the flight back unless it is taken. */
enum kn_takeoff kn_flight_settle(struct kn_flight *flight, enum kn_takeoff takeoff);
/* What every frame of this job carries, once there is a link. */
uint64_t kn_fabric_stamp(void);

/* A driver's poll() ends with this, which gets and returns whether anything happened. */
bool kn_fabric_finish_poll(bool happened);
/* Its prepare_sleep() shortens the time-out with this. */
void kn_fabric_limit_sleep(const struct kn_fabric *fabric, bool has_descriptor, int64_t *timeout);

void kn_fabric_connect(struct kn_peer *peer);
bool kn_fabrics_are_flushed(void);
/* Closes all at once, since a peer that one waits for may be waiting on the other. */
void kn_fabrics_close(void);

/* send.c */
bool kn_fabric_try_send(struct kn_peer *peer, const struct kn_header *header,
                        const struct kn_data *data);
bool kn_fabric_push(struct kn_peer *peer, struct kn_pending_send *pending);
/* A flight with the frame in its buffer; NULL if there is no room. */
struct kn_flight *kn_fabric_board(struct kn_fabric_link *link, const struct kn_header *header,
                                  enum kn_frame_kind kind, uint32_t number);
/* A frame that is not numbered; false if there is no room. */
bool kn_fabric_signal(struct kn_fabric_link *link, enum kn_frame_kind kind, uint32_t number);
void kn_fabric_loans_returned(struct kn_fabric_link *link, uint32_t count);

/* receive.c. A driver calls this with each frame and what follows it, which for a loan is a struct
 * kn_ticket. Neither need be aligned or outlast the call. False if the frame is dropped. */
bool kn_fabric_arrived(struct kn_fabric *fabric, const void *frame, const void *rest, size_t bytes);
/* Links with frames that can now be taken, or answers to give. */
extern struct kn_list kn_fabric_attention;
bool kn_fabric_attend(void);

/* watch.c */
void kn_fabric_watches_tend(int64_t now);

/* pledge.c */
extern const struct kn_rget kn_fabric_rget;
extern int kn_pledges_out;
void kn_pledge_arrived(struct kn_fabric_link *link, const struct kn_header *header,
                       const struct kn_ticket *ticket);
/* Ends those of messages that were never received. */
void kn_pledges_drop(struct kn_fabric_link *link);

/* Up to here, two copies cost less than registering the memory at both ends. */
enum { KN_FABRIC_EAGER_LIMIT = 64 << 10 };
