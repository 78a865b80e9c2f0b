/* Choosing between two copies through shared memory and the kernel's single one.
 *
 * Data that was just written takes two. They overlap, and the sender keeps its own lines, which it
 * would else have to win back when it next writes them. Data that is sent again unchanged may still
 * be in the reader's cache. Then one copy can be faster, but kernels and processors differ
 * severalfold. So the reader times both ways in use, for each power of two in length. */
#pragma once

#include "base/clock.h"
#include "datatype/data.h"

/* Below that, the system call alone takes as long as two copies. */
enum { KN_LOG_SHORTEST_CHOICE = 14, KN_SHORTEST_CHOICE = 1 << KN_LOG_SHORTEST_CHOICE };
enum { KN_LENGTH_CLASSES = 12 };

/* All zeros is its first state. */
struct kn_copy_choice {
    /* A bit for each class whose next message should take the single copy. */
    uint16_t singles;
    struct kn_length_class {
        /* The time for a byte, with two copies and with one. */
        float costs[2];
        /* That of the best way, when it was last chosen; for a single copy, its lowest since. */
        float chosen_cost;
        uint16_t messages, trial_interval;
        /* While this is not 0, messages take the way that is not the best. */
        uint8_t trials_left;
        /* The latest messages in a row whose cost spoke for a trial. */
        uint8_t doubts;
        bool single_is_best;
    } classes[KN_LENGTH_CLASSES];
};

/* The sender's: a hash of some words of each buffer that it has sent lately. */
struct kn_sent_buffers {
    uint32_t hashes[64];
};

/* Whether data of at least KN_SHORTEST_CHOICE has no gaps, and looks as it did when last given. */
bool kn_seems_unchanged(struct kn_sent_buffers *sent, const struct kn_data *data);

KN_INLINE int kn_length_class(size_t bytes)
{
    return KN_MIN(63 - __builtin_clzll(bytes) - KN_LOG_SHORTEST_CHOICE, KN_LENGTH_CLASSES - 1);
}

/* `singles` may be a copy that the reader has published. */
KN_INLINE bool kn_chooses_single_copy(unsigned singles, size_t bytes)
{
    return bytes >= KN_SHORTEST_CHOICE && singles >> kn_length_class(bytes) & 1;
}

/* Counts a message that is about to take two copies, and says whether to time it. */
bool kn_copy_choice_wants_time(struct kn_copy_choice *choice, size_t bytes);

/* After a timed message of at least KN_SHORTEST_CHOICE, which took `cost` for each byte. Every
 * single copy is timed, and one that has failed costs INFINITY. */
void kn_copy_choice_note(struct kn_copy_choice *choice, size_t bytes, bool was_single, float cost);

KN_INLINE float kn_cost_since(int64_t began, size_t bytes)
{
    return (float)(kn_now() - began) / (float)bytes;
}
