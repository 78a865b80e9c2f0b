/* The direct collectives in which each member has a block for each other, all of one length. */
#include "coll/direct/exchange.h"

/* Where the reader's block lies in a stream that has one for everybody but the writer. */
KN_INLINE size_t place_of(int reader, int writer, size_t bytes)
{
    return (size_t)(reader - (reader > writer)) * bytes;
}

KN_INLINE void write_blocks(const struct kn_team *team, const struct kn_row *row)
{
    const size_t bytes = row->first.bytes;
    kn_board_open(team->board, bytes, bytes * (size_t)(team->ranks.size - 1), 1);
    char *stream = kn_board_claim(team->board, 0);
    for (int turn = 1; turn < team->ranks.size; turn++) {
        const int reader = kn_direct_source(team, turn);
        const struct kn_data block = kn_row_block(row, reader);
        kn_data_read(&block, 0, stream + place_of(reader, team->me, bytes), bytes);
    }
    kn_board_publish(team->board, 0);
}

KN_INLINE int read_block(const struct kn_team *team, int writer, struct kn_data block)
{
    KN_TRY(kn_direct_await(team, writer, block.bytes, 0));
    const char *stream = kn_board_round(team->board, team->first_seat + writer, 0);
    kn_data_write(&block, 0, stream + place_of(team->me, writer, block.bytes), block.bytes);
    return MPI_SUCCESS;
}

/* Short blocks share cache lines and pages in one stream. */
KN_INLINE int by_stream(const struct kn_team *team, enum kn_collective kind,
                        const struct kn_row *outgoing, const struct kn_row *incoming)
{
    kn_board_begin(team->board, kind, 0);
    write_blocks(team, outgoing);
    kn_direct_copy_piece(kn_row_block(incoming, team->me), kn_row_block(outgoing, team->me),
                         (struct kn_span){0, outgoing->first.bytes}, false);
    int error = MPI_SUCCESS;
    for (int turn = 1; turn < team->ranks.size && !error; turn++) {
        const int writer = kn_direct_source(team, turn);
        error = read_block(team, writer, kn_row_block(incoming, writer));
    }
    kn_board_finish(team->board);
    kn_board_look_ahead(team->board);
    return error;
}

struct delivery {
    const struct kn_team *team;
    const struct kn_row *incoming;
    bool huge;
};

static void deliver(void *state, size_t round, struct kn_span run, size_t at)
{
    const struct delivery *delivery = state;
    const struct kn_team *team = delivery->team;
    for (int turn = 1; turn < team->ranks.size; turn++) {
        const int writer = kn_direct_source(team, turn);
        const struct kn_data block = kn_row_block(delivery->incoming, writer);
        kn_data_store(&block, run.first, kn_direct_tray(team, writer, team->me, round) + at,
                      run.length, delivery->huge);
    }
}

static KN_NOINLINE int by_trays(const struct kn_team *team, enum kn_collective kind,
                                const struct kn_row *outgoing, const struct kn_row *incoming)
{
    const size_t bytes = outgoing->first.bytes;
    const struct kn_data own_place = kn_row_block(incoming, team->me);
    const bool huge = kn_direct_is_huge(team, bytes * (size_t)team->ranks.size);
    const struct kn_exchange exchange = {
        kind, outgoing, &own_place, huge, team->board->tray_bytes, .unit = 1};
    return kn_direct_exchange(team, exchange, deliver, &(struct delivery){team, incoming, huge});
}

int kn_direct_alltoall(const struct kn_team *team, enum kn_collective kind,
                       const struct kn_row *outgoing, const struct kn_row *incoming)
{
    enum { TRAY_FROM_BYTES_PER_MEMBER = 25 };
    const size_t bytes = outgoing->first.bytes;
    if (kn_unlikely(bytes != incoming->first.bytes)) {
        /* Trays need the call to fail at every member. */
        kn_board_begin(team->board, kind, 0);
        kn_board_declare(team->board, 0);
        kn_board_finish(team->board);
        return kn_coll_mismatch(kn_team_rank(team, team->me), bytes, incoming->first.bytes);
    }
    if (bytes < (size_t)team->ranks.size * TRAY_FROM_BYTES_PER_MEMBER &&
        bytes * (size_t)team->ranks.size <= KN_BOARD_LARGEST_ROUND)
        return by_stream(team, kind, outgoing, incoming);
    return by_trays(team, kind, outgoing, incoming);
}
