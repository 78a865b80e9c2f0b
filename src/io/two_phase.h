/* Two-phase I/O, or collective buffering. The file is cut into chunks of the collective buffer's
 * size, which are assigned round-robin to a few ranks, the aggregators. Every rank is a requester:
 * it tells each aggregator where its bytes lie in that one's chunks, and then sends or receives
 * them a chunk at a time. There are no rounds; since all go through the chunks in ascending order,
 * the lowest that is unfinished can always go on. */
#pragma once

#include "io/access.h"

/* What a rank accesses: `bytes` in `runs` runs, from `first` to before `end` in the file. */
struct kn_access_summary {
    uint64_t first, end, bytes, runs;
};

struct kn_two_phase {
    struct kn_link link;
    struct kn_file_access *access;
    struct kn_file *file;
    enum { KN_GATHERING_SUMMARIES, KN_AWAITING_TURN, KN_EXCHANGING } phase;
    size_t chunk_bytes;
    int aggregators;
    /* The requester, the aggregator, or both. */
    int unfinished_roles;
    struct kn_access_summary summaries[];
};

/* Ends with kn_access_run_independently() or kn_access_complete(). */
void kn_two_phase_start(struct kn_file_access *access);

int kn_aggregator_rank(const struct kn_two_phase *two_phase, int aggregator);

/* Whether the two must talk: whether the rank's access spans any of the aggregator's chunks. */
bool kn_two_phase_may_exchange(const struct kn_two_phase *two_phase, int rank, int aggregator);

/* Sends or receives a message of the exchange, and has `then` called when it is over. */
void kn_two_phase_post(const struct kn_two_phase *two_phase, bool sending, int rank,
                       enum kn_file_tag tag, struct kn_data data,
                       void (*then)(struct kn_request *, void *), void *argument);

/* Each ends with kn_two_phase_role_done(). */
void kn_requester_start(struct kn_two_phase *two_phase);
void kn_aggregator_start(struct kn_two_phase *two_phase, int number);
void kn_two_phase_role_done(struct kn_two_phase *two_phase);
