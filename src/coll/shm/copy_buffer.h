/* Where a member writes the streams that do not fit in a header. It has a small copy buffer in the
 * segment, and for long streams borrows a larger one from its pool. The small one holds any one
 * chunk, so a member that gets no loan is only slower. */
#pragma once

#include "coll/shm/pool.h"

enum {
    KN_SEGMENT_MAX_HEADERS = 128,
    KN_MAX_CHUNK_BYTES = 32 << 10,
    /* A copy buffer is grown to hold this many streams, or chunks of the largest size. */
    KN_PIPELINE_DEPTH = 8,
};

struct kn_copy_buffer {
    /* The part that is in use, a power of two; 0 at first. */
    size_t capacity;
    /* Bytes that have passed through it. */
    uint64_t written;
    /* The latest streams in it; those before `oldest` have been overwritten. */
    uint64_t stream_count, oldest;
    struct kn_written_stream {
        uint64_t call, start;
        size_t stride;
    } streams[KN_SEGMENT_MAX_HEADERS];
};

struct kn_copy_buffers {
    /* Of the small one, which has room for KN_MAX_CHUNK_BYTES; and the NUMA node of its readers. */
    uint32_t offset;
    int numa_node;
    /* What the borrowed one may grow to, and how many of the pool's buffers may be used. */
    size_t largest;
    int pool_buffers;
    /* The traffic in streams for which a larger buffer would be better. */
    uint64_t carried;
    struct kn_loan loan;
    struct kn_copy_buffer small, borrowed;
};

struct kn_segment;

/* The slow half of kn_segment_open(). */
bool kn_segment_choose_buffer(struct kn_segment *segment, size_t chunk_bytes, size_t chunks);

/* Takes the next chunk's space in the copy buffer, once its old contents have been read. */
bool kn_segment_reserve_chunk(struct kn_segment *segment);

/* After a call that wrote a short stream: fetches for writing the lines that the next stream will
 * use, while nobody waits for them. */
void kn_segment_prefetch(struct kn_segment *segment);
