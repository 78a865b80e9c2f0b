/* A recorded collective: a list of steps that runs in the background, and completes a request.
 *
 * A schedule goes on whenever the messages that it waits for are done, or its task finds that its
 * call on a segment can resume. Any thread that polls may do that, the progress thread too, except
 * that a user's operation runs only on an application's thread. */
#pragma once

#include "coll/scratch.h"
#include "op/op.h"
#include "p2p/p2p.h"

/* What a resumable algorithm returns, in place of an error class, when it must wait. */
enum { KN_AGAIN = -1 };

/* A call of a shared-memory algorithm: see shm/resumable.h. */
struct kn_segment_call {
    void (*start)(const void *args, void *state);
    int (*advance)(const void *args, void *state);
    const void *args;
    void *state;
    /* Whether it is made even after a `recording_error`, as it touches none of the user's data. */
    bool is_unconditional;
};

enum kn_step_kind {
    KN_STEP_SEND,
    KN_STEP_RECEIVE,
    KN_STEP_WAIT,
    KN_STEP_COPY,
    KN_STEP_COMBINE,
    KN_STEP_SEGMENT_CALL,
    KN_STEP_FUNCTION,
};

struct kn_step {
    enum kn_step_kind kind;
    /* Set while the step's message is under way. */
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
        struct kn_segment_call segment_call;
        struct {
            void (*run)(void *argument);
            void *argument;
        } function;
    };
};

/* What an executor records. A zeroed one is empty. */
struct kn_steps {
    struct kn_step *list;
    size_t count, capacity;
    /* How many of them are calls on a segment. */
    unsigned segment_calls;
    /* The memory that they use. */
    struct kn_scratch *scratch;
};

/* Retains a message's comm base, and the datatypes and operation of a message, copy or combination.
 */
void kn_steps_add(struct kn_steps *steps, struct kn_step step);
void kn_steps_free(struct kn_steps *steps);

struct kn_schedule {
    /* The owner sets these, before the schedule starts. */
    struct kn_steps steps;
    /* Its owner is the communicator. */
    struct kn_request *request;
    /* Needed only if the steps make calls on a segment. */
    struct kn_call_sequence *sequence;
    /* The call's number in its sequence's communicator, for the labels on the segment. */
    unsigned number;
    /* If the steps could not all be recorded: why. The schedule then only skips its calls on the
     * segment, so that later ones stay in step with the other members'. */
    int recording_error;
    /* With `reduces`, the floating-point modes of the thread that started the collective. */
    bool reduces;
    uint32_t float_modes;

    size_t next;
    /* The messages under way, and one more unless the schedule waits for those. So only one thread
     * runs the steps, even while that gives up the lock. */
    size_t unfinished;
    unsigned segment_calls_made;
    enum {
        KN_SCHEDULE_RUNNABLE,
        /* An earlier schedule has yet to finish its calls on the segment. */
        KN_SCHEDULE_WAITS_FOR_TURN,
        /* The current step's call on the segment has begun, and waits for another member. */
        KN_SCHEDULE_WAITS_FOR_MEMBER,
        /* The current step is a user's operation, which the progress thread may not run. */
        KN_SCHEDULE_WAITS_FOR_APPLICATION,
    } phase;
    int error;
    /* See kn_coll_await_cause(). */
    int64_t cause_deadline;
    /* See executor.h. */
    bool lacks_data;
    /* In the sequence's queues, while it has calls to make on their segments. */
    struct kn_turn {
        struct kn_link link;
        struct kn_schedule *schedule;
    } turns[2];
    struct kn_task task;
};

/* Schedules take their turns on a segment in the order in which they start. The first of these runs
 * what steps it can at once. The second leaves them to a task, so it never gives up the lock. */
void kn_schedule_start(struct kn_schedule *schedule);
void kn_schedule_start_later(struct kn_schedule *schedule);

/* The error of ranks that disagree on the amount of data; `rank` gave `given` bytes. */
KN_COLD int kn_coll_mismatch(int rank, size_t given, size_t expected);

/* The error of a rank that was to get data from one that lacks it. See executor.h. */
KN_COLD int kn_coll_missing_data(void);

KN_COLD int kn_coll_failed_arrival(int error, const struct kn_status *status, size_t expected,
                                   bool *lacks_data);

/* The outcome of a receive that ended with `error` and `status`, or with an `expected` of 0 that of
 * a send. It sets `lacks_data` if a failed process or GPU is the cause of a receive's error. */
KN_INLINE int kn_coll_check_arrival(int error, const struct kn_status *status, size_t expected,
                                    bool *lacks_data)
{
    if (kn_likely(error == MPI_SUCCESS && (size_t)status->bytes >= expected))
        return MPI_SUCCESS;
    return kn_coll_failed_arrival(error, status, expected, lacks_data);
}
