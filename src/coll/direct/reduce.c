/* The direct reductions in which whoever wants a result combines whole vectors, in one step. */
#include "base/error.h"
#include "coll/direct/exchange.h"
#include "coll/direct/fold.h"
#include "coll/direct/slate.h"

/* What one member does in a call. */
struct part {
    bool writes;
    /* See struct kn_fold; 0 for a member that wants no result. */
    int members;
    bool is_prefix;
};

/* The root's input stays where it is. Members that took the vector for a longer one would wait for
 * it, though, and must learn of the mistake. */
KN_INLINE struct part begin_reduce(const struct kn_team *team, size_t bytes, int root)
{
    kn_direct_begin_reduce(team->board, root);
    if (root == team->me && team->ranks.size > 2)
        kn_board_declare(team->board, bytes);
    const bool reads = root == team->me || root == KN_EVERYONE;
    return (struct part){root != team->me, reads ? team->ranks.size : 0, false};
}

KN_INLINE struct part begin_scan(const struct kn_team *team, enum kn_collective kind)
{
    kn_board_begin(team->board, kind, 0);
    return (struct part){team->me + 1 < team->ranks.size, team->me + (kind == KN_SCAN), true};
}

/* Waits for that round of the other members' streams, and finds the operands at `offset` in it. */
KN_INLINE int await_operands(struct kn_fold *fold, size_t bytes, size_t round, size_t offset)
{
    const struct kn_team *team = fold->team;
    for (int turn = 1; turn < team->ranks.size; turn++) {
        const int member = kn_direct_source(team, turn);
        if (member >= fold->members)
            break;
        KN_TRY(kn_direct_await(team, member, bytes, round));
        fold->operands[member] =
            kn_board_round(team->board, team->first_seat + member, round) + offset;
    }
    return MPI_SUCCESS;
}

KN_INLINE void mark_operands(const struct kn_fold *fold, MPI_Count count)
{
    const struct kn_team *team = fold->team;
    const int other = !team->me;
    if (other < fold->members && kn_board_wants_marks(team->board, team->first_seat + other))
        kn_dirty_lines(fold->operands[other], (size_t)(count * fold->reduction->type->size));
}

KN_INLINE void combine_briefly(struct kn_fold *fold, const void *own, MPI_Count count)
{
    const struct kn_reduction *reduction = fold->reduction;
    fold->operands[fold->team->me] = own;
    if (fold->members == 2 && !kn_op_is_users(reduction->op))
        kn_op_combine(reduction->op, reduction->type, count, fold->operands[0], fold->operands[1],
                      reduction->output);
    else
        kn_fold_brief(fold, own, count);
}

/* The result is that of `count` elements: this member's at `own`, and the others' at `offset`. */
KN_INLINE int briefly(const struct kn_team *team, const struct kn_reduction *reduction,
                      struct part part, const void *own, size_t offset, MPI_Count count)
{
    struct kn_board *board = team->board;
    const size_t bytes = kn_reduction_bytes(reduction);
    if (part.writes)
        kn_board_post(board, kn_data_bytes(reduction->input, bytes));
    struct kn_fold fold;
    kn_fold_begin(&fold, team, reduction, part.members, part.is_prefix);
    const int error = part.members ? await_operands(&fold, bytes, 0, offset) : MPI_SUCCESS;
    if (part.members && !error) {
        combine_briefly(&fold, own, count);
        mark_operands(&fold, count);
    }
    kn_board_finish(board);
    if (part.writes && bytes > KN_NOTICE_BYTES)
        kn_board_look_ahead(board);
    return error;
}

static KN_NOINLINE int by_slate(const struct kn_team *team, const struct kn_reduction *reduction)
{
    struct kn_board *board = team->board;
    const size_t bytes = kn_reduction_bytes(reduction);
    kn_direct_begin_reduce(board, KN_EVERYONE);
    const char *own = reduction->input, *other = kn_slate_swap(board, own, bytes);
    int error = MPI_SUCCESS;
    if (kn_unlikely(!other)) {
        error = kn_direct_await(team, !team->me, bytes, 0);
        kn_slate_take_back_if_unmatched(board);
    }
    if (kn_likely(!error)) {
        other = other ? other : kn_board_round(board, !team->me, 0);
        kn_op_combine(reduction->op, reduction->type, reduction->count, team->me ? other : own,
                      team->me ? own : other, reduction->output);
    }
    kn_board_finish(board);
    return error;
}

