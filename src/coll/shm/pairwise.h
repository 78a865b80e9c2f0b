/* Passing blocks of one length between all members, through their pair buffers. */
#pragma once

#include "coll/shm/steps.h"

/* Takes a run of the other members' blocks, which lies `at` bytes into the pair buffers of that
 * round. */
typedef void kn_shm_taker(void *state, size_t chunk, struct kn_range run, size_t at);

struct kn_exchange {
    enum kn_collective kind;
    const struct kn_even_blocks *outgoing;
    /* Where this member's own block goes, or NULL. */
    const struct kn_data *own_place;
    bool huge;
    /* The bytes of a block in a round, and those of an element, which is never cut. */
    size_t piece, unit;
};

KN_INLINE void kn_shm_fill_pair_buffers(const struct kn_subgroup *group,
                                        const struct kn_even_blocks *outgoing, size_t chunk,
                                        struct kn_range run, size_t at)
{
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int reader = kn_shm_source(group, turn);
        const struct kn_data block = kn_even_block(outgoing, reader);
        kn_data_read(&block, run.first, kn_shm_pair_buffer(group, group->me, reader, chunk) + at,
                     run.length);
    }
}

/* A pair buffer is refilled step by step as it is emptied, so the
 * processor fetches this member's lines while it waits for the others'. */
KN_INLINE int kn_shm_exchange(const struct kn_subgroup *group, const struct kn_exchange exchange,
                              kn_shm_taker *take, void *state)
{
    /* Shorter copies are too slow to start. */
    enum { STEP = 8 << 10 };
    struct kn_segment *segment = group->segment;
    const struct kn_chunks pieces = kn_chunks_of(exchange.outgoing->first.bytes, exchange.piece);
    int error = MPI_SUCCESS;
    kn_segment_begin(segment, exchange.kind, 0);
    kn_segment_open_pair_buffers(segment, pieces.total);
    for (size_t chunk = 0; chunk < KN_MIN(pieces.count, KN_PAIR_BUFFERS); chunk++) {
        kn_shm_fill_pair_buffers(group, exchange.outgoing, chunk, kn_chunk_at(pieces, chunk), 0);
        kn_segment_publish(segment, chunk);
    }
    for (size_t chunk = 0; chunk < pieces.count; chunk++) {
        const struct kn_range piece = kn_chunk_at(pieces, chunk);
        const size_t next = chunk + KN_PAIR_BUFFERS;
        if (exchange.own_place)
            kn_shm_copy_piece(*exchange.own_place, kn_even_block(exchange.outgoing, group->me),
                              piece, exchange.huge);
        error = kn_shm_await_all(group, pieces.total, chunk);
        if (error)
            break;
        if (next >= pieces.count) {
            take(state, chunk, piece, 0);
            continue;
        }
        const struct kn_range refill = kn_chunk_at(pieces, next);
        const size_t step =
            segment->oversubscribed ? piece.length : KN_ROUND_UP(STEP, exchange.unit);
        for (size_t at = 0; at < piece.length; at += step) {
            const size_t length = KN_MIN(step, piece.length - at);
            take(state, chunk, (struct kn_range){piece.first + at, length}, at);
            if (at < refill.length)
                kn_shm_fill_pair_buffers(
                    group, exchange.outgoing, next,
                    (struct kn_range){refill.first + at, KN_MIN(length, refill.length - at)}, at);
        }
        kn_segment_publish(segment, next);
    }
    segment->pair_buffer_chunks += error ? 0 : pieces.count;
    kn_segment_finish(segment);
    return error;
}
