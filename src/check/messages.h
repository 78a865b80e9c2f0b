/* Pairing sends with receives. A sender announces each message in a packet just before it. Those of
 * one communicator, source and tag make a channel, and match receives in order. So the receiver can
 * tell which announcement is a receive's, with no help from the matching engine.
 *
 * It also acknowledges an announcement once a receive is posted that could take the message. With
 * wildcards that errs towards too soon, which accuses nobody.
 *
 * All functions need the communicator's lock, and do nothing for MPI_PROC_NULL or another job. */
#pragma once

#include "check/check.h"
#include "check/signature.h"

enum kn_outgoing_mode { KN_OUTGOING_STANDARD, KN_OUTGOING_READY, KN_OUTGOING_OTHER };

/* The caller sets the first four members. */
struct kn_outgoing {
    struct kn_side side;
    struct kn_envelope to;
    enum kn_outgoing_mode mode;
    struct kn_signature signature;
    /* 0 unless it awaits an acknowledgement. */
    uint64_t token;
    struct kn_peer *peer;
    bool is_over;
};

void kn_outgoing_announce(struct kn_outgoing *outgoing);
/* The message may never come. Its channel is not checked from then on. */
void kn_outgoing_retract(struct kn_outgoing *outgoing);
void kn_outgoing_end(struct kn_outgoing *outgoing, bool may_hold);

/* The caller sets the first five members. */
struct kn_incoming {
    struct kn_side side;
    struct kn_envelope from;
    struct kn_type *type;
    MPI_Count count;
    /* The plain receive, once there is one: it tells what has matched. */
    const struct kn_request *request;

    /* 0 unless it is posted and not yet paired. */
    uint64_t number;
    struct kn_link link;
    struct kn_announcement *announcement;
};

void kn_incoming_post(struct kn_incoming *incoming);
/* Finds the announcement of the message in that status, if any has matched. */
void kn_incoming_pair(struct kn_incoming *incoming, const struct kn_status *status);
/* The same, and compares the two. */
void kn_incoming_end(struct kn_incoming *incoming, const struct kn_status *status);

/* Of the held endpoint, once no more can come. */
void kn_check_unreceived_messages(void);