static KN_NOINLINE int by_notices(const struct kn_team *team, const struct kn_reduction *reduction,
                                  int root)
{
    return briefly(team, reduction, begin_reduce(team, kn_reduction_bytes(reduction), root),
                   reduction->input, 0, reduction->count);
}

int kn_direct_reduce_briefly(const struct kn_team *team, const struct kn_reduction *reduction,
                             int root)
{
    if (root == KN_EVERYONE && team->board->slate &&
        kn_reduction_bytes(reduction) <= KN_SLATE_BYTES && !kn_op_is_users(reduction->op))
        return by_slate(team, reduction);
    return by_notices(team, reduction, root);
}

int kn_direct_scan_briefly(const struct kn_team *team, const struct kn_reduction *reduction,
                           enum kn_collective kind)
{
    return briefly(team, reduction, begin_scan(team, kind), reduction->input, 0, reduction->count);
}

int kn_direct_reduce_scatter_briefly(const struct kn_team *team,
                                     const struct kn_reduction *reduction, MPI_Count first,
                                     MPI_Count count)
{
    const size_t offset = (size_t)(first * reduction->type->size);
    const char *own = (const char *)reduction->input + offset;
    kn_board_begin(team->board, KN_REDUCE_SCATTER, 0);
    return briefly(team, reduction, (struct part){true, team->ranks.size, false}, own, offset,
                   count);
}

static void by_vectors(struct kn_plan *plan, const struct kn_team *team,
                       const struct kn_reduction *reduction, struct part part)
{
    struct kn_board *board = team->board;
    const struct kn_type *type = reduction->type;
    struct kn_fold fold;
    kn_fold_begin(&fold, team, reduction, part.members, part.is_prefix);
    const MPI_Count each = kn_fold_piece(
        &fold, reduction->count, kn_direct_piece(board, kn_reduction_bytes(reduction), false));
    const struct kn_pieces pieces = kn_pieces_of((size_t)reduction->count, (size_t)each);
    struct kn_pace pace = kn_pace_begin(board, part.writes ? pieces.count : 0,
                                        part.members && kn_fold_prepare(&fold, plan, each));
    if (part.writes)
        kn_board_open(board, kn_reduction_bytes(reduction), (size_t)(each * type->size),
                      pieces.count);
    while (kn_pace_goes_on(&pace)) {
        const bool writes = kn_pace_writes_next(board, &pace);
        const struct kn_span piece = kn_piece_in(pieces, writes ? pace.written : pace.read);
        const MPI_Count first = (MPI_Count)piece.first, count = (MPI_Count)piece.length;
        if (writes) {
            const struct kn_data input =
                kn_reduction_run(reduction, reduction->input, first, count);
            kn_board_fill(board, &input, 0, kn_board_claim(board, pace.written), input.bytes);
            kn_board_publish(board, pace.written++);
            continue;
        }
        const int error = await_operands(&fold, kn_reduction_bytes(reduction), pace.read, 0);
        kn_plan_note(plan, error);
        if (!error) {
            kn_fold_run(&fold, first, count, kn_displace(reduction->output, first * type->extent),
                        false);
            mark_operands(&fold, count);
        }
        kn_pace_end_round(board, &pace, !error && pace.read + 1 < pieces.count);
    }
    if (part.writes)
        kn_board_look_ahead(board);
}

static void combine_trays(void *state, size_t round, struct kn_span run, size_t at)
{
    struct kn_fold *fold = state;
    struct kn_type *type = fold->reduction->type;
    kn_fold_take_trays(fold, round, at);
    const MPI_Count count = (MPI_Count)run.length / type->size;
    if (kn_direct_is_plain(type)) {
        fold->operands[fold->team->me] = (const char *)fold->reduction->input + run.first;
        kn_op_combine(fold->reduction->op, type, count, fold->operands[0], fold->operands[1],
                      (char *)fold->reduction->output + run.first);
        return;
    }
    const MPI_Count first = (MPI_Count)run.first / type->size;
    kn_fold_run(fold, first, count, kn_displace(fold->reduction->output, first * type->extent),
                false);
}

