/* The shared-memory collectives in which each member has a block for each other, all of one length.
 */
#include "coll/shm/pairwise.h"

/* Where the reader's block lies in a stream that has one for everybody but the writer. */
KN_INLINE size_t place_of(int reader, int writer, size_t bytes)
{
    return (size_t)(reader - (reader > writer)) * bytes;
}

KN_INLINE void write_blocks(const struct kn_subgroup *group, const struct kn_even_blocks *row)
{
    const size_t bytes = row->first.bytes;
    kn_segment_open(group->segment, bytes, bytes * (size_t)(group->ranks.size - 1), 1);
    char *stream = kn_segment_claim(group->segment, 0);
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int reader = kn_shm_source(group, turn);
        const struct kn_data block = kn_even_block(row, reader);
        kn_data_read(&block, 0, stream + place_of(reader, group->me, bytes), bytes);
    }
    kn_segment_publish(group->segment, 0);
}

KN_INLINE int read_block(const struct kn_subgroup *group, int writer, struct kn_data block)
{
    KN_TRY(kn_shm_await(group, writer, block.bytes, 0));
    const char *stream = kn_segment_chunk(group->segment, group->first_index + writer, 0);
    kn_data_write(&block, 0, stream + place_of(group->me, writer, block.bytes), block.bytes);
    return MPI_SUCCESS;
}

/* Short blocks share cache lines and pages in one stream. */
KN_INLINE int by_stream(const struct kn_subgroup *group, enum kn_collective kind,
                        const struct kn_even_blocks *outgoing,
                        const struct kn_even_blocks *incoming)
{
    kn_segment_begin(group->segment, kind, 0);
    write_blocks(group, outgoing);
    kn_shm_copy_piece(kn_even_block(incoming, group->me), kn_even_block(outgoing, group->me),
                      (struct kn_range){0, outgoing->first.bytes}, false);
    int error = MPI_SUCCESS;
    for (int turn = 1; turn < group->ranks.size && !error; turn++) {
        const int writer = kn_shm_source(group, turn);
        error = read_block(group, writer, kn_even_block(incoming, writer));
    }
    kn_segment_finish(group->segment);
    kn_segment_prefetch(group->segment);
    return error;
}

struct delivery {
    const struct kn_subgroup *group;
    const struct kn_even_blocks *incoming;
    bool huge;
};

static void deliver(void *state, size_t chunk, struct kn_range run, size_t at)
{
    const struct delivery *delivery = state;
    const struct kn_subgroup *group = delivery->group;
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int writer = kn_shm_source(group, turn);
        const struct kn_data block = kn_even_block(delivery->incoming, writer);
        kn_data_store(&block, run.first, kn_shm_pair_buffer(group, writer, group->me, chunk) + at,
                      run.length, delivery->huge);
    }
}

static KN_NOINLINE int by_pair_buffers(const struct kn_subgroup *group, enum kn_collective kind,
                                       const struct kn_even_blocks *outgoing,
                                       const struct kn_even_blocks *incoming)
{
    const size_t bytes = outgoing->first.bytes;
    const struct kn_data own_place = kn_even_block(incoming, group->me);
    const bool huge = kn_shm_is_huge(group, bytes * (size_t)group->ranks.size);
    const struct kn_exchange exchange = {
        kind, outgoing, &own_place, huge, group->segment->pair_buffer_bytes, .unit = 1};
    return kn_shm_exchange(group, exchange, deliver, &(struct delivery){group, incoming, huge});
}

int kn_shm_alltoall(const struct kn_subgroup *group, enum kn_collective kind,
                    const struct kn_even_blocks *outgoing, const struct kn_even_blocks *incoming)
{
    enum { PAIR_BUFFER_FROM_BYTES_PER_MEMBER = 25 };
    const size_t bytes = outgoing->first.bytes;
    if (kn_unlikely(bytes != incoming->first.bytes)) {
        /* Trays need the call to fail at every member. */
        kn_segment_begin(group->segment, kind, 0);
        kn_segment_declare(group->segment, 0);
        kn_segment_finish(group->segment);
        return kn_coll_mismatch(kn_subgroup_rank(group, group->me), bytes, incoming->first.bytes);
    }
    if (bytes < (size_t)group->ranks.size * PAIR_BUFFER_FROM_BYTES_PER_MEMBER &&
        bytes * (size_t)group->ranks.size <= KN_MAX_CHUNK_BYTES)
        return by_stream(group, kind, outgoing, incoming);
    return by_pair_buffers(group, kind, outgoing, incoming);
}
