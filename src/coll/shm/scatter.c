/* Scatter and all-to-all of blocks of any length, in a pipeline. A writer's stream begins with a
 * table of where each block ends. The blocks follow, starting with that of the next member round
 * the ring. A reader polls only for the chunks that hold its block. */
#include "coll/shm/single_copy.h"

struct scatter_args {
    const struct kn_subgroup *group;
    enum kn_collective kind;
    int root;
    bool reads_root;
    /* Where the root's block for this member goes. */
    struct kn_data own;
    /* NULL to write nothing. */
    const struct kn_blocks *outgoing;
    /* Where the blocks of all members go, or NULL. */
    const struct kn_blocks *from_all;
};

struct stream_layout {
    /* Where the first block begins. */
    size_t blocks_start;
    struct kn_chunks chunks;
};

struct block_writer {
    struct stream_layout layout;
    /* The block that is being written, and how much of it is done. */
    int turn;
    size_t done;
    /* Where the block of each turn ends, counted from the start of the first. */
    uint64_t ends[KN_WIDEST_GROUP];
};

/* What a reader gets from one writer. */
struct incoming_block {
    struct kn_data data;
    /* Where the block begins in the stream, and the length of the stream's chunks. */
    size_t start, chunk_bytes;
};

struct scatter_state {
    struct kn_pipeline pipeline;
    bool must_open;
    int error;
    /* The next writer to read the current chunk from, and whether the earlier ones have more. */
    int turn;
    bool has_more_chunks;
    struct block_writer writer;
    struct incoming_block incoming[KN_WIDEST_GROUP];
};

/* The last block ends with the stream, and the writer has none for itself. */
KN_INLINE size_t table_bytes(const struct kn_subgroup *group)
{
    return (size_t)(group->ranks.size - 2) * sizeof(uint64_t);
}

/* Of a stream that has `bytes` in its blocks. */
KN_INLINE struct stream_layout layout_of(const struct scatter_args *args, size_t bytes)
{
    size_t start = table_bytes(args->group);
    if (start + bytes > KN_INLINE_BYTES)
        start = KN_ROUND_UP(start, KN_CACHE_LINE);
    const size_t each =
        kn_shm_chunk_bytes(args->group->segment, start + bytes, args->kind == KN_ALLTOALLV);
    return (struct stream_layout){start, kn_chunks_of(start + bytes, each)};
}

KN_INLINE struct kn_data outgoing_block(const struct scatter_args *args, int turn)
{
    return kn_block(args->outgoing, kn_subgroup_shift(args->group, args->group->me, turn));
}

KN_INLINE void lay_out_stream(const struct scatter_args *args, struct block_writer *writer)
{
    size_t bytes = 0;
    for (int turn = 1; turn < args->group->ranks.size; turn++)
        writer->ends[turn] = bytes += outgoing_block(args, turn).bytes;
    writer->layout = layout_of(args, bytes);
    writer->turn = 1;
    writer->done = 0;
}

KN_INLINE bool write_chunk(const struct scatter_args *args, struct block_writer *writer,
                           size_t chunk)
{
    const struct kn_subgroup *group = args->group;
    char *to;
    if (!kn_segment_claim(group->segment, chunk, &to))
        return false;
    const size_t capacity = writer->layout.chunks.each;
    size_t used = chunk ? 0 : writer->layout.blocks_start;
    if (used)
        memcpy(to, &writer->ends[1], table_bytes(group));
    while (used < capacity && writer->turn < group->ranks.size) {
        const struct kn_data block = outgoing_block(args, writer->turn);
        const size_t bytes = KN_MIN(block.bytes - writer->done, capacity - used);
        kn_shm_fill(group->segment, &block, writer->done, to + used, bytes);
        used += bytes;
        writer->done += bytes;
        if (writer->done == block.bytes) {
            writer->turn++;
            writer->done = 0;
        }
    }
    kn_segment_publish(group->segment, chunk);
    return true;
}