/* The same for two members that both want the result. */
static void by_exchange(struct kn_plan *plan, const struct kn_team *team,
                        const struct kn_reduction *reduction)
{
    const struct kn_row input = {kn_reduction_data(reduction, reduction->input), 0};
    struct kn_fold fold;
    kn_fold_begin(&fold, team, reduction, 2, false);
    const MPI_Count each = kn_fold_piece(&fold, reduction->count, team->board->tray_bytes);
    const size_t unit = (size_t)reduction->type->size;
    const struct kn_exchange exchange = {KN_ALLREDUCE, &input, .piece = (size_t)each * unit,
                                         .unit = unit};
    if (kn_fold_prepare(&fold, plan, each))
        kn_plan_note(plan, kn_direct_exchange(team, exchange, combine_trays, &fold));
}

/* Whether dividing the work is worth a second step. Ranks may differ in their counts, so only the
 * bytes decide. */
static bool suits_shares(const struct kn_team *team, const struct kn_reduction *reduction)
{
    const MPI_Count size = team->ranks.size, bytes = reduction->count * reduction->type->size;
    if (size == 2 || bytes < size * (MPI_Count)sizeof(double) || bytes <= KN_BRIEF_BYTES)
        return false;
    return bytes * (size - 2) >= (team->board->crowded ? 32 << 10 : 8 << 10);
}

/* Crowded members that only write need not wait for a turn, unless they take shares. That is worth
 * more than the help of a few CPUs. */
static bool root_works_alone(const struct kn_board *board, size_t bytes, int root)
{
    return board->crowded && root != KN_EVERYONE && bytes * board->cpus < 192 << 10;
}

bool kn_direct_can_reduce(const struct kn_team *team, const struct kn_reduction *reduction)
{
    if (!kn_direct_takes(team, reduction))
        return false;
    return suits_shares(team, reduction) ? !kn_op_is_users(reduction->op) : kn_direct_is_flat(team);
}

void kn_direct_reduce(struct kn_plan *plan, const struct kn_team *team,
                      const struct kn_reduction *reduction, int root)
{
    const size_t bytes = kn_reduction_bytes(reduction);
    if (suits_shares(team, reduction) && !root_works_alone(team->board, bytes, root))
        kn_direct_reduce_by_shares(plan, team, reduction, root);
    else if (team->ranks.size == 2 && root == KN_EVERYONE && bytes > KN_BRIEF_BYTES &&
             !kn_op_is_users(reduction->op))
        by_exchange(plan, team, reduction);
    else
        by_vectors(plan, team, reduction, begin_reduce(team, bytes, root));
}

/* The same call as kn_direct_reduce_scatter_briefly(), for any datatype, and in place too. */
static void scatter_short(struct kn_plan *plan, const struct kn_team *team,
                          const struct kn_reduction *reduction, MPI_Count first, MPI_Count count)
{
    struct kn_fold fold;
    kn_fold_begin(&fold, team, reduction, team->ranks.size, false);
    if (!kn_fold_prepare(&fold, plan, reduction->count))
        return;
    kn_board_begin(team->board, KN_REDUCE_SCATTER, 0);
    kn_board_post(team->board, kn_reduction_data(reduction, reduction->input));
    const int error = await_operands(&fold, kn_reduction_bytes(reduction), 0,
                                     (size_t)(first * reduction->type->size));
    kn_plan_note(plan, error);
    if (!error) {
        alignas(KN_CACHE_LINE) char result[KN_BRIEF_BYTES];
        const struct kn_data output = kn_reduction_run(reduction, reduction->output, 0, count);
        kn_fold_run(&fold, first, count, result, true);
        kn_data_write(&output, 0, result, output.bytes);
    }
    kn_board_finish(team->board);
}

void kn_direct_reduce_scatter(struct kn_plan *plan, const struct kn_team *team,
                              const struct kn_reduction *reduction, const struct kn_cuts *cuts)
{
    const size_t first = kn_cut(cuts, team->me), end = kn_cut(cuts, team->me + 1);
    if (kn_reduction_bytes(reduction) <= KN_BRIEF_BYTES)
        scatter_short(plan, team, reduction, (MPI_Count)first, (MPI_Count)(end - first));
    else
        kn_direct_scatter_shares(plan, team, reduction, cuts);
}

void kn_direct_scan(struct kn_plan *plan, const struct kn_team *team,
                    const struct kn_reduction *reduction, enum kn_collective kind)
{
    by_vectors(plan, team, reduction, begin_scan(team, kind));
}
