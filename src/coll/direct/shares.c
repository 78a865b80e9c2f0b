/* The direct reductions in which each member combines a share of the vector. */
#include "base/hash.h"
#include "coll/direct/fold.h"

/* The pieces in which the members' shares of a vector travel. */
struct shares {
    const struct kn_reduction *reduction;
    const struct kn_cuts *cuts;
    /* The elements in a piece, and the pieces of the longest share. */
    MPI_Count piece, pieces;
    /* See kn_direct_is_huge(). */
    bool huge;
    /* A hash of where the vector is cut, in bytes. */
    uint64_t division;
};

struct run {
    MPI_Count first, count;
};

static struct run piece_in(const struct shares *shares, int member, MPI_Count number)
{
    const MPI_Count end = (MPI_Count)kn_cut(shares->cuts, member + 1);
    const MPI_Count first =
        KN_MIN((MPI_Count)kn_cut(shares->cuts, member) + number * shares->piece, end);
    return (struct run){first, KN_MIN(shares->piece, end - first)};
}

static void hand_out(const struct kn_team *team, const struct shares *shares, MPI_Count number)
{
    for (int turn = 1; turn < team->ranks.size; turn++) {
        const int member = kn_direct_source(team, turn);
        const struct run run = piece_in(shares, member, number);
        const struct kn_data input =
            kn_reduction_run(shares->reduction, shares->reduction->input, run.first, run.count);
        kn_data_read(&input, 0, kn_direct_tray(team, team->me, member, (size_t)number),
                     input.bytes);
    }
}

/* `skipped` elements of the vector come before the output. */
static void take_result(const struct shares *shares, int member, MPI_Count number,
                        const char *result, MPI_Count skipped)
{
    const struct run run = piece_in(shares, member, number);
    const struct kn_data output = kn_reduction_run(shares->reduction, shares->reduction->output,
                                                   run.first - skipped, run.count);
    kn_data_store(&output, 0, result, output.bytes, shares->huge);
}

/* Says whether there was memory for the fold. */
static bool prepare(struct kn_plan *plan, const struct kn_team *team, struct shares *shares,
                    struct kn_fold *fold)
{
    MPI_Count longest = 1;
    for (int member = 0; member < team->ranks.size; member++) {
        const size_t count = kn_cut(shares->cuts, member + 1) - kn_cut(shares->cuts, member);
        longest = KN_MAX(longest, (MPI_Count)count);
        shares->division =
            kn_hash_number(shares->division, count * (size_t)shares->reduction->type->size);
    }
    kn_fold_begin(fold, team, shares->reduction, team->ranks.size, false);
    shares->piece = kn_fold_piece(fold, longest, team->board->tray_bytes);
    shares->pieces = shares->piece == longest ? 1 : (longest - 1) / shares->piece + 1;
    return kn_fold_prepare(fold, plan, shares->piece);
}

static void publish(struct kn_board *board, const struct shares *shares, MPI_Count round)
{
    if (!round)
        kn_board_notice(board, board->own)->stream.division = shares->division;
    kn_board_publish(board, (size_t)round);
}

/* If any two members cut the vector differently, all fail in the first round. */
static int await_round(const struct kn_team *team, const struct shares *shares, MPI_Count round)
{
    KN_TRY(kn_direct_await_all(team, kn_reduction_bytes(shares->reduction), (size_t)round));
    for (int member = 0; !round && member < team->ranks.size; member++) {
        struct kn_seat *seat = &team->board->seats[team->first_seat + member];
        if (member != team->me &&
            kn_unlikely(kn_board_notice(team->board, seat)->stream.division != shares->division))
            return kn_fail(MPI_ERR_NOT_SAME,
                           "rank %d divides the vector differently; the ranks must give the same "
                           "counts, and datatypes of the same basic type",
                           kn_team_rank(team, member));
    }
    return MPI_SUCCESS;
}

static void finish(struct kn_plan *plan, struct kn_board *board, const struct shares *shares,
                   int error)
{
    kn_plan_note(plan, error);
    board->tray_rounds += error ? 0 : (size_t)shares->pieces;
    kn_board_finish(board);
}

