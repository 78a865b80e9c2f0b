/* How a shared-memory algorithm is written once for all three forms of a collective.
 *
 * An algorithm NAME defines:
 *   struct NAME_args    what it is called with; constant while it runs
 *   struct NAME_state   all that it must remember across a wait
 *   NAME_start()        begins the call on the segment, and sets up the state
 *   NAME_advance()      does all that it can. Returns KN_AGAIN if it must wait for another member,
 *                       or else MPI_SUCCESS or the call's error
 *   NAME_keep()         makes the pointers in the arguments last as long as a schedule, except the
 *                       member `group`, which every struct NAME_args has
 *
 * After KN_SHM_ALGORITHM(NAME), it is run with KN_SHM_RUN(). For a blocking call, that drives the
 * algorithm in a loop, inlined and with its state in a local variable. For the other forms it
 * records a step, which the schedule drives in the same way from a task. After a failure, either
 * may drop the state at any wait, so that must own nothing. */
#pragma once

#include "coll/executor.h"
#include "coll/shm/segment.h"

KN_INLINE bool kn_exec_is_recording(const struct kn_executor *exec)
{
    return exec && exec->recording;
}

/* Replaces a pointer, which may be NULL, with one to a copy that the schedule owns. */
#define KN_KEEP(exec, pointer) ((pointer) = kn_exec_keep(exec, pointer, sizeof *(pointer)))

/* A copy of the subgroup, with the segment that serves the call which is being recorded. */
KN_INLINE const struct kn_subgroup *kn_shm_keep_group(struct kn_executor *exec,
                                                      const struct kn_subgroup *group)
{
    struct kn_subgroup *copy = kn_exec_keep(exec, group, sizeof *group);
    if (copy)
        copy->segment = kn_sequence_segment(exec->sequence, exec->recording->segment_calls);
    return copy;
}

#define KN_SHM_ALGORITHM(name)                                                                     \
    static void name##_start_step(const void *args, void *state)                                   \
    {                                                                                              \
        name##_start(args, state);                                                                 \
    }                                                                                              \
                                                                                                   \
    static int name##_advance_step(const void *args, void *state)                                  \
    {                                                                                              \
        return name##_advance(args, state);                                                        \
    }                                                                                              \
                                                                                                   \
    static KN_NOINLINE int name##_record(struct kn_executor *exec, struct name##_args args)        \
    {                                                                                              \
        args.group = kn_shm_keep_group(exec, args.group);                                          \
        name##_keep(exec, &args);                                                                  \
        kn_exec_record_segment_call(                                                               \
            exec,                                                                                  \
            (struct kn_segment_call){                                                              \
                name##_start_step, name##_advance_step, kn_exec_keep(exec, &args, sizeof args),    \
                .state = kn_exec_scratch(exec, sizeof(struct name##_state))});                     \
        return MPI_SUCCESS;                                                                        \
    }                                                                                              \
                                                                                                   \
    KN_INLINE int name##_block(const struct name##_args args)                                      \
    {                                                                                              \
        struct name##_state state;                                                                 \
        name##_start(&args, &state);                                                               \
        int outcome = name##_advance(&args, &state);                                               \
        while (kn_unlikely(outcome == KN_AGAIN)) {                                                 \
            KN_TRY(kn_segment_wait(args.group->segment));                                          \
            outcome = name##_advance(&args, &state);                                               \
        }                                                                                          \
        return outcome;                                                                            \
    }                                                                                              \
    _Static_assert(true, "a use of this macro ends with a semicolon")

/* The remaining arguments initialize struct NAME_args. Each branch has its own copy, so the
 * blocking one can keep them in registers. */
#define KN_SHM_RUN(name, exec, ...)                                                                \
    (kn_unlikely(kn_exec_is_recording(exec))                                                       \
         ? name##_record(exec, (struct name##_args){__VA_ARGS__})                                  \
         : name##_block((struct name##_args){__VA_ARGS__}))
