/* The pairwise exchange: all members pass each other blocks of one length, through their pair
 * buffers. The all-to-all and the allreduce of two members are built on it. */
#pragma once

#include "coll/shm/steps.h"

/* Takes a range of the other members' blocks, which lies `at` bytes into the pair buffers of that
 * chunk. */
typedef void kn_pairwise_reader(const void *context, size_t chunk, struct kn_span range, size_t at);

struct kn_pairwise {
    const struct kn_subgroup *group;
    const struct kn_even_blocks *outgoing;
    /* Where this member's own block goes, or NULL. */
    const struct kn_even_blocks *own_place;
    bool non_temporal;
    /* The bytes of a block in a chunk, and those of an element, which is never split. */
    size_t chunk_bytes, unit;
    kn_pairwise_reader *read;
    const void *context;
};

struct kn_pairwise_state {
    bool must_open;
    /* The next chunk to read, and the next of this member's own block to copy. */
    size_t chunk, copied;
};

KN_INLINE void kn_pairwise_start(struct kn_segment *segment, enum kn_collective kind,
                                 struct kn_pairwise_state *state)
{
    kn_segment_begin(segment, kind, 0);
    *state = (struct kn_pairwise_state){.must_open = true};
}

KN_INLINE void kn_pairwise_fill(const struct kn_pairwise *exchange, size_t chunk,
                                struct kn_span range, size_t at)
{
    const struct kn_subgroup *group = exchange->group;
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int reader = kn_segment_source(group->segment, turn);
        const struct kn_data block = kn_even_block(exchange->outgoing, reader);
        kn_data_read(&block, range.first,
                     kn_segment_pair_buffer(group->segment, group->me, reader, chunk) + at,
                     range.length);
    }
}

/* Each pair buffer is refilled step by step as it is emptied, so that the processor fetches this
 * member's lines while it waits for the others'. */
KN_INLINE void kn_pairwise_read_and_refill(const struct kn_pairwise *exchange,
                                           struct kn_chunks chunks, size_t chunk)
{
    /* A shorter copy spends too much of its time starting. */
    enum { STEP = 8 << 10 };
    const size_t next = chunk + KN_PAIR_BUFFERS;
    const struct kn_span range = kn_chunk_at(chunks, chunk), refill = kn_chunk_at(chunks, next);
    const size_t step =
        exchange->group->segment->oversubscribed ? range.length : KN_ROUND_UP(STEP, exchange->unit);
    for (size_t at = 0; at < range.length; at += step) {
        const size_t length = KN_MIN(step, range.length - at);
        exchange->read(exchange->context, chunk, (struct kn_span){range.first + at, length}, at);
        if (at < refill.length)
            kn_pairwise_fill(
                exchange, next,
                (struct kn_span){refill.first + at, KN_MIN(length, refill.length - at)}, at);
    }
}

KN_INLINE int kn_pairwise_advance(const struct kn_pairwise exchange,
                                  struct kn_pairwise_state *state)
{
    const struct kn_subgroup *group = exchange.group;
    struct kn_segment *segment = group->segment;
    const struct kn_chunks chunks =
        kn_chunks_of(exchange.outgoing->first.bytes, exchange.chunk_bytes);
    const size_t work = chunks.total * (size_t)(group->ranks.size - 1);
    if (state->must_open) {
        if (!kn_segment_open_pair_buffers(segment, chunks.total))
            return KN_AGAIN;
        state->must_open = false;
        for (size_t chunk = 0; chunk < KN_MIN(chunks.count, KN_PAIR_BUFFERS); chunk++) {
            KN_CHUNK_WORK(work, kn_pairwise_fill(&exchange, chunk, kn_chunk_at(chunks, chunk), 0));
            kn_segment_publish(segment, chunk);
        }
    }
    int outcome = MPI_SUCCESS;
    for (; state->chunk < chunks.count; state->chunk++) {
        const size_t chunk = state->chunk;
        const struct kn_span range = kn_chunk_at(chunks, chunk);
        if (exchange.own_place && state->copied == chunk) {
            state->copied++;
            kn_shm_copy_own(kn_even_block(exchange.own_place, group->me),
                            kn_even_block(exchange.outgoing, group->me), range,
                            exchange.non_temporal);
        }
        outcome = kn_shm_poll_all(group, chunks.total, chunk);
        if (kn_unlikely(outcome))
            break;
        if (chunk + KN_PAIR_BUFFERS >= chunks.count) {
            KN_CHUNK_WORK(work, exchange.read(exchange.context, chunk, range, 0));
        } else {
            KN_CHUNK_WORK(work, kn_pairwise_read_and_refill(&exchange, chunks, chunk));
            kn_segment_publish(segment, chunk + KN_PAIR_BUFFERS);
        }
    }
    if (kn_unlikely(outcome == KN_AGAIN))
        return outcome;
    segment->pair_buffer_chunks += outcome ? 0 : chunks.count;
    kn_segment_finish(segment);
    return outcome;
}
