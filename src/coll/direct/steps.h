/* The steps of which the direct collectives are made. */
#pragma once

#include "base/caches.h"
#include "coll/direct/direct.h"
#include "node/dirty_lines.h"
#include "object/errhandler.h"

/* The member to wait for in the given turn, from 1 on. Ranks that arrive one by one mostly do so in
 * rising order, and a sleeper is then woken only twice. */
KN_INLINE int kn_direct_source(const struct kn_team *team, int turn)
{
    return team->me - turn + (team->me < turn ? team->ranks.size : 0);
}

/* How much of a stream of `bytes` goes into each round. Readers that would otherwise be idle work
 * on one round while the next is written; those that write too, or wait for a CPU, gain nothing by
 * it. */
KN_INLINE size_t kn_direct_piece(const struct kn_board *board, size_t bytes, bool all_write)
{
    enum { PAGE = KN_WHOLE_VECTOR_BYTES, LARGEST_PIECE = 32 << 10 };
    if (board->crowded)
        return KN_MIN(bytes, KN_BOARD_LARGEST_ROUND);
    const size_t wanted = all_write ? bytes : KN_MAX(bytes / 4 & -(size_t)PAGE, PAGE);
    return KN_MIN(bytes, KN_MIN(wanted, LARGEST_PIECE));
}

/* A run of bytes or of elements, in pieces of `each`. */
struct kn_pieces {
    size_t total, each, count;
};

struct kn_span {
    size_t first, length;
};

KN_INLINE struct kn_pieces kn_pieces_of(size_t total, size_t each)
{
    return (struct kn_pieces){total, each, each >= total ? 1 : (total - 1) / each + 1};
}

KN_INLINE struct kn_span kn_piece_in(struct kn_pieces pieces, size_t round)
{
    const size_t first = round * pieces.each;
    return (struct kn_span){first, KN_MIN(pieces.each, pieces.total - first)};
}

/* How far a member is in a call in which it may both write a stream and read others. */
struct kn_pace {
    size_t rounds, written, read;
    bool reading;
};

KN_INLINE struct kn_pace kn_pace_begin(struct kn_board *board, size_t rounds_to_write, bool reads)
{
    if (!reads)
        kn_board_finish(board);
    return (struct kn_pace){.rounds = rounds_to_write, .reading = reads};
}

KN_INLINE bool kn_pace_goes_on(const struct kn_pace *pace)
{
    return pace->written < pace->rounds || pace->reading;
}

/* A member writes a round, and then reads an earlier one. One that has the CPU only for a turn
 * should do all that it can before it waits. */
KN_INLINE bool kn_pace_writes_next(const struct kn_board *board, const struct kn_pace *pace)
{
    return pace->written < pace->rounds &&
           (!pace->reading || pace->written < pace->read + (board->crowded ? KN_BOARD_DEPTH : 2));
}

KN_INLINE void kn_pace_end_round(struct kn_board *board, struct kn_pace *pace, bool reads_more)
{
    pace->reading = reads_more;
    if (reads_more)
        kn_board_release(board, ++pace->read);
    else
        kn_board_finish(board);
}

/* Keeps the first fault of a call that goes on, so that no other member is left waiting. */
KN_INLINE bool kn_direct_succeeds(int fault, int *error)
{
    if (kn_unlikely(fault) && !*error)
        *error = kn_error_capture(fault);
    return !fault;
}

/* Whether a result of that size, which the other members get too, is better kept out of the caches.
 */
KN_INLINE bool kn_direct_is_huge(const struct kn_team *team, size_t bytes)
{
    enum { RANKS_PER_CACHE = 8 };
    return kn_outgrows_caches(bytes / 2 * (size_t)KN_MIN(team->ranks.size, RANKS_PER_CACHE));
}

/* Waits for that round of a member's stream, and fails unless that declared `bytes`. */
KN_INLINE int kn_direct_await(const struct kn_team *team, int member, size_t bytes, size_t round)
{
    const struct kn_notice *notice = kn_board_await(team->board, team->first_seat + member);
    if (kn_unlikely(notice->declared != bytes))
        return kn_coll_mismatch(kn_team_rank(team, member), notice->declared, bytes);
    kn_board_await_round(team->board, team->first_seat + member, notice, round);
    return MPI_SUCCESS;
}

/* kn_data_store() of a part of a round that has come. */
KN_INLINE void kn_direct_take(const struct kn_team *team, int writer, size_t round,
                              struct kn_span part, const struct kn_data *data, size_t offset,
                              bool huge)
{
    const int seat = team->first_seat + writer;
    const char *from = kn_board_round(team->board, seat, round) + part.first;
    if (kn_board_wants_marks(team->board, seat))
        kn_store_and_dirty(data, offset, from, part.length, huge);
    else
        kn_data_store(data, offset, from, part.length, huge);
}

/* Of what a member sends to itself. */
KN_INLINE void kn_direct_copy_piece(struct kn_data to, struct kn_data from, struct kn_span piece,
                                    bool huge)
{
    if (kn_data_is_same(to, from))
        return;
    if (!from.type)
        kn_data_store(&to, piece.first, from.base + piece.first, piece.length, huge);
    else if (piece.first == 0)
        kn_data_copy(&to, &from);
}

/* kn_direct_await() for every other member. */
KN_INLINE int kn_direct_await_all(const struct kn_team *team, size_t bytes, size_t round)
{
    for (int turn = 1; turn < team->ranks.size; turn++)
        KN_TRY(kn_direct_await(team, kn_direct_source(team, turn), bytes, round));
    return MPI_SUCCESS;
}

KN_INLINE void kn_direct_begin_reduce(struct kn_board *board, int root)
{
    kn_board_begin(board, root == KN_EVERYONE ? KN_ALLREDUCE : KN_REDUCE, KN_MAX(root, 0));
}

/* kn_direct_reduce_scatter() for long vectors, and kn_direct_reduce() likewise for more than two
 * members: each combines a share. */
void kn_direct_scatter_shares(struct kn_plan *plan, const struct kn_team *team,
                              const struct kn_reduction *reduction, const struct kn_cuts *cuts);
void kn_direct_reduce_by_shares(struct kn_plan *plan, const struct kn_team *team,
                                const struct kn_reduction *reduction, int root);

KN_INLINE char *kn_direct_tray(const struct kn_team *team, int from, int to, size_t round)
{
    return kn_board_tray(team->board, team->first_seat + from, team->first_seat + to, round);
}
