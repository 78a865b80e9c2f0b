/* A recorded collective, which runs in the background as a request. */
#pragma once

#include "coll/scratch.h"
#include "op/op.h"
#include "p2p/p2p.h"

enum kn_step_kind { KN_STEP_SEND, KN_STEP_RECEIVE, KN_STEP_WAIT, KN_STEP_COPY, KN_STEP_COMBINE };

struct kn_step {
    enum kn_step_kind kind;
    struct kn_schedule *schedule;
    union {
        struct {
            struct kn_envelope envelope;
            struct kn_data data;
            /* The least that a receive may get. */
            size_t expected;
        } message;
        struct {
            struct kn_data to, from;
        } copy;
        struct {
            struct kn_op *op;
            struct kn_type *type;
            MPI_Count count;
            const void *left, *right;
            void *out;
        } combine;
    };
};

struct kn_schedule *kn_schedule_create(void);
/* Retains the step's comm base, datatypes and operation. */
void kn_schedule_add(struct kn_schedule *schedule, struct kn_step step);
void kn_schedule_destroy(struct kn_schedule *schedule);

/* The request takes over the schedule and its scratch memory. Unless persistent, it has started. */
struct kn_request *kn_schedule_submit(struct kn_schedule *schedule, struct kn_scratch *scratch,
                                      struct kn_comm_base *owner, bool persistent);

/* The error of ranks that disagree on the amount of data; `rank` gave `given` bytes. */
KN_COLD int kn_coll_mismatch(int rank, size_t given, size_t expected);

/* The outcome of a receive that ended with `error` and `status`. */
KN_INLINE int kn_coll_check_arrival(int error, const struct kn_status *status, size_t expected)
{
    if (kn_likely(error != MPI_SUCCESS || (size_t)status->bytes >= expected))
        return error;
    return kn_coll_mismatch(status->source, (size_t)status->bytes, expected);
}
