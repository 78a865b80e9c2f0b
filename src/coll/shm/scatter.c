/* The shared-memory collectives in which a writer has a block of any length for each reader. The
 * blocks follow each other in its stream, from the next member on round the ring, after a table of
 * the borders between them. A reader waits only for the rounds that hold its block. */
#include "coll/shm/steps.h"

struct deal {
    enum kn_collective kind;
    int root;
    /* NULL to write nothing. */
    const struct kn_blocks *outgoing;
    /* Where the root's block goes, or else those of all members; NULL for both to read nothing. */
    const struct kn_data *from_root;
    const struct kn_blocks *from_all;
};

/* The shape of a stream that declares `bytes` in its blocks. */
struct layout {
    size_t head;
    struct kn_chunks pieces;
};

KN_INLINE size_t table_bytes(const struct kn_subgroup *group)
{
    return (size_t)(group->ranks.size - 2) * sizeof(uint64_t);
}

KN_INLINE struct layout layout_of(const struct kn_subgroup *group, size_t bytes)
{
    const bool all_write = kn_label_kind(group->segment->label) == KN_ALLTOALLV;
    size_t head = table_bytes(group);
    if (head + bytes > KN_INLINE_BYTES)
        head = KN_ROUND_UP(head, KN_CACHE_LINE);
    return (struct layout){
        head,
        kn_chunks_of(head + bytes, kn_shm_chunk_bytes(group->segment, head + bytes, all_write))};
}

struct dealer {
    struct layout layout;
    /* Where the block of each turn ends, among the blocks. */
    uint64_t ends[KN_SEGMENT_MAX_MEMBERS];
    /* The block in hand, and how much of it is written. */
    int turn;
    size_t done;
};

KN_INLINE void open_stream(const struct kn_subgroup *group, const struct kn_blocks *blocks,
                           struct dealer *dealer)
{
    size_t bytes = 0;
    for (int turn = 1; turn < group->ranks.size; turn++)
        dealer->ends[turn] = bytes +=
            kn_block(blocks, kn_subgroup_shift(group, group->me, turn)).bytes;
    dealer->layout = layout_of(group, bytes);
    dealer->turn = 1;
    dealer->done = 0;
    kn_segment_open(group->segment, bytes, dealer->layout.pieces.each, dealer->layout.pieces.count);
}

KN_INLINE void write_chunk(const struct kn_subgroup *group, const struct kn_blocks *blocks,
                           struct dealer *dealer, size_t chunk)
{
    char *to = kn_segment_claim(group->segment, chunk);
    const size_t buffer = dealer->layout.pieces.each;
    size_t used = chunk ? 0 : dealer->layout.head;
    if (used)
        memcpy(to, &dealer->ends[1], table_bytes(group));
    while (used < buffer && dealer->turn < group->ranks.size) {
        const struct kn_data block =
            kn_block(blocks, kn_subgroup_shift(group, group->me, dealer->turn));
        const size_t bytes = KN_MIN(block.bytes - dealer->done, buffer - used);
        kn_segment_fill(group->segment, &block, dealer->done, to + used, bytes);
        used += bytes;
        dealer->done += bytes;
        if (dealer->done == block.bytes) {
            dealer->turn++;
            dealer->done = 0;
        }
    }
    kn_segment_publish(group->segment, chunk);
}

/* What a reader gets from one writer. */
struct hand {
    struct kn_data block;
    /* Where the block begins in the stream, and the length of the stream's rounds. */
    size_t start, chunk_bytes;
};

KN_INLINE int find_block(const struct kn_subgroup *group, int writer, struct hand *hand)
{
    const int member_index = group->first_index + writer,
              turn = kn_subgroup_shift(group, group->me, -writer);
    const size_t bytes = kn_segment_await(group->segment, member_index)->declared;
    uint64_t begin = 0, end = bytes;
    if (turn > 1)
        memcpy(&begin, kn_segment_chunk(group->segment, member_index, 0) + (turn - 2) * sizeof end,
               sizeof end);
    if (turn < group->ranks.size - 1)
        memcpy(&end, kn_segment_chunk(group->segment, member_index, 0) + (turn - 1) * sizeof end,
               sizeof end);
    if (kn_unlikely(end - begin != hand->block.bytes) &&
        (end - begin > hand->block.bytes || !kn_front_end.has_lax_counts))
        return kn_coll_mismatch(kn_subgroup_rank(group, writer), end - begin, hand->block.bytes);
    hand->block.bytes = end - begin;
    const struct layout layout = layout_of(group, bytes);
    hand->start = layout.head + begin;
    hand->chunk_bytes = layout.pieces.each;
    return MPI_SUCCESS;
}

