/* The shared-memory reductions in which each member combines a share of the vector. */
#include "base/hash.h"
#include "coll/shm/local_reduction.h"

/* The pieces in which the members' shares of a vector travel. */
struct shares {
    const struct kn_reduction *reduction;
    const struct kn_boundaries *boundaries;
    /* The elements in a piece, and the pieces of the longest share. */
    MPI_Count piece, pieces;
    /* See kn_shm_is_huge(). */
    bool huge;
    /* A hash of where the vector is cut, in bytes. */
    uint64_t division;
};

struct run {
    MPI_Count first, count;
};

static struct run piece_in(const struct shares *shares, int member, MPI_Count number)
{
    const MPI_Count end = (MPI_Count)kn_boundary(shares->boundaries, member + 1);
    const MPI_Count first =
        KN_MIN((MPI_Count)kn_boundary(shares->boundaries, member) + number * shares->piece, end);
    return (struct run){first, KN_MIN(shares->piece, end - first)};
}

static void hand_out(const struct kn_subgroup *group, const struct shares *shares, MPI_Count number)
{
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int member = kn_shm_source(group, turn);
        const struct run run = piece_in(shares, member, number);
        const struct kn_data input =
            kn_reduction_run(shares->reduction, shares->reduction->input, run.first, run.count);
        kn_data_read(&input, 0, kn_shm_pair_buffer(group, group->me, member, (size_t)number),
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
static bool prepare(struct kn_executor *exec, const struct kn_subgroup *group,
                    struct shares *shares, struct kn_local_reduction *local)
{
    MPI_Count longest = 1;
    for (int member = 0; member < group->ranks.size; member++) {
        const size_t count =
            kn_boundary(shares->boundaries, member + 1) - kn_boundary(shares->boundaries, member);
        longest = KN_MAX(longest, (MPI_Count)count);
        shares->division =
            kn_hash_number(shares->division, count * (size_t)shares->reduction->type->size);
    }
    kn_local_reduction_begin(local, group, shares->reduction, group->ranks.size, false);
    shares->piece = kn_local_reduction_piece(local, longest, group->segment->pair_buffer_bytes);
    shares->pieces = shares->piece == longest ? 1 : (longest - 1) / shares->piece + 1;
    return kn_local_reduction_prepare(local, exec, shares->piece);
}

static void publish(struct kn_segment *segment, const struct shares *shares, MPI_Count chunk)
{
    if (!chunk)
        kn_segment_header(segment, segment->own)->stream.division = shares->division;
    kn_segment_publish(segment, (size_t)chunk);
}

/* If any two members cut the vector differently, all fail in the first round. */
static int await_chunk(const struct kn_subgroup *group, const struct shares *shares,
                       MPI_Count chunk)
{
    KN_TRY(kn_shm_await_all(group, kn_reduction_bytes(shares->reduction), (size_t)chunk));
    for (int member = 0; !chunk && member < group->ranks.size; member++) {
        struct kn_segment_member *member_index =
            &group->segment->members[group->first_index + member];
        if (member != group->me &&
            kn_unlikely(kn_segment_header(group->segment, member_index)->stream.division !=
                        shares->division))
            return kn_fail(MPI_ERR_NOT_SAME,
                           "rank %d divides the vector differently; the ranks must give the same "
                           "counts, and datatypes of the same basic type",
                           kn_subgroup_rank(group, member));
    }
    return MPI_SUCCESS;
}

static void finish(struct kn_executor *exec, struct kn_segment *segment,
                   const struct shares *shares, int error)
{
    kn_exec_note(exec, error);
    segment->pair_buffer_chunks += error ? 0 : (size_t)shares->pieces;
    kn_segment_finish(segment);
}

/* A fold straight into the copy buffer would wait for each line that the others have read there. */
static void combine_piece(struct kn_local_reduction *local, struct run run, char *result,
                          bool keeps_result)
{
    const struct kn_reduction *reduction = local->reduction;
    if (!keeps_result) {
        kn_local_reduction_run(local, run.first, run.count, result, true);
        return;
    }
    const struct kn_data output =
        kn_reduction_run(reduction, reduction->output, run.first, run.count);
    kn_local_reduction_run(local, run.first, run.count,
                           kn_displace(reduction->output, run.first * reduction->type->extent),
                           false);
    kn_segment_fill(local->group->segment, &output, 0, result, output.bytes);
}

/* A member's round r has piece r of its input for each other member in the pair buffers, and the
 * result for its own piece r - 1 in its copy buffer. */
void kn_shm_reduce_by_shares(struct kn_executor *exec, const struct kn_subgroup *group,
                             const struct kn_reduction *reduction, int root)
{
    struct kn_segment *segment = group->segment;
    const int me = group->me, size = group->ranks.size;
    const size_t unit = (size_t)reduction->type->size, bytes = (size_t)reduction->count * unit;
    const bool wants_all = root == me || root == KN_EVERYONE;
    const struct kn_boundaries boundaries = kn_boundaries_even((size_t)reduction->count, size);
    struct shares shares = {reduction, &boundaries,
                            .huge = wants_all && kn_shm_is_huge(group, bytes)};
    struct kn_local_reduction local;
    if (!prepare(exec, group, &shares, &local))
        return;

    kn_shm_begin_reduce(segment, root);
    kn_segment_open(segment, bytes, (size_t)shares.piece * unit, (size_t)shares.pieces + 1);
    kn_segment_claim(segment, 0);
    hand_out(group, &shares, 0);
    publish(segment, &shares, 0);
    int error = MPI_SUCCESS;
    for (MPI_Count number = 0; number < shares.pieces + wants_all; number++) {
        if (number + 1 < shares.pieces)
            hand_out(group, &shares, number + 1);
        error = await_chunk(group, &shares, number);
        if (error)
            break;
        if (number < shares.pieces) {
            kn_local_reduction_take_pair_buffers(&local, (size_t)number, 0);
            combine_piece(&local, piece_in(&shares, me, number),
                          kn_segment_claim(segment, (size_t)number + 1), wants_all);
            kn_segment_publish(segment, (size_t)number + 1);
        }
        for (int member = 0; wants_all && number && member < size; member++)
            if (member != me)
                take_result(&shares, member, number - 1,
                            kn_segment_chunk(segment, group->first_index + member, (size_t)number),
                            0);
        kn_segment_release(segment, (size_t)number + 1);
    }
    finish(exec, segment, &shares, error);
}

void kn_shm_scatter_shares(struct kn_executor *exec, const struct kn_subgroup *group,
                           const struct kn_reduction *reduction,
                           const struct kn_boundaries *boundaries)
{
    struct kn_segment *segment = group->segment;
    const struct kn_type *type = reduction->type;
    const size_t bytes = (size_t)(reduction->count * type->size);
    const MPI_Count skipped = (MPI_Count)kn_boundary(boundaries, group->me);
    struct shares shares = {reduction, .boundaries = boundaries};
    struct kn_local_reduction local;
    if (!prepare(exec, group, &shares, &local))
        return;
    /* In place, a piece's result may overlap its own operand. */
    const bool is_shifted = skipped && reduction->input == reduction->output;
    char *buffer = is_shifted ? kn_exec_scratch(exec, (size_t)(shares.piece * type->size)) : NULL;
    if (exec->halted)
        return;

    kn_segment_begin(segment, KN_REDUCE_SCATTER, 0);
    kn_segment_open_pair_buffers(segment, bytes);
    int error = MPI_SUCCESS;
    for (MPI_Count number = 0, written = 0; number < shares.pieces; number++) {
        for (; written < KN_MIN(shares.pieces, number + KN_PAIR_BUFFERS); written++) {
            hand_out(group, &shares, written);
            publish(segment, &shares, written);
        }
        error = await_chunk(group, &shares, number);
        if (error)
            break;
        const struct run run = piece_in(&shares, group->me, number);
        char *output = kn_displace(reduction->output, (run.first - skipped) * type->extent);
        kn_local_reduction_take_pair_buffers(&local, (size_t)number, 0);
        kn_local_reduction_run(&local, run.first, run.count, buffer ? buffer : output, buffer);
        if (buffer)
            take_result(&shares, group->me, number, buffer, skipped);
    }
    finish(exec, segment, &shares, error);
}
