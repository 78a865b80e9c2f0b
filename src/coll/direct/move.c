/* The direct collectives in which a member's stream is the same for all its readers. */
#include "coll/direct/slate.h"
#include "coll/direct/steps.h"

struct move {
    enum kn_collective kind;
    int root;
    bool writes;
    /* What this member writes; and with `from_all`, what it copies to its own block. */
    struct kn_data out;
    /* Where the root's stream goes, or else those of all members; NULL for both to read nothing. */
    const struct kn_data *from_root;
    const struct kn_blocks *from_all;
    /* See kn_direct_is_huge(). */
    bool huge;
};

KN_INLINE struct kn_pieces pieces_of(const struct kn_board *board, const struct move *move,
                                     size_t bytes)
{
    return kn_pieces_of(bytes, kn_direct_piece(board, bytes, move->kind == KN_ALLGATHER));
}

/* Says whether the stream has more rounds. One of the wrong length is left unread. */
KN_INLINE bool read_round(const struct kn_team *team, const struct move *move, int writer,
                          struct kn_data block, size_t round, int *error)
{
    if (kn_front_end.has_lax_counts && move->kind != KN_ALLGATHER) {
        const size_t declared = kn_board_await(team->board, team->first_seat + writer)->declared;
        block.bytes = KN_MIN(block.bytes, declared);
    }
    const struct kn_pieces pieces = pieces_of(team->board, move, block.bytes);
    if (round >= pieces.count ||
        !kn_direct_succeeds(kn_direct_await(team, writer, block.bytes, round), error))
        return false;
    const struct kn_span piece = kn_piece_in(pieces, round);
    kn_direct_take(team, writer, round, (struct kn_span){0, piece.length}, &block, piece.first,
                   move->huge);
    return round + 1 < pieces.count;
}

KN_INLINE void copy_own(const struct kn_team *team, const struct move *move, struct kn_pieces own,
                        size_t *copied)
{
    kn_direct_copy_piece(kn_block(move->from_all, team->me), move->out,
                         kn_piece_in(own, (*copied)++), move->huge);
}

/* A member waits only once it has nothing else to copy. `copied` counts its own block's pieces. */
KN_INLINE bool read_from_all(const struct kn_team *team, const struct move *move,
                             struct kn_pieces own, size_t *copied, size_t round, int *error)
{
    if (*copied == round && round < own.count)
        copy_own(team, move, own, copied);
    const int others = team->ranks.size - 1;
    int writers[2 * KN_BOARD_MOST_SEATS], count = 0;
    for (int turn = 1; turn <= others; turn++)
        writers[count++] = kn_direct_source(team, turn);
    bool more = false;
    for (int i = 0; i < count; i++) {
        const int writer = writers[i], seat = team->first_seat + writer;
        if (i < others && i + 1 < count && !kn_board_has_come(team->board, seat, round)) {
            writers[count++] = writer;
            continue;
        }
        while (*copied < own.count && !kn_board_has_come(team->board, seat, round))
            copy_own(team, move, own, copied);
        more |= read_round(team, move, writer, kn_block(move->from_all, writer), round, error);
    }
    return more || *copied < own.count;
}

KN_INLINE int run(const struct kn_team *team, const struct move move)
{
    struct kn_board *board = team->board;
    const struct kn_pieces own = pieces_of(board, &move, move.out.bytes);
    size_t copied = 0;
    int error = MPI_SUCCESS;
    kn_board_begin(board, move.kind, move.root);
    struct kn_pace pace =
        kn_pace_begin(board, move.writes ? own.count : 0, move.from_root || move.from_all);
    if (move.writes)
        kn_board_open(board, own.total, own.each, own.count);
    while (kn_pace_goes_on(&pace)) {
        if (kn_pace_writes_next(board, &pace)) {
            const struct kn_span piece = kn_piece_in(own, pace.written);
            kn_board_fill(board, &move.out, piece.first, kn_board_claim(board, pace.written),
                          piece.length);
            kn_board_publish(board, pace.written++);
        } else if (move.from_all) {
            kn_pace_end_round(board, &pace,
                              read_from_all(team, &move, own, &copied, pace.read, &error));
        } else if (move.from_root) {
            kn_pace_end_round(
                board, &pace,
                read_round(team, &move, move.root, *move.from_root, pace.read, &error));
        }
    }
    if (move.writes)
        kn_board_look_ahead(board);
    return error;
}

void kn_direct_barrier(const struct kn_team *team)
{
    struct kn_board *board = team->board;
    kn_board_begin(board, KN_BARRIER, 0);
    if (!board->slate)
        kn_board_declare(board, 0);
    if (!board->slate || !kn_slate_swap(board, NULL, 0))
        kn_direct_await_all(team, 0, 0);
    kn_board_finish(board);
}

static int offer(const struct kn_team *team, enum kn_collective kind, int root, struct kn_data data)
{
    return run(team, (struct move){kind, root, .writes = true, .out = data});
}

int kn_direct_bcast(const struct kn_team *team, struct kn_data data, int root)
{
    if (team->me == root)
        return offer(team, KN_BCAST, root, data);
    return run(team, (struct move){KN_BCAST, root, .from_root = &data,
                                   .huge = kn_direct_is_huge(team, data.bytes)});
}

/* Only blocks that could make a huge result are worth adding up. */
KN_INLINE bool are_huge(const struct kn_team *team, const struct kn_blocks *all, size_t own_bytes)
{
    if (own_bytes < KN_BOARD_LARGEST_ROUND / 4)
        return false;
    size_t total = 0;
    for (int member = 0; member < team->ranks.size; member++)
        total += kn_block(all, member).bytes;
    return kn_direct_is_huge(team, total);
}

int kn_direct_gather(const struct kn_team *team, struct kn_data own, const struct kn_blocks *all,
                     int root)
{
    if (team->me != root)
        return offer(team, KN_GATHER, root, own);
    return run(team, (struct move){KN_GATHER, root, .out = own, .from_all = all,
                                   .huge = are_huge(team, all, own.bytes)});
}

int kn_direct_allgather(const struct kn_team *team, struct kn_data own, const struct kn_blocks *all)
{
    if (team->ranks.size == 2 && all->shape == KN_BLOCKS_EVEN) {
        const struct kn_row incoming = kn_blocks_row(all);
        return kn_direct_alltoall(team, KN_ALLGATHER, &(struct kn_row){own, 0}, &incoming);
    }
    return run(team, (struct move){KN_ALLGATHER, .writes = true, .out = own, .from_all = all,
                                   .huge = are_huge(team, all, own.bytes)});
}