/* Says whether later rounds hold more of the block. An empty block waits for nobody. */
KN_INLINE bool read_chunk(const struct kn_subgroup *group, int writer, struct hand *hand,
                          size_t chunk, int *error)
{
    if (!chunk && hand->block.bytes && !kn_shm_succeeds(find_block(group, writer, hand), error))
        hand->block.bytes = 0;
    if (!hand->block.bytes)
        return false;
    const size_t first = chunk * hand->chunk_bytes, last = hand->start + hand->block.bytes;
    const size_t begin = KN_MAX(first, hand->start), end = KN_MIN(first + hand->chunk_bytes, last);
    if (begin < end) {
        struct kn_segment *segment = group->segment;
        const int member_index = group->first_index + writer;
        kn_segment_await_chunk(segment, member_index,
                               kn_segment_header(segment, &segment->members[member_index]), chunk);
        kn_shm_take(group, writer, chunk, (struct kn_range){begin - first, end - begin},
                    &hand->block, begin - hand->start,
                    kn_shm_is_huge(group, hand->block.bytes * (size_t)group->ranks.size));
    }
    return end < last;
}

KN_INLINE int run(const struct kn_subgroup *group, const struct deal deal)
{
    struct kn_segment *segment = group->segment;
    struct dealer dealer;
    struct hand hands[KN_SEGMENT_MAX_MEMBERS];
    int error = MPI_SUCCESS;
    kn_segment_begin(segment, deal.kind, deal.root);
    if (deal.outgoing)
        open_stream(group, deal.outgoing, &dealer);
    if (deal.from_root)
        hands[0].block = *deal.from_root;
    struct kn_pipeline pipeline = kn_pipeline_begin(
        segment, deal.outgoing ? dealer.layout.pieces.count : 0, deal.from_root || deal.from_all);
    while (kn_pipeline_goes_on(&pipeline)) {
        if (kn_pipeline_writes_next(segment, &pipeline)) {
            write_chunk(group, deal.outgoing, &dealer, pipeline.written++);
            continue;
        }
        bool more = deal.from_root && read_chunk(group, deal.root, hands, pipeline.read, &error);
        for (int turn = 1; deal.from_all && turn < group->ranks.size; turn++) {
            const int writer = kn_shm_source(group, turn);
            if (!pipeline.read)
                hands[turn].block = kn_block(deal.from_all, writer);
            more |= read_chunk(group, writer, &hands[turn], pipeline.read, &error);
        }
        kn_pipeline_end_chunk(segment, &pipeline, more);
    }
    if (deal.outgoing)
        kn_segment_prefetch(segment);
    return error;
}

static void copy_own(const struct kn_subgroup *group, struct kn_data to, struct kn_data from)
{
    kn_shm_copy_piece(to, from, (struct kn_range){0, from.bytes},
                      kn_shm_is_huge(group, from.bytes * (size_t)group->ranks.size));
}

int kn_shm_scatter(const struct kn_subgroup *group, struct kn_data own, const struct kn_blocks *all,
                   int root)
{
    if (group->me != root)
        return run(group, (struct deal){KN_SCATTER, root, .from_root = &own});
    run(group, (struct deal){KN_SCATTER, root, .outgoing = all});
    copy_own(group, own, kn_block(all, root));
    return MPI_SUCCESS;
}

int kn_shm_alltoallv(const struct kn_subgroup *group, const struct kn_blocks *outgoing,
                     const struct kn_blocks *incoming)
{
    const int error =
        run(group, (struct deal){KN_ALLTOALLV, .outgoing = outgoing, .from_all = incoming});
    copy_own(group, kn_block(incoming, group->me), kn_block(outgoing, group->me));
    return error;
}
