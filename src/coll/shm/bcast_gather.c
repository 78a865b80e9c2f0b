/* Broadcast, gather and allgather in a pipeline: a writer's stream is its own block, written once
 * for all its readers. */
#include "coll/shm/single_copy.h"

struct multicast_args {
    const struct kn_subgroup *group;
    enum kn_collective kind;
    int root;
    bool writes, reads_root, non_temporal;
    /* What this member writes, and with `from_all` also copies to its own block. With `reads_root`,
     * where the root's stream goes. */
    struct kn_data data;
    /* Where the streams of all members go, or NULL. */
    const struct kn_blocks *from_all;
};

/* The writers whose current chunk is still to be read: those from `next` to `count`. */
struct writer_queue {
    int next, count;
    bool has_more_chunks;
    uint16_t writers[2 * KN_WIDEST_GROUP];
};

struct multicast_state {
    struct kn_pipeline pipeline;
    struct kn_chunks own;
    /* The chunks of `own` that have been copied to this member's block. */
    size_t copied;
    bool must_open;
    int error;
    struct writer_queue queue;
};

KN_INLINE struct kn_chunks chunks_of(const struct multicast_args *args, size_t bytes)
{
    return kn_chunks_of(
        bytes, kn_shm_chunk_bytes(args->group->segment, bytes, args->kind == KN_ALLGATHER));
}

/* A stream of the wrong length is left unread. */
KN_INLINE enum kn_chunk_read read_chunk(const struct multicast_args *args, int writer,
                                        struct kn_data block, size_t chunk, int *first_error)
{
    const struct kn_subgroup *group = args->group;
    if (kn_front_end.has_lax_counts && args->kind != KN_ALLGATHER) {
        const struct kn_stream_header *header = kn_segment_poll_header(group->segment, writer);
        if (!header)
            return KN_CHUNK_NOT_READY;
        const size_t declared = header->declared;
        block.bytes = KN_MIN(block.bytes, declared);
    }
    const struct kn_chunks chunks = chunks_of(args, block.bytes);
    if (chunk >= chunks.count)
        return KN_CHUNK_WAS_LAST;
    const int outcome = kn_shm_poll(group, writer, block.bytes, chunk);
    if (kn_unlikely(outcome)) {
        if (outcome == KN_AGAIN)
            return KN_CHUNK_NOT_READY;
        kn_shm_keep_error(first_error, outcome);
        return KN_CHUNK_WAS_LAST;
    }
    const struct kn_span range = kn_chunk_at(chunks, chunk);
    kn_shm_read(group, writer, chunk, (struct kn_span){0, range.length}, &block, range.first,
                args->non_temporal);
    return chunk + 1 < chunks.count ? KN_CHUNK_HAS_NEXT : KN_CHUNK_WAS_LAST;
}

KN_INLINE void copy_own_chunk(const struct multicast_args *args, struct multicast_state *state)
{
    kn_shm_copy_own(kn_block(args->from_all, args->group->me), args->data,
                    kn_chunk_at(state->own, state->copied++), args->non_temporal);
}

/* A writer that is late goes to the back of the queue, once. This member waits for it only when it
 * has nothing else to copy. */
KN_INLINE enum kn_chunk_read read_from_all(const struct multicast_args *args,
                                           struct multicast_state *state, size_t chunk)
{
    const struct kn_subgroup *group = args->group;
    struct writer_queue *queue = &state->queue;
    const int others = group->ranks.size - 1;
    if (!queue->count) {
        if (state->copied == chunk && chunk < state->own.count)
            copy_own_chunk(args, state);
        for (int turn = 1; turn <= others; turn++)
            queue->writers[turn - 1] = (uint16_t)kn_segment_source(group->segment, turn);
        queue->next = 0;
        queue->count = others;
        queue->has_more_chunks = false;
    }
    for (; queue->next < queue->count; queue->next++) {
        const int writer = queue->writers[queue->next];
        if (queue->next < others && queue->next + 1 < queue->count &&
            !kn_segment_has_arrived(group->segment, writer, chunk)) {
            queue->writers[queue->count++] = (uint16_t)writer;
            continue;
        }
        while (state->copied < state->own.count &&
               !kn_segment_has_arrived(group->segment, writer, chunk))
            copy_own_chunk(args, state);
        const enum kn_chunk_read outcome =
            read_chunk(args, writer, kn_block(args->from_all, writer), chunk, &state->error);
        if (kn_unlikely(outcome == KN_CHUNK_NOT_READY))
            return outcome;
        queue->has_more_chunks |= outcome == KN_CHUNK_HAS_NEXT;
    }
    queue->count = 0;
    return queue->has_more_chunks || state->copied < state->own.count ? KN_CHUNK_HAS_NEXT
                                                                      : KN_CHUNK_WAS_LAST;
}

KN_INLINE void multicast_start(const struct multicast_args *args, struct multicast_state *state)
{
    struct kn_segment *segment = args->group->segment;
    state->own = chunks_of(args, args->data.bytes);
    state->copied = 0;
    state->must_open = args->writes;
    state->error = MPI_SUCCESS;
    state->queue.count = 0;
    kn_segment_begin(segment, args->kind, args->root);
    state->pipeline = kn_pipeline_begin(segment, args->writes ? state->own.count : 0,
                                        args->reads_root || args->from_all);
}