/* Looks up this member's block in the writer's table. Returns as kn_shm_poll() does. */
KN_INLINE int find_block(const struct scatter_args *args, int writer, struct incoming_block *block)
{
    const struct kn_subgroup *group = args->group;
    const int turn = kn_subgroup_shift(group, group->me, -writer);
    const struct kn_stream_header *header = kn_segment_poll_header(group->segment, writer);
    if (kn_unlikely(!header))
        return KN_AGAIN;
    const size_t bytes = header->declared;
    uint64_t begin = 0, end = bytes;
    if (turn > 1)
        memcpy(&begin, kn_segment_chunk(group->segment, writer, 0) + (turn - 2) * sizeof end,
               sizeof end);
    if (turn < group->ranks.size - 1)
        memcpy(&end, kn_segment_chunk(group->segment, writer, 0) + (turn - 1) * sizeof end,
               sizeof end);
    if (!kn_shm_accepts(end - begin, block->data.bytes))
        return kn_coll_mismatch(kn_subgroup_rank(group, writer), end - begin, block->data.bytes);
    block->data.bytes = end - begin;
    const struct stream_layout layout = layout_of(args, bytes);
    block->start = layout.blocks_start + begin;
    block->chunk_bytes = layout.chunks.each;
    return MPI_SUCCESS;
}

/* A reader whose block is empty does not wait for the writer. */
KN_INLINE enum kn_chunk_read read_chunk(const struct scatter_args *args, int writer,
                                        struct incoming_block *block, size_t chunk,
                                        int *first_error)
{
    const struct kn_subgroup *group = args->group;
    const int outcome = !chunk && block->data.bytes ? find_block(args, writer, block) : MPI_SUCCESS;
    if (kn_unlikely(outcome)) {
        if (outcome == KN_AGAIN)
            return KN_CHUNK_NOT_READY;
        kn_shm_keep_error(first_error, outcome);
        block->data.bytes = 0;
    }
    if (!block->data.bytes)
        return KN_CHUNK_WAS_LAST;
    const size_t first = chunk * block->chunk_bytes, last = block->start + block->data.bytes;
    const size_t begin = KN_MAX(first, block->start);
    const size_t end = KN_MIN(first + block->chunk_bytes, last);
    if (begin < end) {
        struct kn_segment *segment = group->segment;
        if (!kn_segment_poll_chunk(segment, writer,
                                   kn_segment_header(segment, &segment->members[writer]), chunk))
            return KN_CHUNK_NOT_READY;
        kn_shm_read(
            group, writer, chunk, (struct kn_span){begin - first, end - begin}, &block->data,
            begin - block->start,
            kn_shm_exceeds_caches(group->segment, block->data.bytes * (size_t)group->ranks.size));
    }
    return end < last ? KN_CHUNK_HAS_NEXT : KN_CHUNK_WAS_LAST;
}

KN_INLINE enum kn_chunk_read read_from_all(const struct scatter_args *args,
                                           struct scatter_state *state, size_t chunk)
{
    bool has_more = state->has_more_chunks;
    for (int turn = state->turn; turn < args->group->ranks.size; turn++) {
        const int writer = kn_segment_source(args->group->segment, turn);
        if (!chunk)
            state->incoming[turn].data = kn_block(args->from_all, writer);
        const enum kn_chunk_read outcome =
            read_chunk(args, writer, &state->incoming[turn], chunk, &state->error);
        if (kn_unlikely(outcome == KN_CHUNK_NOT_READY)) {
            state->turn = turn;
            state->has_more_chunks = has_more;
            return outcome;
        }
        has_more |= outcome == KN_CHUNK_HAS_NEXT;
    }
    state->turn = 1;
    state->has_more_chunks = false;
    return has_more ? KN_CHUNK_HAS_NEXT : KN_CHUNK_WAS_LAST;
}

