/* A sequence: collective calls that all ranks of a node make in the same order, and that so can
 * share a segment. A communicator's blocking calls are one sequence and its nonblocking calls
 * another, so that neither kind ever queues behind the other. Ranks may start persistent requests
 * in different orders, so the starts of each such request are a sequence of their own. */
#pragma once

#include "base/list.h"
#include "coll/subgroup.h"

struct kn_call_sequence {
    /* The ranks on this node, with their segment once that exists. */
    struct kn_subgroup node;
    /* The calls that had no segment, and the one that will next try to set it up. */
    uint64_t calls_without_segment, next_attempt;

    /* The rest is not for blocking calls. While the segment is being set up, no rank knows which
     * algorithms the others will use, so new calls are held back. */
    bool is_setting_up;
    struct kn_list held_back;
    /* A collective across nodes makes one call on a segment before its messages, and one after. On
     * a single segment, the next collective could not begin until those messages had arrived. So
     * a sequence that may have several such under way makes the later calls on a second one. */
    bool wants_second_segment;
    struct kn_segment *second_segment;
    /* For each segment, the schedules that have calls to make on it. Only the first may. */
    struct kn_list queues[2];
    /* The number of the schedule whose call is beginning. */
    unsigned number;
};

/* Setting up a segment costs as much as some tens of short collectives, so those come first. */
enum { KN_CALLS_BEFORE_SEGMENT = 16, KN_SEGMENT_RETRY_FACTOR = 8 };

KN_INLINE struct kn_call_sequence kn_sequence_of(const struct kn_subgroup *node)
{
    return (struct kn_call_sequence){.node = *node, .next_attempt = KN_CALLS_BEFORE_SEGMENT};
}

/* Counts a call that could use a segment, and says whether one should be set up first. Only the
 * number of calls decides, on which ranks agree even if their arguments are wrong. */
KN_INLINE bool kn_sequence_count_call(struct kn_call_sequence *sequence)
{
    if (sequence->node.segment || sequence->calls_without_segment++ != sequence->next_attempt)
        return false;
    sequence->next_attempt *= KN_SEGMENT_RETRY_FACTOR;
    return true;
}

/* Which segment serves a collective's call, after it has made so many: 0, or 1 for the second. */
KN_INLINE int kn_sequence_stage(const struct kn_call_sequence *sequence, unsigned earlier_calls)
{
    return earlier_calls && sequence->second_segment;
}

KN_INLINE struct kn_segment *kn_sequence_segment(const struct kn_call_sequence *sequence,
                                                 unsigned earlier_calls)
{
    return kn_sequence_stage(sequence, earlier_calls) ? sequence->second_segment
                                                      : sequence->node.segment;
}
