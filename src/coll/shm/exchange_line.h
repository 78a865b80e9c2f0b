/* A cache line on which the two members of a segment repeat their shortest streams. That one line
 * moves between the cores once in a call, where their two headers move twice. The headers are
 * written all the same, so a member that does not use the line is still understood. */
#pragma once

#include "coll/shm/segment.h"
#include "node/dirty_lines.h"

enum { KN_EXCHANGE_LINE_BYTES = 8 };

/* An entry is rewritten two exchanges later, when the other member has finished with it. */
struct kn_exchange_line {
    KN_APART struct kn_exchange_line_entry {
        /* The call, its label and the length; written last. */
        _Atomic uint64_t stamp;
        char payload[KN_EXCHANGE_LINE_BYTES];
    } entries[2][2];
};

/* One member's side of an exchange. */
struct kn_line_exchange {
    struct kn_exchange_line_entry *entries;
    uint64_t stamp;
    char word[KN_EXCHANGE_LINE_BYTES];
};

/* Puts at most KN_EXCHANGE_LINE_BYTES on the line. */
KN_INLINE void kn_exchange_line_write(struct kn_segment *segment, struct kn_line_exchange *exchange,
                                      const void *payload, size_t bytes)
{
    exchange->entries = segment->exchange_line->entries[segment->exchange_line_calls++ % 2];
    exchange->stamp =
        (segment->call << KN_HEADER_LABEL_BITS | segment->label) * 2 * KN_EXCHANGE_LINE_BYTES +
        bytes;
    char word[KN_EXCHANGE_LINE_BYTES] = {0};
    if (bytes == KN_EXCHANGE_LINE_BYTES)
        memcpy(word, payload, KN_EXCHANGE_LINE_BYTES);
    else if (bytes == KN_EXCHANGE_LINE_BYTES / 2)
        memcpy(word, payload, KN_EXCHANGE_LINE_BYTES / 2);
    else if (bytes)
        memcpy(word, payload, bytes);
    memcpy(exchange->word, word, sizeof word);

    struct kn_exchange_line_entry *mine = &exchange->entries[segment->me];
    memcpy(mine->payload, word, sizeof word);
    /* Pairs with the acquire in kn_exchange_line_read(). */
    atomic_store_explicit(&mine->stamp, exchange->stamp, memory_order_release);
}

/* Publishes the same bytes as an ordinary stream. */
KN_INLINE bool kn_exchange_line_publish(struct kn_segment *segment,
                                        const struct kn_line_exchange *exchange, size_t bytes)
{
    if (!kn_segment_open(segment, bytes, KN_EXCHANGE_LINE_BYTES, 1))
        return false;
    memcpy(kn_segment_header(segment, segment->own)->payload, exchange->word,
           sizeof exchange->word);
    kn_segment_publish(segment, 0);
    return true;
}

/* The other member's bytes, if they come within a short spin and are as many. After NULL, the
 * caller polls for that member's header. */
KN_INLINE const char *kn_exchange_line_read(const struct kn_segment *segment,
                                            const struct kn_line_exchange *exchange)
{
    struct kn_exchange_line_entry *mine = &exchange->entries[segment->me];
    const struct kn_exchange_line_entry *theirs = &exchange->entries[!segment->me];
    for (int spins = 0; spins < KN_SEGMENT_SPINS; spins++) {
        if (atomic_load_explicit(&theirs->stamp, memory_order_acquire) == exchange->stamp)
            return theirs->payload;
        if (!spins && !kn_may_spin())
            break;
        kn_relax();
        /* Where a read takes the only copy of a line anyway, a store gets it ready for writing. */
        if (kn_dirtying_pays()) {
            kn_stop_speculating();
            atomic_store_explicit(&mine->stamp, exchange->stamp, memory_order_release);
        }
    }
    return NULL;
}

/* Both members must go on to use the same entries, but the other leaves the line alone if its
 * datatype has gaps or its stream is long. Call this after its header has come, since it writes
 * the line first. */
KN_INLINE void kn_exchange_line_undo_if_unmatched(struct kn_segment *segment,
                                                  const struct kn_line_exchange *exchange)
{
    if (atomic_load_explicit(&exchange->entries[!segment->me].stamp, memory_order_relaxed) !=
        exchange->stamp)
        segment->exchange_line_calls--;
}