KN_INLINE void scatter_start(const struct scatter_args *args, struct scatter_state *state)
{
    struct kn_segment *segment = args->group->segment;
    state->must_open = true;
    state->error = MPI_SUCCESS;
    state->turn = 1;
    state->has_more_chunks = false;
    kn_segment_begin(segment, args->kind, args->root);
    if (args->reads_root)
        state->incoming[0].data = args->own;
    else
        lay_out_stream(args, &state->writer);
    state->pipeline =
        kn_pipeline_begin(segment, args->reads_root ? 0 : state->writer.layout.chunks.count,
                          args->reads_root || args->from_all);
}

KN_INLINE int scatter_advance(const struct scatter_args *args, struct scatter_state *state)
{
    const struct kn_subgroup *group = args->group;
    struct kn_segment *segment = group->segment;
    struct kn_pipeline *pipeline = &state->pipeline;
    const bool writes = !args->reads_root;
    if (writes && state->must_open) {
        const struct stream_layout *layout = &state->writer.layout;
        if (!kn_segment_open(segment, layout->chunks.total - layout->blocks_start,
                             layout->chunks.each, layout->chunks.count))
            return KN_AGAIN;
        state->must_open = false;
    }
    while (!kn_pipeline_is_done(pipeline)) {
        if (writes && kn_pipeline_writes_next(segment, pipeline)) {
            if (!write_chunk(args, &state->writer, pipeline->written))
                return KN_AGAIN;
            pipeline->written++;
        } else if (args->reads_root || args->from_all) {
            const enum kn_chunk_read outcome =
                args->reads_root
                    ? read_chunk(args, args->root, state->incoming, pipeline->read, &state->error)
                    : read_from_all(args, state, pipeline->read);
            if (kn_unlikely(outcome == KN_CHUNK_NOT_READY))
                return KN_AGAIN;
            kn_pipeline_end_read(segment, pipeline, outcome == KN_CHUNK_HAS_NEXT);
        }
    }
    if (writes) {
        kn_segment_prefetch(segment);
        const struct kn_data from = kn_block(args->outgoing, group->me);
        kn_shm_copy_own(
            args->from_all ? kn_block(args->from_all, group->me) : args->own, from,
            (struct kn_span){0, from.bytes},
            kn_shm_exceeds_caches(group->segment, from.bytes * (size_t)group->ranks.size));
    }
    return state->error;
}

static void scatter_keep(struct kn_executor *exec, struct scatter_args *args)
{
    args->outgoing = kn_exec_keep_blocks(exec, args->outgoing);
    args->from_all = kn_exec_keep_blocks(exec, args->from_all);
}

KN_SHM_ALGORITHM(scatter);

int kn_shm_scatter(struct kn_executor *exec, const struct kn_subgroup *group, struct kn_data own,
                   const struct kn_blocks *all, int root)
{
    if (group->me != root)
        return KN_SHM_SINGLE_COPY_OR(
            KN_SHM_RUN(scatter, exec, group, KN_SCATTER, root, .reads_root = true, .own = own),
            own.bytes >= KN_SHORTEST_CHOICE, group, KN_SCATTER, root, .incoming = own);
    return KN_SHM_SINGLE_COPY_OR(
        KN_SHM_RUN(scatter, exec, group, KN_SCATTER, root, .own = own, .outgoing = all),
        kn_block(all, !root).bytes >= KN_SHORTEST_CHOICE, group, KN_SCATTER, root,
        .outgoing = kn_block(all, !root), .own_place = own, .own = kn_block(all, root));
}

int kn_shm_alltoallv(struct kn_executor *exec, const struct kn_subgroup *group,
                     const struct kn_blocks *outgoing, const struct kn_blocks *incoming)
{
    const int me = group->me;
    /* Where a block may be too short, the two might not both find the call long. */
    return KN_SHM_SINGLE_COPY_OR(
        KN_SHM_RUN(scatter, exec, group, KN_ALLTOALLV, .outgoing = outgoing, .from_all = incoming),
        kn_shm_is_long_exchange(kn_block(outgoing, !me).bytes, kn_block(incoming, !me).bytes) &&
            group->segment->number_mask,
        group, KN_ALLTOALLV, 0, kn_block(outgoing, !me), kn_block(incoming, !me),
        kn_block(incoming, me), kn_block(outgoing, me), NULL);
}
