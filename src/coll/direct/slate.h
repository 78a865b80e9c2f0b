/* One cache line on which the members of a board for two repeat their shortest streams. It moves
 * once in a call where two notices move twice. */
#pragma once

#include "coll/direct/board.h"
#include "node/dirty_lines.h"

enum { KN_SLATE_BYTES = 8 };

/* An entry is rewritten two swaps later, by when the other member has shown that it left this one.
 */
struct kn_slate {
    KN_APART struct kn_slate_entry {
        /* The call, the topic and the length; written last. */
        _Atomic uint64_t label;
        char payload[KN_SLATE_BYTES];
    } entries[2][2];
};

/* Publishes a stream of at most KN_SLATE_BYTES on a board that has a slate. Returns the other
 * member's, if that comes soon and is as long; otherwise the caller awaits its notice. */
KN_INLINE const char *kn_slate_swap(struct kn_board *board, const void *payload, size_t bytes)
{
    struct kn_slate_entry *entries = board->slate->entries[board->slate_calls++ % 2];
    struct kn_slate_entry *mine = &entries[board->me], *theirs = &entries[!board->me];
    const uint64_t label =
        (board->call << KN_NOTICE_TOPIC_BITS | board->topic) * 2 * KN_SLATE_BYTES + bytes;
    char word[KN_SLATE_BYTES] = {0};
    if (bytes == KN_SLATE_BYTES)
        memcpy(word, payload, KN_SLATE_BYTES);
    else if (bytes == KN_SLATE_BYTES / 2)
        memcpy(word, payload, KN_SLATE_BYTES / 2);
    else if (bytes)
        memcpy(word, payload, bytes);

    memcpy(mine->payload, word, sizeof word);
    /* Pairs with the acquire below. */
    atomic_store_explicit(&mine->label, label, memory_order_release);
    kn_board_open(board, bytes, KN_SLATE_BYTES, 1);
    memcpy(kn_board_claim(board, 0), word, sizeof word);
    kn_board_publish(board, 0);
    for (int spins = 0; spins < KN_BOARD_PATIENCE; spins++) {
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
 * gaps or its stream is long. Call this after its notice has come: its label is written first. */
KN_INLINE void kn_slate_take_back_if_unmatched(struct kn_board *board)
{
    struct kn_slate_entry *entries = board->slate->entries[(board->slate_calls - 1) % 2];
    if (atomic_load_explicit(&entries[0].label, memory_order_relaxed) !=
        atomic_load_explicit(&entries[1].label, memory_order_relaxed))
        board->slate_calls--;
}
