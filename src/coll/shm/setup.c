/* Member 0 allocates the region and broadcasts its name. Each member tries to attach it, and an
 * allreduce tells all whether all could. */
#include "coll/shm/setup.h"

#include "base/log.h"
#include "base/memory_tools.h"
#include "base/settings.h"
#include "coll/reduction.h"
#include "coll/shm/memory.h"

enum { LABEL_NUMBERS = (1 << (KN_HEADER_LABEL_BITS - KN_KIND_BITS)) / KN_WIDEST_GROUP };

enum vote { HAS_ATTACHED = 1, MAKES_EVERY_CALL = 2, HAS_PAIR_BUFFERS = 4, HAS_HOST_DATA = 8 };

struct segment_setup {
    struct kn_call_sequence *sequence;
    struct kn_coll_state *state;
    const bool *lacks_data;
    bool is_blocking;
    /* How many segments the sequence gets: 1 or 2. */
    int count;
    struct kn_segment_parameters parameters[2];
    struct kn_segment *segments[2];
    /* This member's, and then those that all have given. */
    int votes;
};

/* Memcheck cannot follow values through memory that several processes write. */
static bool is_wanted(const struct segment_setup *setup)
{
    return kn_setting_switch(KOINE_SHM_COLLECTIVES) && !setup->state->prefers_messages &&
           !kn_runs_under(KN_MEMCHECK);
}

/* A rank that wants none still votes, so the others need not know that. */
static void attach(void *argument)
{
    struct segment_setup *setup = argument;
    const bool may_skip_calls = setup->is_blocking && kn_front_end.has_lax_counts;
    setup->votes = HAS_ATTACHED | HAS_PAIR_BUFFERS | (may_skip_calls ? 0 : MAKES_EVERY_CALL) |
                   (setup->state->prefers_messages ? 0 : HAS_HOST_DATA);
    for (int i = 0; i < setup->count; i++) {
        const struct kn_region_ticket *ticket = &setup->parameters[i].ticket;
        if (ticket->name && is_wanted(setup) && !*setup->lacks_data)
            setup->segments[i] = kn_segment_attach(&setup->parameters[i], &setup->sequence->node,
                                                   setup->is_blocking);
        if (ticket->name && setup->sequence->node.me == 0)
            kn_holders_let_go(ticket, NULL, NULL);
        if (!setup->segments[i])
            setup->votes &= ~HAS_ATTACHED;
        else if (!setup->segments[i]->pair_buffers)
            setup->votes &= ~HAS_PAIR_BUFFERS;
    }
}

static void conclude(void *argument)
{
    struct segment_setup *setup = argument;
    struct kn_call_sequence *sequence = setup->sequence;
    if (*setup->lacks_data)
        setup->votes = HAS_HOST_DATA;
    /* Only a blocking call ends at the same place among all ranks' later calls. */
    if (setup->is_blocking && !(setup->votes & HAS_HOST_DATA))
        setup->state->may_have_segment = false;
    if (!(setup->votes & HAS_ATTACHED)) {
        for (int i = 0; i < setup->count; i++)
            kn_segment_destroy(setup->segments[i]);
        return;
    }
    for (int i = 0; i < setup->count; i++) {
        struct kn_segment *segment = setup->segments[i];
        segment->number = setup->is_blocking ? &kn_subgroup_comm(&sequence->node)->blocking_calls
                                             : &sequence->number;
        segment->number_mask = setup->votes & MAKES_EVERY_CALL ? LABEL_NUMBERS - 1 : 0;
        if (!(setup->votes & HAS_PAIR_BUFFERS))
            kn_segment_drop_pair_buffers(segment);
    }
    sequence->node.segment = setup->segments[0];
    sequence->second_segment = setup->segments[1];
}

void kn_segment_set_up(struct kn_executor *exec, struct kn_call_sequence *sequence,
                       const bool *lacks_data)
{
    const struct kn_subgroup *node = &sequence->node;
    struct segment_setup *setup = kn_exec_scratch(exec, sizeof *setup);
    if (!setup)
        kn_fatal("%s", kn_fault());
    *setup = (struct segment_setup){sequence, kn_coll_state(exec->comm), lacks_data,
                                    .is_blocking = !exec->recording,
                                    .count = 1 + sequence->wants_second_segment};
    for (int i = 0; i < setup->count; i++)
        if (node->me == 0 && is_wanted(setup))
            setup->parameters[i] = kn_segment_allocate(node, setup->is_blocking);
    kn_subgroup_bcast(exec, node, kn_data_bytes(setup->parameters, sizeof setup->parameters), 0);
    kn_exec_function(exec, attach, setup);
    kn_subgroup_allreduce(exec, node,
                          &(struct kn_reduction){kn_op_named(MPI_BAND), kn_type_named(MPI_INT), 1,
                                                 &setup->votes, &setup->votes});
    kn_exec_function(exec, conclude, setup);
}

static KN_NOINLINE void set_up_for_blocking_calls(struct kn_executor *caller, struct kn_comm *comm,
                                                  struct kn_coll_state *state)
{
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, KN_SEGMENT_SETUP, 0);
    kn_segment_set_up(&exec, &state->blocking, &exec.lacks_data);
    const int error = kn_exec_end(&exec);
    if (exec.lacks_data) {
        caller->lacks_data = true;
        kn_exec_note(caller, error);
    }
    /* Only an executor counts algorithms, so a rank with a profile takes no fast paths. That leaves
     * them free of any test for it. */
    if (state->blocking.node.segment && state->hierarchy.nodes == 1 && !kn_observer &&
        !kn_comm_fault(&comm->base))
        state->fast_path = &state->blocking.node;
}

void kn_coll_close_segment(struct kn_coll_state *state)
{
    kn_segment_destroy(state->blocking.node.segment);
    state->blocking.node.segment = NULL;
    state->fast_path = NULL;
    state->may_have_segment = false;
}

const struct kn_subgroup *kn_subgroup_node(struct kn_executor *exec, struct kn_comm *comm)
{
    struct kn_coll_state *state = kn_coll_state(comm);
    if (exec->recording) {
        exec->wants_segment = true;
        return exec->sequence ? &exec->sequence->node : &state->hierarchy.node;
    }
    if (kn_sequence_count_call(&state->blocking) && state->may_have_segment)
        set_up_for_blocking_calls(exec, comm, state);
    return &state->blocking.node;
}
