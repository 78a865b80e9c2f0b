/* One cache line on which the members of a segment for two repeat their shortest streams. It moves
 * once in a call where two headers move twice. */
#pragma once

#include "coll/shm/segment.h"
#include "node/dirty_lines.h"

enum { KN_EXCHANGE_LINE_BYTES = 8 };

/* An entry is rewritten two swaps later, by when the other member has shown that it left this one.
 */
struct kn_exchange_line {
    KN_APART struct kn_exchange_line_entry {
        /* The call, the label and the length; written last. */
        _Atomic uint64_t label;
        char payload[KN_EXCHANGE_LINE_BYTES];
    } entries[2][2];
};

/* Publishes a stream of at most KN_EXCHANGE_LINE_BYTES on a segment that has a exchange line.
 * Returns the other member's, if that comes soon and is as long; otherwise the caller awaits its
 * header. */
KN_INLINE const char *kn_exchange_line_swap(struct kn_segment *segment, const void *payload,
                                            size_t bytes)
{
    struct kn_exchange_line_entry *entries =
        segment->exchange_line->entries[segment->exchange_line_calls++ % 2];
    struct kn_exchange_line_entry *mine = &entries[segment->me], *theirs = &entries[!segment->me];
    const uint64_t label =
        (segment->call << KN_HEADER_LABEL_BITS | segment->label) * 2 * KN_EXCHANGE_LINE_BYTES +
        bytes;
    char word[KN_EXCHANGE_LINE_BYTES] = {0};
    if (bytes == KN_EXCHANGE_LINE_BYTES)
        memcpy(word, payload, KN_EXCHANGE_LINE_BYTES);
    else if (bytes == KN_EXCHANGE_LINE_BYTES / 2)
        memcpy(word, payload, KN_EXCHANGE_LINE_BYTES / 2);
    else if (bytes)
        memcpy(word, payload, bytes);

    memcpy(mine->payload, word, sizeof word);
    /* Pairs with the acquire below. */
    atomic_store_explicit(&mine->label, label, memory_order_release);
    kn_segment_open(segment, bytes, KN_EXCHANGE_LINE_BYTES, 1);
    memcpy(kn_segment_claim(segment, 0), word, sizeof word);
    kn_segment_publish(segment, 0);
    for (int spins = 0; spins < KN_SEGMENT_SPINS; spins++) {
        if (atomic_load_explicit(&theirs->label, memory_order_acquire) == label)
            return theirs->payload;
        if (!spins && !kn_may_spin())
            break;
        kn_relax();
        /* Where a read takes the only copy anyway, a store fetches it ready for the next swap. */
        if (kn_dirtying_pays()) {
            kn_stop_speculating();
            atomic_store_explicit(&mine->label, label, memory_order_release);
        }
    }
    return NULL;
}

/* Both members must go on to use the same entries, but the other makes no swap if its datatype has
 * gaps or its stream is long. Call this after its header has come: its label is written first. */
KN_INLINE void kn_exchange_line_take_back_if_unmatched(struct kn_segment *segment)
{
    struct kn_exchange_line_entry *entries =
        segment->exchange_line->entries[(segment->exchange_line_calls - 1) % 2];
    if (atomic_load_explicit(&entries[0].label, memory_order_relaxed) !=
        atomic_load_explicit(&entries[1].label, memory_order_relaxed))
        segment->exchange_line_calls--;
}
