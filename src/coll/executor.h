/* Every algorithm is written once, against an executor. For a blocking call that runs each step at
 * once; for the other forms it records the steps of a schedule. So an algorithm may not look at the
 * data.
 *
 * Sends and receives only begin, and are over after the next kn_exec_wait(). Empty ones are left
 * out. The first failure is kept for kn_exec_end() and the algorithm goes on, so that no rank is
 * left waiting.
 *
 * A rank that lacks data because a process or a GPU has failed must not pass on what is in its
 * buffers, or combine it. It sends empty messages in their place, and marks the segment. The ranks
 * that see either then lack data too. fault.h says how such a call ends. */
#pragma once

#include <stdalign.h>

#include "base/error.h"
#include "coll/algorithm_names.h"
#include "coll/blocks.h"
#include "coll/bulk.h"
#include "coll/choice.h"
#include "coll/label.h"
#include "coll/schedule.h"
#include "coll/state.h"
#include "object/front_end.h"

struct kn_executor {
    struct kn_comm *comm;
    int tag, error;
    /* Set when memory ran out; no step runs after that. */
    bool halted;
    /* See above. A schedule has its own. */
    bool lacks_data;
    /* Whether a message may be shorter than its buffer. Not for an algorithm that packs blocks. */
    bool takes_short;
    /* A bit for each algorithm that was chosen. */
    unsigned algorithms;
    struct kn_scratch *scratch;
    /* What is left of the block from which small requests for scratch memory are served. */
    char *arena;
    size_t arena_bytes;

    /* Where the steps are recorded, or NULL for a blocking call. The next three go with it. */
    struct kn_steps *recording;
    /* The call's number: see kn_comm_base_extend(). */
    uint64_t serial;
    /* Whose segment the call may use, or NULL; and whether an algorithm has asked for that. */
    struct kn_call_sequence *sequence;
    bool wants_segment;

    /* The rest serves blocking calls. The latest receive is held back, to need no request. */
    bool holding;
    struct kn_envelope held_from;
    struct kn_data held_data;
    struct kn_exec_request {
        struct kn_request *request;
        /* The least that may arrive; 0 for a send. */
        size_t expected;
    } * pending, first_pending[2 * KN_PEERS_AT_ONCE];
    size_t pending_count, pending_capacity;
    alignas(KN_CACHE_LINE) char first_arena[4096];
};

/* For a blocking call. `root` is 0 for a kind that has none. */
void kn_exec_begin(struct kn_executor *exec, struct kn_comm *comm, enum kn_collective kind,
                   int root);
/* For the other forms. `steps` is empty. */
void kn_exec_begin_recording(struct kn_executor *exec, struct kn_comm *comm,
                             enum kn_collective kind, uint64_t serial, struct kn_steps *steps);
/* Waits for a blocking call's messages. Returns the first error. */
int kn_exec_end(struct kn_executor *exec);

/* Notes for the profile that the call uses this algorithm, and returns it. */
KN_INLINE enum kn_algorithm kn_exec_use(struct kn_executor *exec, enum kn_algorithm algorithm)
{
    exec->algorithms |= 1U << algorithm;
    return algorithm;
}

void kn_exec_send(struct kn_executor *exec, const struct kn_subgroup *group, int to,
                  struct kn_data data);
void kn_exec_receive(struct kn_executor *exec, const struct kn_subgroup *group, int from,
                     struct kn_data data);
void kn_exec_wait(struct kn_executor *exec);

void kn_exec_copy(struct kn_executor *exec, struct kn_data to, struct kn_data from);
/* The copy of what a rank sends to itself, which checks the lengths as a message would. */
void kn_exec_deliver(struct kn_executor *exec, struct kn_data to, struct kn_data from);
/* That check alone. */
void kn_exec_check_delivery(struct kn_executor *exec, struct kn_data to, struct kn_data from);
/* As kn_op_combine(). */
void kn_exec_combine(struct kn_executor *exec, struct kn_op *op, struct kn_type *type,
                     MPI_Count count, const void *left, const void *right, void *out);

/* A step that calls a function of the library, which must not wait. */
void kn_exec_function(struct kn_executor *exec, void (*run)(void *), void *argument);
/* Only while recording. See shm/resumable.h. */
void kn_exec_record_segment_call(struct kn_executor *exec, struct kn_segment_call call);

/* Memory that lasts as long as the collective. NULL means that the executor has halted. */
void *kn_exec_scratch(struct kn_executor *exec, size_t bytes);

/* A copy in such memory. NULL gives NULL. */
void *kn_exec_keep(struct kn_executor *exec, const void *original, size_t bytes);
/* The same, along with the blocks' boundaries. Their arrays must last already. */
const struct kn_blocks *kn_exec_keep_blocks(struct kn_executor *exec,
                                            const struct kn_blocks *blocks);

/* Keeps `error` if it is the first. */
void kn_exec_note(struct kn_executor *exec, int error);

/* Runs or records `call`, one of shm/shm.h on that subgroup's segment, and keeps its error. */
#define KN_EXEC_ON_SEGMENT(exec, group, call)                                                      \
    do {                                                                                           \
        /* For the analyser, which cannot follow the choice of an algorithm. */                    \
        if (!(group)->segment)                                                                     \
            __builtin_unreachable();                                                               \
        if (kn_likely(!(exec)->lacks_data && !(group)->segment->has_left) ||                       \
            kn_exec_may_use_segment(exec, group))                                                  \
            kn_exec_end_segment_call(exec, group, call);                                           \
    } while (0)

KN_COLD bool kn_exec_may_use_segment(struct kn_executor *exec, const struct kn_subgroup *group);
void kn_exec_end_segment_call(struct kn_executor *exec, const struct kn_subgroup *group, int error);

/* The error of a send buffer that is also the receive buffer. */
KN_COLD int kn_coll_aliased(void);

/* Of the block that a rank sends to itself. It comes after kn_coll_begin() and before the executor,
 * and a call that fails it has not taken place. */
KN_INLINE int kn_coll_check_apart(struct kn_comm *comm, struct kn_form form, struct kn_data to,
                                  struct kn_data from)
{
    if (kn_likely(!kn_data_is_same(to, from) || !to.bytes || !from.bytes))
        return MPI_SUCCESS;
    comm->blocking_calls -= form.mode == KN_BLOCKING;
    return kn_coll_aliased();
}

/* Whether such a block has data and passes every check, so that a call can do without a executor.
 */
KN_INLINE bool kn_coll_is_deliverable(struct kn_data to, struct kn_data from)
{
    return to.bytes == from.bytes && from.bytes && !kn_data_is_same(to, from);
}

KN_INLINE struct kn_data kn_exec_buffer(struct kn_executor *exec, size_t bytes)
{
    return kn_data_bytes(kn_exec_scratch(exec, bytes), bytes);
}

KN_INLINE void kn_exec_send_now(struct kn_executor *exec, const struct kn_subgroup *group, int to,
                                struct kn_data data)
{
    kn_exec_send(exec, group, to, data);
    kn_exec_wait(exec);
}

KN_INLINE void kn_exec_receive_now(struct kn_executor *exec, const struct kn_subgroup *group,
                                   int from, struct kn_data data)
{
    kn_exec_receive(exec, group, from, data);
    kn_exec_wait(exec);
}

KN_INLINE void kn_exec_exchange(struct kn_executor *exec, const struct kn_subgroup *group, int to,
                                struct kn_data outgoing, int from, struct kn_data incoming)
{
    kn_exec_send(exec, group, to, outgoing);
    kn_exec_receive_now(exec, group, from, incoming);
}
