/* The steps of which the shared-memory collectives are made. */
#pragma once

#include "base/caches.h"
#include "coll/shm/shm.h"
#include "node/dirty_lines.h"
#include "object/errhandler.h"

/* The member to wait for in the given turn, from 1 on. Ranks that arrive one by one mostly do so in
 * rising order, and a sleeper is then woken only twice. */
KN_INLINE int kn_shm_source(const struct kn_subgroup *group, int turn)
{
    return group->me - turn + (group->me < turn ? group->ranks.size : 0);
}

/* How much of a stream of `bytes` goes into each round. Readers that would otherwise be idle work
 * on one round while the next is written; those that write too, or wait for a CPU, gain nothing by
 * it. */
KN_INLINE size_t kn_shm_chunk_bytes(const struct kn_segment *segment, size_t bytes, bool all_write)
{
    enum { PAGE = KN_WHOLE_VECTOR_BYTES, LARGEST_PIECE = 32 << 10 };
    if (segment->oversubscribed)
        return KN_MIN(bytes, KN_MAX_CHUNK_BYTES);
    const size_t wanted = all_write ? bytes : KN_MAX(bytes / 4 & -(size_t)PAGE, PAGE);
    return KN_MIN(bytes, KN_MIN(wanted, LARGEST_PIECE));
}

/* A run of bytes or of elements, in pieces of `each`. */
struct kn_chunks {
    size_t total, each, count;
};

struct kn_range {
    size_t first, length;
};

KN_INLINE struct kn_chunks kn_chunks_of(size_t total, size_t each)
{
    return (struct kn_chunks){total, each, each >= total ? 1 : (total - 1) / each + 1};
}

KN_INLINE struct kn_range kn_chunk_at(struct kn_chunks pieces, size_t chunk)
{
    const size_t first = chunk * pieces.each;
    return (struct kn_range){first, KN_MIN(pieces.each, pieces.total - first)};
}

/* How far a member is in a call in which it may both write a stream and read others. */
struct kn_pipeline {
    size_t chunks, written, read;
    bool reading;
};

KN_INLINE struct kn_pipeline kn_pipeline_begin(struct kn_segment *segment, size_t rounds_to_write,
                                               bool reads)
{
    if (!reads)
        kn_segment_finish(segment);
    return (struct kn_pipeline){.chunks = rounds_to_write, .reading = reads};
}

KN_INLINE bool kn_pipeline_goes_on(const struct kn_pipeline *pipeline)
{
    return pipeline->written < pipeline->chunks || pipeline->reading;
}

/* A member writes a round, and then reads an earlier one. One that has the CPU only for a turn
 * should do all that it can before it waits. */
KN_INLINE bool kn_pipeline_writes_next(const struct kn_segment *segment,
                                       const struct kn_pipeline *pipeline)
{
    return pipeline->written < pipeline->chunks &&
           (!pipeline->reading ||
            pipeline->written < pipeline->read + (segment->oversubscribed ? KN_PIPELINE_DEPTH : 2));
}

KN_INLINE void kn_pipeline_end_chunk(struct kn_segment *segment, struct kn_pipeline *pipeline,
                                     bool reads_more)
{
    pipeline->reading = reads_more;
    if (reads_more)
        kn_segment_release(segment, ++pipeline->read);
    else
        kn_segment_finish(segment);
}

/* Keeps the first fault of a call that goes on, so that no other member is left waiting. */
KN_INLINE bool kn_shm_succeeds(int fault, int *error)
{
    if (kn_unlikely(fault) && !*error)
        *error = kn_error_capture(fault);
    return !fault;
}

/* Whether a result of that size, which the other members get too, is better kept out of the caches.
 */
KN_INLINE bool kn_shm_is_huge(const struct kn_subgroup *group, size_t bytes)
{
    enum { RANKS_PER_CACHE = 8 };
    return kn_outgrows_caches(bytes / 2 * (size_t)KN_MIN(group->ranks.size, RANKS_PER_CACHE));
}

/* Waits for that round of a member's stream, and fails unless that declared `bytes`. */
KN_INLINE int kn_shm_await(const struct kn_subgroup *group, int member, size_t bytes, size_t chunk)
{
    const struct kn_stream_header *header =
        kn_segment_await(group->segment, group->first_index + member);
    if (kn_unlikely(header->declared != bytes))
        return kn_coll_mismatch(kn_subgroup_rank(group, member), header->declared, bytes);
    kn_segment_await_chunk(group->segment, group->first_index + member, header, chunk);
    return MPI_SUCCESS;
}

/* kn_data_store() of a part of a round that has come. */
KN_INLINE void kn_shm_take(const struct kn_subgroup *group, int writer, size_t chunk,
                           struct kn_range part, const struct kn_data *data, size_t offset,
                           bool huge)
{
    const int member_index = group->first_index + writer;
    const char *from = kn_segment_chunk(group->segment, member_index, chunk) + part.first;
    if (kn_segment_wants_dirtying(group->segment, member_index))
        kn_store_and_dirty(data, offset, from, part.length, huge);
    else
        kn_data_store(data, offset, from, part.length, huge);
}

/* Of what a member sends to itself. */
KN_INLINE void kn_shm_copy_piece(struct kn_data to, struct kn_data from, struct kn_range piece,
                                 bool huge)
{
    if (kn_data_is_same(to, from))
        return;
    if (!from.type)
        kn_data_store(&to, piece.first, from.base + piece.first, piece.length, huge);
    else if (piece.first == 0)
        kn_data_copy(&to, &from);
}

/* kn_shm_await() for every other member. */
KN_INLINE int kn_shm_await_all(const struct kn_subgroup *group, size_t bytes, size_t chunk)
{
    for (int turn = 1; turn < group->ranks.size; turn++)
        KN_TRY(kn_shm_await(group, kn_shm_source(group, turn), bytes, chunk));
    return MPI_SUCCESS;
}

KN_INLINE void kn_shm_begin_reduce(struct kn_segment *segment, int root)
{
    kn_segment_begin(segment, root == KN_EVERYONE ? KN_ALLREDUCE : KN_REDUCE, KN_MAX(root, 0));
}

/* kn_shm_reduce_scatter() for long vectors, and kn_shm_reduce() likewise for more than two
 * members: each combines a share. */
void kn_shm_scatter_shares(struct kn_executor *exec, const struct kn_subgroup *group,
                           const struct kn_reduction *reduction,
                           const struct kn_boundaries *boundaries);
void kn_shm_reduce_by_shares(struct kn_executor *exec, const struct kn_subgroup *group,
                             const struct kn_reduction *reduction, int root);

KN_INLINE char *kn_shm_pair_buffer(const struct kn_subgroup *group, int from, int to, size_t chunk)
{
    return kn_segment_pair_buffer(group->segment, group->first_index + from,
                                  group->first_index + to, chunk);
}
