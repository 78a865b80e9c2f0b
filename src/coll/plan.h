/* The executor against which every algorithm is written. For a blocking call it runs each step at
 * once; for the other forms it records a schedule. So an algorithm may not look at the data.
 *
 * Sends and receives only begin, and are over after the next kn_plan_wait(). Empty ones are left
 * out. A failure is kept for kn_plan_end() and the algorithm goes on, so that no rank is left
 * waiting. */
#pragma once

#include <stdalign.h>

#include "base/error.h"
#include "coll/blocks.h"
#include "coll/schedule.h"
#include "coll/state.h"
#include "coll/topic.h"
#include "object/front_end.h"

/* How many peers a rank talks to at once, where an algorithm has the choice. */
enum { KN_PLAN_WINDOW = 32 };

struct kn_plan {
    struct kn_form form;
    struct kn_comm *comm;
    int tag, error;
    /* Of a call that is not blocking; see kn_comm_base_extend(). */
    uint64_t serial;
    /* Set when memory ran out; no step runs after that. */
    bool halted;
    /* Whether a message may be shorter than its place. Not for an algorithm that packs blocks. */
    bool takes_short;
    /* NULL for a blocking call. */
    struct kn_schedule *schedule;
    struct kn_scratch *scratch;

    /* The rest serves blocking calls. The latest receive is held back, to need no request. */
    bool holding;
    struct kn_envelope held_from;
    struct kn_data held_data;
    struct kn_pending {
        struct kn_request *request;
        /* The least that may arrive; 0 for a send. */
        size_t expected;
    } * pending, first_pending[2 * KN_PLAN_WINDOW];
    size_t pending_count, pending_capacity, arena_used;
    alignas(KN_CACHE_LINE) char arena[4096];
};

/* `root` is 0 for a kind that has none. */
void kn_plan_begin(struct kn_plan *plan, struct kn_comm *comm, struct kn_form form,
                   enum kn_collective kind, int root);
/* Waits, or makes the request. */
int kn_plan_end(struct kn_plan *plan);

void kn_plan_send(struct kn_plan *plan, const struct kn_team *team, int to, struct kn_data data);
void kn_plan_receive(struct kn_plan *plan, const struct kn_team *team, int from,
                     struct kn_data data);
void kn_plan_wait(struct kn_plan *plan);

void kn_plan_copy(struct kn_plan *plan, struct kn_data to, struct kn_data from);
/* The copy of what a rank sends to itself, which checks the lengths as a message would. */
void kn_plan_deliver(struct kn_plan *plan, struct kn_data to, struct kn_data from);
/* That check alone. */
void kn_plan_check_delivery(struct kn_plan *plan, struct kn_data to, struct kn_data from);
/* As kn_op_combine(). */
void kn_plan_combine(struct kn_plan *plan, struct kn_op *op, struct kn_type *type, MPI_Count count,
                     const void *left, const void *right, void *out);

/* Memory that lasts as long as the collective. NULL means that the plan has halted. */
void *kn_plan_scratch(struct kn_plan *plan, size_t bytes);

/* Keeps `error` if it is the first. */
void kn_plan_note(struct kn_plan *plan, int error);

/* The error of a send buffer that is also the receive buffer. */
KN_COLD int kn_coll_aliased(void);

/* Of the block that a rank sends to itself. It comes after kn_coll_begin() and before the plan, and
 * a call that fails it has not taken place. */
KN_INLINE int kn_coll_check_apart(struct kn_comm *comm, struct kn_form form, struct kn_data to,
                                  struct kn_data from)
{
    if (kn_likely(!kn_data_is_same(to, from) || !to.bytes || !from.bytes))
        return MPI_SUCCESS;
    comm->blocking_calls -= form.mode == KN_BLOCKING;
    return kn_coll_aliased();
}

/* Whether such a block has data and passes every check, so that a call can do without a plan. */
KN_INLINE bool kn_coll_is_deliverable(struct kn_data to, struct kn_data from)
{
    return to.bytes == from.bytes && from.bytes && !kn_data_is_same(to, from);
}

KN_INLINE struct kn_data kn_plan_buffer(struct kn_plan *plan, size_t bytes)
{
    return kn_data_bytes(kn_plan_scratch(plan, bytes), bytes);
}

KN_INLINE void kn_plan_send_now(struct kn_plan *plan, const struct kn_team *team, int to,
                                struct kn_data data)
{
    kn_plan_send(plan, team, to, data);
    kn_plan_wait(plan);
}

KN_INLINE void kn_plan_receive_now(struct kn_plan *plan, const struct kn_team *team, int from,
                                   struct kn_data data)
{
    kn_plan_receive(plan, team, from, data);
    kn_plan_wait(plan);
}

KN_INLINE void kn_plan_exchange(struct kn_plan *plan, const struct kn_team *team, int to,
                                struct kn_data outgoing, int from, struct kn_data incoming)
{
    kn_plan_send(plan, team, to, outgoing);
    kn_plan_receive_now(plan, team, from, incoming);
}
