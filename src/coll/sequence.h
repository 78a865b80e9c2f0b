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
    /* The schedules that have calls on the segment to make. Only the first may make them. */
    struct kn_list running;
    /* That schedule's number. */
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
