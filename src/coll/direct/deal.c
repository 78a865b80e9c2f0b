/* The direct collectives in which a writer has a block of any length for each reader. The blocks
 * follow each other in its stream, from the next member on round the ring, after a table of the
 * borders between them. A reader waits only for the rounds that hold its block. */
#include "coll/direct/steps.h"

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
    struct kn_pieces pieces;
};

KN_INLINE size_t table_bytes(const struct kn_team *team)
{
    return (size_t)(team->ranks.size - 2) * sizeof(uint64_t);
}

KN_INLINE struct layout layout_of(const struct kn_team *team, size_t bytes)
{
    const bool all_write = kn_topic_kind(team->board->topic) == KN_ALLTOALLV;
    size_t head = table_bytes(team);
    if (head + bytes > KN_NOTICE_BYTES)
        head = KN_ROUND_UP(head, KN_CACHE_LINE);
    return (struct layout){
        head, kn_pieces_of(head + bytes, kn_direct_piece(team->board, head + bytes, all_write))};
}

struct dealer {
    struct layout layout;
    /* Where the block of each turn ends, among the blocks. */
    uint64_t ends[KN_BOARD_MOST_SEATS];
    /* The block in hand, and how much of it is written. */
    int turn;
    size_t done;
};

KN_INLINE void open_stream(const struct kn_team *team, const struct kn_blocks *blocks,
                           struct dealer *dealer)
{
    size_t bytes = 0;
    for (int turn = 1; turn < team->ranks.size; turn++)
        dealer->ends[turn] = bytes += kn_block(blocks, kn_team_shift(team, team->me, turn)).bytes;
    dealer->layout = layout_of(team, bytes);
    dealer->turn = 1;
    dealer->done = 0;
    kn_board_open(team->board, bytes, dealer->layout.pieces.each, dealer->layout.pieces.count);
}

KN_INLINE void write_round(const struct kn_team *team, const struct kn_blocks *blocks,
                           struct dealer *dealer, size_t round)
{
    char *to = kn_board_claim(team->board, round);
    const size_t room = dealer->layout.pieces.each;
    size_t used = round ? 0 : dealer->layout.head;
    if (used)
        memcpy(to, &dealer->ends[1], table_bytes(team));
    while (used < room && dealer->turn < team->ranks.size) {
        const struct kn_data block = kn_block(blocks, kn_team_shift(team, team->me, dealer->turn));
        const size_t bytes = KN_MIN(block.bytes - dealer->done, room - used);
        kn_board_fill(team->board, &block, dealer->done, to + used, bytes);
        used += bytes;
        dealer->done += bytes;
        if (dealer->done == block.bytes) {
            dealer->turn++;
            dealer->done = 0;
        }
    }
    kn_board_publish(team->board, round);
}

/* What a reader gets from one writer. */
struct hand {
    struct kn_data block;
    /* Where the block begins in the stream, and the length of the stream's rounds. */
    size_t start, round_bytes;
};

KN_INLINE int find_block(const struct kn_team *team, int writer, struct hand *hand)
{
    const int seat = team->first_seat + writer, turn = kn_team_shift(team, team->me, -writer);
    const size_t bytes = kn_board_await(team->board, seat)->declared;
    uint64_t begin = 0, end = bytes;
    if (turn > 1)
        memcpy(&begin, kn_board_round(team->board, seat, 0) + (turn - 2) * sizeof end, sizeof end);
    if (turn < team->ranks.size - 1)
        memcpy(&end, kn_board_round(team->board, seat, 0) + (turn - 1) * sizeof end, sizeof end);
    if (kn_unlikely(end - begin != hand->block.bytes) &&
        (end - begin > hand->block.bytes || !kn_front_end.has_lax_counts))
        return kn_coll_mismatch(kn_team_rank(team, writer), end - begin, hand->block.bytes);
    hand->block.bytes = end - begin;
    const struct layout layout = layout_of(team, bytes);
    hand->start = layout.head + begin;
    hand->round_bytes = layout.pieces.each;
    return MPI_SUCCESS;
}

/* Says whether later rounds hold more of the block. An empty block waits for nobody. */
KN_INLINE bool read_round(const struct kn_team *team, int writer, struct hand *hand, size_t round,
                          int *error)
{
    if (!round && hand->block.bytes && !kn_direct_succeeds(find_block(team, writer, hand), error))
        hand->block.bytes = 0;
    if (!hand->block.bytes)
        return false;
    const size_t first = round * hand->round_bytes, last = hand->start + hand->block.bytes;
    const size_t begin = KN_MAX(first, hand->start), end = KN_MIN(first + hand->round_bytes, last);
    if (begin < end) {
        struct kn_board *board = team->board;
        const int seat = team->first_seat + writer;
        kn_board_await_round(board, seat, kn_board_notice(board, &board->seats[seat]), round);
        kn_direct_take(team, writer, round, (struct kn_span){begin - first, end - begin},
                       &hand->block, begin - hand->start,
                       kn_direct_is_huge(team, hand->block.bytes * (size_t)team->ranks.size));
    }
    return end < last;
}

KN_INLINE int run(const struct kn_team *team, const struct deal deal)
{
    struct kn_board *board = team->board;
    struct dealer dealer;
    struct hand hands[KN_BOARD_MOST_SEATS];
    int error = MPI_SUCCESS;
    kn_board_begin(board, deal.kind, deal.root);
    if (deal.outgoing)
        open_stream(team, deal.outgoing, &dealer);
    if (deal.from_root)
        hands[0].block = *deal.from_root;
    struct kn_pace pace = kn_pace_begin(board, deal.outgoing ? dealer.layout.pieces.count : 0,
                                        deal.from_root || deal.from_all);
    while (kn_pace_goes_on(&pace)) {
        if (kn_pace_writes_next(board, &pace)) {
            write_round(team, deal.outgoing, &dealer, pace.written++);
            continue;
        }
        bool more = deal.from_root && read_round(team, deal.root, hands, pace.read, &error);
        for (int turn = 1; deal.from_all && turn < team->ranks.size; turn++) {
            const int writer = kn_direct_source(team, turn);
            if (!pace.read)
                hands[turn].block = kn_block(deal.from_all, writer);
            more |= read_round(team, writer, &hands[turn], pace.read, &error);
        }
        kn_pace_end_round(board, &pace, more);
    }
    if (deal.outgoing)
        kn_board_look_ahead(board);
    return error;
}

static void copy_own(const struct kn_team *team, struct kn_data to, struct kn_data from)
{
    kn_direct_copy_piece(to, from, (struct kn_span){0, from.bytes},
                         kn_direct_is_huge(team, from.bytes * (size_t)team->ranks.size));
}

int kn_direct_scatter(const struct kn_team *team, struct kn_data own, const struct kn_blocks *all,
                      int root)
{
    if (team->me != root)
        return run(team, (struct deal){KN_SCATTER, root, .from_root = &own});
    run(team, (struct deal){KN_SCATTER, root, .outgoing = all});
    copy_own(team, own, kn_block(all, root));
    return MPI_SUCCESS;
}

int kn_direct_alltoallv(const struct kn_team *team, const struct kn_blocks *outgoing,
                        const struct kn_blocks *incoming)
{
    const int error =
        run(team, (struct deal){KN_ALLTOALLV, .outgoing = outgoing, .from_all = incoming});
    copy_own(team, kn_block(incoming, team->me), kn_block(outgoing, team->me));
    return error;
}
