/* What the shared-memory algorithms have in common. */
#pragma once

#include "base/caches.h"
#include "coll/shm/resumable.h"
#include "coll/shm/shm.h"
#include "node/dirty_lines.h"
#include "object/errhandler.h"

/* Long data is copied or reduced a chunk at a time. A stream of KN_BULK_BYTES has chunks of a
 * quarter of that, so from there on the work on a chunk is done without the lock. */
#define KN_CHUNK_WORK(bytes, statement) KN_UNLOCKED_IF((bytes) >= KN_BULK_BYTES / 4, statement)

/* How much of a stream of `bytes` goes into each chunk. Small chunks let idle readers work on one
 * while the next is written. Readers that also write, or that wait for a CPU, gain nothing. */
KN_INLINE size_t kn_shm_chunk_bytes(const struct kn_segment *segment, size_t bytes, bool all_write)
{
    enum { PAGE = KN_WHOLE_VECTOR_BYTES };
    const size_t wanted =
        all_write || segment->oversubscribed ? bytes : KN_MAX(bytes / 4 & -(size_t)PAGE, PAGE);
    return KN_MIN(bytes, KN_MIN(wanted, KN_MAX_CHUNK_BYTES));
}

/* A run of bytes or of elements, in chunks of `each`. */
struct kn_chunks {
    size_t total, each, count;
};

struct kn_span {
    size_t first, length;
};

KN_INLINE struct kn_chunks kn_chunks_of(size_t total, size_t each)
{
    return (struct kn_chunks){total, each, each >= total ? 1 : (total - 1) / each + 1};
}

KN_INLINE struct kn_span kn_chunk_at(struct kn_chunks chunks, size_t chunk)
{
    const size_t first = chunk * chunks.each;
    return (struct kn_span){first, KN_MIN(chunks.each, chunks.total - first)};
}

/* How far a member is in a call in which it may both write a stream and read others. */
struct kn_pipeline {
    size_t chunks, written, read;
    bool is_reading;
};

KN_INLINE struct kn_pipeline kn_pipeline_begin(struct kn_segment *segment, size_t chunks_to_write,
                                               bool reads)
{
    if (!reads)
        kn_segment_finish(segment);
    return (struct kn_pipeline){.chunks = chunks_to_write, .is_reading = reads};
}

KN_INLINE bool kn_pipeline_is_done(const struct kn_pipeline *pipeline)
{
    return pipeline->written >= pipeline->chunks && !pipeline->is_reading;
}

/* A member writes one chunk ahead of what it reads. One that shares its CPU writes as far ahead as
 * its buffer allows, since every wait costs it a switch. */
KN_INLINE bool kn_pipeline_writes_next(const struct kn_segment *segment,
                                       const struct kn_pipeline *pipeline)
{
    const size_t lead = segment->oversubscribed ? KN_PIPELINE_DEPTH : 2;
    return pipeline->written < pipeline->chunks &&
           (!pipeline->is_reading || pipeline->written <= pipeline->read ||
            pipeline->written < pipeline->read + KN_MIN(lead, segment->depth));
}

KN_INLINE void kn_pipeline_end_read(struct kn_segment *segment, struct kn_pipeline *pipeline,
                                    bool reads_more)
{
    pipeline->is_reading = reads_more;
    if (reads_more)
        kn_segment_release(segment, ++pipeline->read);
    else
        kn_segment_finish(segment);
}

/* The outcome of an attempt to read a chunk. */
enum kn_chunk_read { KN_CHUNK_NOT_READY, KN_CHUNK_WAS_LAST, KN_CHUNK_HAS_NEXT };

/* Keeps the first error of a call that goes on, so that no other member is left waiting. */
KN_INLINE void kn_shm_keep_error(int *first_error, int error)
{
    if (!*first_error)
        *first_error = kn_error_capture(error);
}

/* Whether a result of that size, which the other members get too, is better written with
 * non-temporal stores. */
KN_INLINE bool kn_shm_exceeds_caches(const struct kn_segment *segment, size_t bytes)
{
    return kn_outgrows_caches(bytes / 2 * (size_t)segment->cache_sharers);
}

/* Whether a block may be that long, in a call in which the other MPIs let it be too short. */
KN_INLINE bool kn_shm_accepts(size_t given, size_t expected)
{
    return kn_likely(given == expected) || (given < expected && kn_front_end.has_lax_counts);
}

/* MPI_SUCCESS if that chunk of a member's stream has come, and KN_AGAIN if not. Fails unless the
 * stream declared `bytes`. */
KN_INLINE int kn_shm_poll(const struct kn_subgroup *group, int member, size_t bytes, size_t chunk)
{
    const struct kn_stream_header *header = kn_segment_poll_header(group->segment, member);
    if (kn_unlikely(!header))
        return KN_AGAIN;
    if (kn_unlikely(header->declared != bytes))
        return kn_coll_mismatch(kn_subgroup_rank(group, member), header->declared, bytes);
    return kn_segment_poll_chunk(group->segment, member, header, chunk) ? MPI_SUCCESS : KN_AGAIN;
}

/* kn_shm_poll() for every other member. */
KN_INLINE int kn_shm_poll_all(const struct kn_subgroup *group, size_t bytes, size_t chunk)
{
    for (int turn = 1; turn < group->ranks.size; turn++)
        KN_TRY(kn_shm_poll(group, kn_segment_source(group->segment, turn), bytes, chunk));
    return MPI_SUCCESS;
}

KN_INLINE void kn_shm_fill_now(struct kn_segment *segment, const struct kn_data *data,
                               size_t offset, char *to, size_t bytes)
{
    if (segment->where.bounce)
        kn_data_read(data, offset, to, bytes);
    else
        kn_adaptive_read(&segment->copy_costs, data, offset, to, bytes);
}

/* As kn_data_read(), into a chunk that was claimed. */
KN_INLINE void kn_shm_fill(struct kn_segment *segment, const struct kn_data *data, size_t offset,
                           char *to, size_t bytes)
{
    KN_CHUNK_WORK(bytes, kn_shm_fill_now(segment, data, offset, to, bytes));
}

/* kn_data_store() of a part of a chunk that has come. */
KN_INLINE void kn_shm_read(const struct kn_subgroup *group, int writer, size_t chunk,
                           struct kn_span part, const struct kn_data *data, size_t offset,
                           bool non_temporal)
{
    const char *from = kn_segment_chunk(group->segment, writer, chunk) + part.first;
    if (kn_segment_wants_dirtying(group->segment, writer))
        KN_CHUNK_WORK(part.length,
                      kn_store_and_dirty(data, offset, from, part.length, non_temporal));
    else
        KN_CHUNK_WORK(part.length, kn_data_store(data, offset, from, part.length, non_temporal));
}

/* Copies part of the block that a member sends to itself. A block with gaps is copied whole, along
 * with its first part. */
KN_INLINE void kn_shm_copy_own(struct kn_data to, struct kn_data from, struct kn_span part,
                               bool non_temporal)
{
    if (kn_data_is_same(to, from))
        return;
    if (!from.type)
        KN_CHUNK_WORK(part.length, kn_data_store(&to, part.first, from.base + part.first,
                                                 part.length, non_temporal));
    else if (part.first == 0)
        kn_coll_copy(&to, &from);
}
