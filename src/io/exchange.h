/* What the aggregator and the requester of one two-phase access have in common. */
#pragma once

#include "io/data_sieving.h"
#include "io/file.h"
#include "io/job.h"

/* What a rank accesses: `bytes` in `runs` runs, from `first` to before `end` in the file. */
struct kn_access_summary {
    uint64_t first, end, bytes, runs;
};

struct kn_two_phase {
    struct kn_file *file;
    /* This rank's own access. */
    struct kn_io *io;
    /* NULL unless the call blocks. */
    struct kn_io_caller *caller;
    /* By rank. */
    struct kn_access_summary *summaries;
    size_t chunk_bytes;
    int aggregators;
    /* A rank may be a requester, an aggregator, or both. */
    int unfinished_roles;
    void (*roles_done)(struct kn_two_phase *two_phase);
    /* The error code of the first message that failed, as those with a failed rank do. */
    int error;
};

int kn_aggregator_rank(const struct kn_two_phase *two_phase, int aggregator);

/* Whether the rank's access spans any of the aggregator's chunks. */
bool kn_two_phase_may_exchange(const struct kn_two_phase *two_phase, int rank, int aggregator);

/* Sends or receives a message of the exchange, and has `then` called when it is over. */
void kn_two_phase_post(const struct kn_two_phase *two_phase, bool sending, int rank,
                       enum kn_file_tag tag, struct kn_data data,
                       void (*then)(struct kn_request *, void *), void *argument);

/* Keeps the error of a request that is over, and says whether it has one. */
bool kn_two_phase_note(struct kn_two_phase *two_phase, const struct kn_request *request);

void kn_two_phase_role_done(struct kn_two_phase *two_phase);