/* A fold straight into the area would wait for each line that the others have read there. */
static void combine_piece(struct kn_fold *fold, struct run run, char *result, bool keeps_result)
{
    const struct kn_reduction *reduction = fold->reduction;
    if (!keeps_result) {
        kn_fold_run(fold, run.first, run.count, result, true);
        return;
    }
    const struct kn_data output =
        kn_reduction_run(reduction, reduction->output, run.first, run.count);
    kn_fold_run(fold, run.first, run.count,
                kn_displace(reduction->output, run.first * reduction->type->extent), false);
    kn_board_fill(fold->team->board, &output, 0, result, output.bytes);
}

/* A member's round r has piece r of its input for each other member in the trays, and the result
 * for its own piece r - 1 in its area. */
void kn_direct_reduce_by_shares(struct kn_plan *plan, const struct kn_team *team,
                                const struct kn_reduction *reduction, int root)
{
    struct kn_board *board = team->board;
    const int me = team->me, size = team->ranks.size;
    const size_t unit = (size_t)reduction->type->size, bytes = (size_t)reduction->count * unit;
    const bool wants_all = root == me || root == KN_EVERYONE;
    const struct kn_cuts cuts = kn_cuts_even((size_t)reduction->count, size);
    struct shares shares = {reduction, &cuts, .huge = wants_all && kn_direct_is_huge(team, bytes)};
    struct kn_fold fold;
    if (!prepare(plan, team, &shares, &fold))
        return;

    kn_direct_begin_reduce(board, root);
    kn_board_open(board, bytes, (size_t)shares.piece * unit, (size_t)shares.pieces + 1);
    kn_board_claim(board, 0);
    hand_out(team, &shares, 0);
    publish(board, &shares, 0);
    int error = MPI_SUCCESS;
    for (MPI_Count number = 0; number < shares.pieces + wants_all; number++) {
        if (number + 1 < shares.pieces)
            hand_out(team, &shares, number + 1);
        error = await_round(team, &shares, number);
        if (error)
            break;
        if (number < shares.pieces) {
            kn_fold_take_trays(&fold, (size_t)number, 0);
            combine_piece(&fold, piece_in(&shares, me, number),
                          kn_board_claim(board, (size_t)number + 1), wants_all);
            kn_board_publish(board, (size_t)number + 1);
        }
        for (int member = 0; wants_all && number && member < size; member++)
            if (member != me)
                take_result(&shares, member, number - 1,
                            kn_board_round(board, team->first_seat + member, (size_t)number), 0);
        kn_board_release(board, (size_t)number + 1);
    }
    finish(plan, board, &shares, error);
}

void kn_direct_scatter_shares(struct kn_plan *plan, const struct kn_team *team,
                              const struct kn_reduction *reduction, const struct kn_cuts *cuts)
{
    struct kn_board *board = team->board;
    const struct kn_type *type = reduction->type;
    const size_t bytes = (size_t)(reduction->count * type->size);
    const MPI_Count skipped = (MPI_Count)kn_cut(cuts, team->me);
    struct shares shares = {reduction, .cuts = cuts};
    struct kn_fold fold;
    if (!prepare(plan, team, &shares, &fold))
        return;
    /* In place, a piece's result may overlap its own operand. */
    const bool is_shifted = skipped && reduction->input == reduction->output;
    char *room = is_shifted ? kn_plan_scratch(plan, (size_t)(shares.piece * type->size)) : NULL;
    if (plan->halted)
        return;

    kn_board_begin(board, KN_REDUCE_SCATTER, 0);
    kn_board_open_trays(board, bytes);
    int error = MPI_SUCCESS;
    for (MPI_Count number = 0, written = 0; number < shares.pieces; number++) {
        for (; written < KN_MIN(shares.pieces, number + KN_BOARD_TRAYS); written++) {
            hand_out(team, &shares, written);
            publish(board, &shares, written);
        }
        error = await_round(team, &shares, number);
        if (error)
            break;
        const struct run run = piece_in(&shares, team->me, number);
        char *output = kn_displace(reduction->output, (run.first - skipped) * type->extent);
        kn_fold_take_trays(&fold, (size_t)number, 0);
        kn_fold_run(&fold, run.first, run.count, room ? room : output, room);
        if (room)
            take_result(&shares, team->me, number, room, skipped);
    }
    finish(plan, board, &shares, error);
}
