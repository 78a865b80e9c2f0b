/* The shared-memory collectives in which a member's stream is the same for all its readers. */
#include "coll/shm/exchange_line.h"
#include "coll/shm/steps.h"

struct move {
    enum kn_collective kind;
    int root;
    bool writes;
    /* What this member writes; and with `from_all`, what it copies to its own block. */
    struct kn_data out;
    /* Where the root's stream goes, or else those of all members; NULL for both to read nothing. */
    const struct kn_data *from_root;
    const struct kn_blocks *from_all;
    /* See kn_shm_is_huge(). */
    bool huge;
};

KN_INLINE struct kn_chunks pieces_of(const struct kn_segment *segment, const struct move *move,
                                     size_t bytes)
{
    return kn_chunks_of(bytes, kn_shm_chunk_bytes(segment, bytes, move->kind == KN_ALLGATHER));
}

/* Says whether the stream has more rounds. One of the wrong length is left unread. */
KN_INLINE bool read_chunk(const struct kn_subgroup *group, const struct move *move, int writer,
                          struct kn_data block, size_t chunk, int *error)
{
    if (kn_front_end.has_lax_counts && move->kind != KN_ALLGATHER) {
        const size_t declared =
            kn_segment_await(group->segment, group->first_index + writer)->declared;
        block.bytes = KN_MIN(block.bytes, declared);
    }
    const struct kn_chunks pieces = pieces_of(group->segment, move, block.bytes);
    if (chunk >= pieces.count ||
        !kn_shm_succeeds(kn_shm_await(group, writer, block.bytes, chunk), error))
        return false;
    const struct kn_range piece = kn_chunk_at(pieces, chunk);
    kn_shm_take(group, writer, chunk, (struct kn_range){0, piece.length}, &block, piece.first,
                move->huge);
    return chunk + 1 < pieces.count;
}

KN_INLINE void copy_own(const struct kn_subgroup *group, const struct move *move,
                        struct kn_chunks own, size_t *copied)
{
    kn_shm_copy_piece(kn_block(move->from_all, group->me), move->out, kn_chunk_at(own, (*copied)++),
                      move->huge);
}

/* A member waits only once it has nothing else to copy. `copied` counts its own block's pieces. */
KN_INLINE bool read_from_all(const struct kn_subgroup *group, const struct move *move,
                             struct kn_chunks own, size_t *copied, size_t chunk, int *error)
{
    if (*copied == chunk && chunk < own.count)
        copy_own(group, move, own, copied);
    const int others = group->ranks.size - 1;
    int writers[2 * KN_SEGMENT_MAX_MEMBERS], count = 0;
    for (int turn = 1; turn <= others; turn++)
        writers[count++] = kn_shm_source(group, turn);
    bool more = false;
    for (int i = 0; i < count; i++) {
        const int writer = writers[i], member_index = group->first_index + writer;
        if (i < others && i + 1 < count &&
            !kn_segment_has_arrived(group->segment, member_index, chunk)) {
            writers[count++] = writer;
            continue;
        }
        while (*copied < own.count && !kn_segment_has_arrived(group->segment, member_index, chunk))
            copy_own(group, move, own, copied);
        more |= read_chunk(group, move, writer, kn_block(move->from_all, writer), chunk, error);
    }
    return more || *copied < own.count;
}

KN_INLINE int run(const struct kn_subgroup *group, const struct move move)
{
    struct kn_segment *segment = group->segment;
    const struct kn_chunks own = pieces_of(segment, &move, move.out.bytes);
    size_t copied = 0;
    int error = MPI_SUCCESS;
    kn_segment_begin(segment, move.kind, move.root);
    struct kn_pipeline pipeline =
        kn_pipeline_begin(segment, move.writes ? own.count : 0, move.from_root || move.from_all);
    if (move.writes)
        kn_segment_open(segment, own.total, own.each, own.count);
    while (kn_pipeline_goes_on(&pipeline)) {
        if (kn_pipeline_writes_next(segment, &pipeline)) {
            const struct kn_range piece = kn_chunk_at(own, pipeline.written);
            kn_segment_fill(segment, &move.out, piece.first,
                            kn_segment_claim(segment, pipeline.written), piece.length);
            kn_segment_publish(segment, pipeline.written++);
        } else if (move.from_all) {
            kn_pipeline_end_chunk(segment, &pipeline,
                                  read_from_all(group, &move, own, &copied, pipeline.read, &error));
        } else if (move.from_root) {
            kn_pipeline_end_chunk(
                segment, &pipeline,
                read_chunk(group, &move, move.root, *move.from_root, pipeline.read, &error));
        }
    }
    if (move.writes)
        kn_segment_prefetch(segment);
    return error;
}

void kn_shm_barrier(const struct kn_subgroup *group)
{
    struct kn_segment *segment = group->segment;
    kn_segment_begin(segment, KN_BARRIER, 0);
    if (!segment->exchange_line)
        kn_segment_declare(segment, 0);
    if (!segment->exchange_line || !kn_exchange_line_swap(segment, NULL, 0))
        kn_shm_await_all(group, 0, 0);
    kn_segment_finish(segment);
}

static int offer(const struct kn_subgroup *group, enum kn_collective kind, int root,
                 struct kn_data data)
{
    return run(group, (struct move){kind, root, .writes = true, .out = data});
}

int kn_shm_bcast(const struct kn_subgroup *group, struct kn_data data, int root)
{
    if (group->me == root)
        return offer(group, KN_BCAST, root, data);
    return run(group, (struct move){KN_BCAST, root, .from_root = &data,
                                    .huge = kn_shm_is_huge(group, data.bytes)});
}

/* Only blocks that could make a huge result are worth adding up. */
KN_INLINE bool are_huge(const struct kn_subgroup *group, const struct kn_blocks *all,
                        size_t own_bytes)
{
    if (own_bytes < KN_MAX_CHUNK_BYTES / 4)
        return false;
    size_t total = 0;
    for (int member = 0; member < group->ranks.size; member++)
        total += kn_block(all, member).bytes;
    return kn_shm_is_huge(group, total);
}

int kn_shm_gather(const struct kn_subgroup *group, struct kn_data own, const struct kn_blocks *all,
                  int root)
{
    if (group->me != root)
        return offer(group, KN_GATHER, root, own);
    return run(group, (struct move){KN_GATHER, root, .out = own, .from_all = all,
                                    .huge = are_huge(group, all, own.bytes)});
}

int kn_shm_allgather(const struct kn_subgroup *group, struct kn_data own,
                     const struct kn_blocks *all)
{
    if (group->ranks.size == 2 && all->shape == KN_BLOCKS_EVEN) {
        const struct kn_even_blocks incoming = kn_blocks_as_even(all);
        return kn_shm_alltoall(group, KN_ALLGATHER, &(struct kn_even_blocks){own, 0}, &incoming);
    }
    return run(group, (struct move){KN_ALLGATHER, .writes = true, .out = own, .from_all = all,
                                    .huge = are_huge(group, all, own.bytes)});
}