KN_INLINE int multicast_advance(const struct multicast_args *args, struct multicast_state *state)
{
    struct kn_segment *segment = args->group->segment;
    struct kn_pipeline *pipeline = &state->pipeline;
    if (args->writes && state->must_open) {
        if (!kn_segment_open(segment, state->own.total, state->own.each, state->own.count))
            return KN_AGAIN;
        state->must_open = false;
    }
    while (!kn_pipeline_is_done(pipeline)) {
        if (args->writes && kn_pipeline_writes_next(segment, pipeline)) {
            const struct kn_span range = kn_chunk_at(state->own, pipeline->written);
            const struct kn_data data = args->data;
            char *place;
            if (!kn_segment_claim(segment, pipeline->written, &place))
                return KN_AGAIN;
            kn_shm_fill(segment, &data, range.first, place, range.length);
            kn_segment_publish(segment, pipeline->written++);
        } else if (args->from_all || args->reads_root) {
            const enum kn_chunk_read outcome =
                args->from_all
                    ? read_from_all(args, state, pipeline->read)
                    : read_chunk(args, args->root, args->data, pipeline->read, &state->error);
            if (kn_unlikely(outcome == KN_CHUNK_NOT_READY))
                return KN_AGAIN;
            kn_pipeline_end_read(segment, pipeline, outcome == KN_CHUNK_HAS_NEXT);
        }
    }
    if (args->writes)
        kn_segment_prefetch(segment);
    return state->error;
}

static void multicast_keep(struct kn_executor *exec, struct multicast_args *args)
{
    args->from_all = kn_exec_keep_blocks(exec, args->from_all);
}

KN_SHM_ALGORITHM(multicast);

static int write_only(struct kn_executor *exec, const struct kn_subgroup *group,
                      enum kn_collective kind, int root, struct kn_data data)
{
    return KN_SHM_SINGLE_COPY_OR(
        KN_SHM_RUN(multicast, exec, group, kind, root, .writes = true, .data = data),
        data.bytes >= KN_SHORTEST_CHOICE, group, kind, root, .outgoing = data);
}

int kn_shm_bcast(struct kn_executor *exec, const struct kn_subgroup *group, struct kn_data data,
                 int root)
{
    if (group->me == root)
        return write_only(exec, group, KN_BCAST, root, data);
    return KN_SHM_SINGLE_COPY_OR(
        KN_SHM_RUN(multicast, exec, group, KN_BCAST, root, .reads_root = true, .data = data,
                   .non_temporal = kn_shm_exceeds_caches(group->segment, data.bytes)),
        data.bytes >= KN_SHORTEST_CHOICE, group, KN_BCAST, root, .incoming = data);
}

/* Short blocks are not worth adding up. */
KN_INLINE bool blocks_exceed_caches(const struct kn_subgroup *group, const struct kn_blocks *all,
                                    size_t own_bytes)
{
    if (own_bytes < KN_MAX_CHUNK_BYTES / 2)
        return false;
    size_t total = 0;
    for (int member = 0; member < group->ranks.size; member++)
        total += kn_block(all, member).bytes;
    return kn_shm_exceeds_caches(group->segment, total);
}

int kn_shm_gather(struct kn_executor *exec, const struct kn_subgroup *group, struct kn_data own,
                  const struct kn_blocks *all, int root)
{
    if (group->me != root)
        return write_only(exec, group, KN_GATHER, root, own);
    return KN_SHM_SINGLE_COPY_OR(
        KN_SHM_RUN(multicast, exec, group, KN_GATHER, root, .data = own, .from_all = all,
                   .non_temporal = blocks_exceed_caches(group, all, own.bytes)),
        kn_block(all, !root).bytes >= KN_SHORTEST_CHOICE, group, KN_GATHER, root,
        .incoming = kn_block(all, !root), .own_place = kn_block(all, root), .own = own);
}

int kn_shm_allgather(struct kn_executor *exec, enum kn_algorithm algorithm,
                     const struct kn_subgroup *group, struct kn_data own,
                     const struct kn_blocks *all)
{
    if (algorithm == KN_SHM_TIERED)
        return kn_shm_tiered_gather(exec, group, own, all, KN_EVERYONE);
    if (algorithm != KN_SHM_PIPELINE) {
        const struct kn_even_blocks incoming = kn_blocks_as_even(all);
        return kn_shm_alltoall(exec, algorithm, group, KN_ALLGATHER,
                               &(struct kn_even_blocks){own, 0}, &incoming);
    }
    return KN_SHM_SINGLE_COPY_OR(
        KN_SHM_RUN(multicast, exec, group, KN_ALLGATHER, .writes = true, .data = own,
                   .from_all = all, .non_temporal = blocks_exceed_caches(group, all, own.bytes)),
        kn_shm_is_long_exchange(own.bytes, kn_block(all, !group->me).bytes), group, KN_ALLGATHER, 0,
        own, kn_block(all, !group->me), kn_block(all, group->me), own, NULL);
}
