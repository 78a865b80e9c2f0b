/* Long blocking calls of two members, by single copy where the data is unchanged and that has been
 * faster lately (node/copy_choice.h). A writer offers the location of its data in a call of its
 * own, and waits until that has been read. Where only one writes, the reader first invites it to.
 * If there is no offer, or the reader refuses it, the usual algorithm follows as the next call. */
#pragma once

#include "coll/shm/steps.h"

/* What a member does in the call; data that it lacks has no bytes. */
struct kn_pair_call {
    const struct kn_subgroup *group;
    enum kn_collective kind;
    int root;
    struct kn_data outgoing, incoming;
    /* The block that it has for itself. */
    struct kn_data own_place, own;
    /* In a reduction, the root's `incoming` is its output, which it combines with its input. */
    const struct kn_reduction *reduction;
};

/* Two that both write first exchange their offers, which takes longer than is gained on less. With
 * equal lengths, both see any mistake. */
KN_INLINE bool kn_shm_is_long_exchange(size_t outgoing, size_t incoming)
{
    return outgoing >= 4 * (size_t)KN_SHORTEST_CHOICE && outgoing == incoming;
}

/* Returns KN_AGAIN if the usual algorithm must run. */
int kn_shm_try_single_copy(const struct kn_pair_call *call);

/* After that, if it is being timed. */
KN_NOINLINE void kn_shm_note_two_copies(struct kn_segment *segment);

/* Evaluates `usual`, unless a single copy does the work. That is tried if `is_long` and the segment
 * is of the kind that has an exchange line. The rest sets up a struct kn_pair_call. */
#define KN_SHM_SINGLE_COPY_OR(usual, is_long, group, ...)                                          \
    ({                                                                                             \
        int outcome_ = KN_AGAIN;                                                                   \
        if ((group)->segment->exchange_line && kn_unlikely(is_long))                               \
            outcome_ = kn_shm_try_single_copy(&(struct kn_pair_call){group, __VA_ARGS__});         \
        if (kn_likely(outcome_ == KN_AGAIN))                                                       \
            outcome_ = (usual);                                                                    \
        if (kn_unlikely((group)->segment->timed.began))                                            \
            kn_shm_note_two_copies((group)->segment);                                              \
        outcome_;                                                                                  \
    })
