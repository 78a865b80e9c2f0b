/* A flight is one operation that a library has been given and has not finished. */
#pragma once

#include "transport/transport.h"

enum kn_frame_kind {
    /* A piece of a packet follows; or a ticket for one; or, after an offer's header, a ticket for
     * its message. These three are numbered. */
    KN_FRAME_PIECE,
    KN_FRAME_LOAN,
    KN_FRAME_PLEDGE,
    /* The number is how many loans have been read in all. */
    KN_FRAME_RETURN,
    KN_FRAME_GOODBYE,
    /* See watch.h. */
    KN_FRAME_PING,
    KN_FRAME_PONG,
};

/* What each message through a library begins with. header.framing holds its number. */
struct kn_frame {
    struct kn_header header;
    /* Tells this job's frames from strays. */
    uint64_t stamp;
    int32_t source;
    uint32_t kind;
};

enum {
    /* The most that libfabric's rxm sends at once. */
    KN_FLIGHT_BYTES = 16 << 10,
    KN_PIECE_BYTES = KN_FLIGHT_BYTES - sizeof(struct kn_frame),
    KN_FLIGHTS = 256,
    /* The most that is registered for one operation. */
    KN_LOAN_BYTES = 4 << 20,
};

struct kn_flight {
    /* The library's own: libfabric's struct fi_context2. */
    void *scratch[8];
    struct kn_link queued;
    struct kn_fabric_link *link;
    /* KN_FLIGHT_BYTES within kn_flight_buffers(). */
    char *buffer;
    /* The driver's own, or NULL. */
    void *registration;
    /* How many calls of kn_flight_land() end it. Then landed(), if any, runs. */
    int legs;
    void (*landed)(struct kn_flight *flight);
    /* For landed(). */
    void *owner, *destination;
    size_t bytes;
};

/* How many are in the air. */
extern int kn_flights_out;

/* One block with all the buffers, which a driver may register. */
char *kn_flight_buffers(void);

/* NULL if there is no room. Answers to a peer are `urgent`, and have a reserve: the other flights
 * may be waiting for that peer, and it for the answer. */
struct kn_flight *kn_flight_take(struct kn_fabric_link *link, bool urgent);
/* For one that did not take off. */
void kn_flight_give_back(struct kn_flight *flight);

void kn_flight_land(struct kn_flight *flight);
/* Ends the job soon, unless it is closing anyway. */
void kn_flight_crash(struct kn_flight *flight, const char *problem);
