/* Gather and allgather among tiers. A short block travels along the tree, with its length. Of a
 * long one only the length does, and it then passes in rounds straight to its readers. */
#include "coll/shm/rounds.h"

struct tiered_gather_args {
    const struct kn_subgroup *group;
    /* KN_EVERYONE in an allgather. */
    int root;
    bool is_even;
    struct kn_data own;
    /* NULL for a member that only writes. */
    const struct kn_blocks *all;
};

struct tiered_gather_state {
    struct kn_rounds rounds;
    struct kn_pieces pieces;
    bool non_temporal;
    int error;
};

#define STATE_OF(rounds) KN_CONTAINER(rounds, struct tiered_gather_state, rounds)

static bool is_short(const struct kn_subgroup *group, size_t bytes)
{
    return kn_is_tree_block(bytes, group->ranks.size);
}

static void divide(const void *context, struct kn_rounds *rounds)
{
    const struct tiered_gather_args *args = context;
    struct kn_pieces *pieces = &STATE_OF(rounds)->pieces;
    pieces->relays =
        args->root == KN_EVERYONE ? kn_pieces_relays(&rounds->call.tiers->grouping) : 0;
    pieces->most_bytes =
        rounds->round_bytes / (size_t)(1 + pieces->relays) & -(size_t)KN_CACHE_LINE;
}

/* Leaves in the peer's `end` how much of its block comes in rounds, and in `begin` how much of that
 * this member stores. */
static void examine_peer(const struct tiered_gather_args *args, struct tiered_gather_state *state,
                         int member, struct kn_round_peer *peer)
{
    peer->end = peer->attached ? 0 : peer->value;
    if (!args->all || member == args->group->me)
        return;
    const struct kn_data block = kn_block(args->all, member);
    if (args->root == KN_EVERYONE ? peer->value != block.bytes
                                  : !kn_shm_accepts(peer->value, block.bytes))
        kn_shm_keep_error(&state->error, kn_coll_mismatch(kn_subgroup_rank(args->group, member),
                                                          peer->value, block.bytes));
    else if (peer->attached)
        kn_data_write(&block, 0, peer->attached, peer->value);
    else
        peer->begin = peer->value;
}

static int agree(const void *args, struct kn_rounds *rounds)
{
    struct tiered_gather_state *state = STATE_OF(rounds);
    const struct kn_tiers *tiers = rounds->call.tiers;
    size_t longest = 0;
    rounds->work_bytes = 0;
    for (int position = 0; position < tiers->grouping.size; position++) {
        struct kn_round_peer *peer = &tiers->rounds.peers[position];
        examine_peer(args, state, tiers->grouping.member_at[position], peer);
        longest = KN_MAX(longest, peer->end);
        rounds->work_bytes += peer->end;
    }
    if (!longest)
        return MPI_SUCCESS;
    state->non_temporal = kn_shm_exceeds_caches(tiers->segments[0], rounds->work_bytes);
    if (!kn_rounds_all_have_buffers(rounds))
        state->pieces.relays = 0;
    rounds->last_step =
        (long)KN_DIVIDE_UP(longest, state->pieces.most_bytes) + !!state->pieces.relays;
    return MPI_SUCCESS;
}

static size_t piece_length(const struct kn_rounds *rounds, size_t bytes, long round)
{
    const size_t most = STATE_OF(rounds)->pieces.most_bytes, first = (size_t)round * most;
    return round < 0 || first >= bytes ? 0 : KN_MIN(most, bytes - first);
}

static size_t length(const void *args, const struct kn_rounds *rounds, int position, long round)
{
    return piece_length(rounds, rounds->call.tiers->rounds.peers[position].end, round);
}

static void store(const void *context, const struct kn_rounds *rounds, int position, long round,
                  struct kn_payload piece)
{
    const struct tiered_gather_args *args = context;
    const struct tiered_gather_state *state = STATE_OF(rounds);
    const struct kn_tiers *tiers = rounds->call.tiers;
    const struct kn_data block = kn_block(args->all, tiers->grouping.member_at[position]);
    if (tiers->rounds.peers[position].begin)
        kn_data_store(&block, (size_t)round * state->pieces.most_bytes, piece.base, piece.bytes,
                      state->non_temporal);
}

static void work(const void *context, struct kn_rounds *rounds)
{
    const struct tiered_gather_args *args = context;
    const struct kn_pieces *pieces = &STATE_OF(rounds)->pieces;
    const size_t bytes =
        rounds->attached.bytes ? 0 : piece_length(rounds, rounds->value, rounds->step);
    if (bytes)
        kn_data_read(&args->own, (size_t)rounds->step * pieces->most_bytes,
                     kn_rounds_output(rounds), bytes);
    if (args->all && rounds->step)
        kn_pieces_read(pieces, args, rounds, rounds->step - 1);
}

static const struct kn_rounds_algorithm in_rounds = {divide, agree, work};

/* In an allgather, any member may have to relay a long block. */
static bool needs_buffer(const struct tiered_gather_args *args, size_t own_bytes)
{
    bool has_long = !is_short(args->group, own_bytes);
    for (int member = 0;
         args->root == KN_EVERYONE && !args->is_even && member < args->group->ranks.size; member++)
        has_long |= !is_short(args->group, kn_block(args->all, member).bytes);
    return has_long;
}

/* Only if all blocks are known to be short may the writers leave at once. */
KN_INLINE void tiered_gather_start(const struct tiered_gather_args *args,
                                   struct tiered_gather_state *state)
{
    const struct kn_subgroup *group = args->group;
    const size_t bytes = group->me == args->root ? 0 : args->own.bytes;
    const bool all_are_short = args->is_even && is_short(group, args->own.bytes);
    kn_tiers_begin(group->segment->tiers, args->root == KN_EVERYONE ? KN_ALLGATHER : KN_GATHER,
                   KN_MAX(args->root, 0));
    *state = (struct tiered_gather_state){
        {&in_rounds,
         {group->segment->tiers, all_are_short ? args->root : KN_EVERYONE,
          .declared = args->is_even ? args->own.bytes : 0},
         bytes,
         .attached = bytes && is_short(group, bytes) ? args->own : kn_data_bytes(NULL, 0),
         .needs_buffer = needs_buffer(args, bytes),
         .work_bytes = bytes},
        .pieces = {.length = length, .store = store}};
}

KN_INLINE int tiered_gather_advance(const struct tiered_gather_args *args,
                                    struct tiered_gather_state *state)
{
    const int outcome = kn_rounds_advance(&state->rounds, args);
    if (outcome != KN_AGAIN && args->all)
        kn_shm_copy_own(kn_block(args->all, args->group->me), args->own,
                        (struct kn_span){0, args->own.bytes}, state->non_temporal);
    return outcome ?: state->error;
}

static void tiered_gather_keep(struct kn_executor *exec, struct tiered_gather_args *args)
{
    args->all = kn_exec_keep_blocks(exec, args->all);
}

KN_SHM_ALGORITHM(tiered_gather);

int kn_shm_tiered_gather(struct kn_executor *exec, const struct kn_subgroup *group,
                         struct kn_data own, const struct kn_blocks *all, int root)
{
    /* A root whose nonblocking call has failed at once still serves the others, who need not fail.
     */
    const bool only_serves = root == group->me && kn_exec_is_recording(exec) && exec->error;
    const bool reads = root == KN_EVERYONE || (root == group->me && !only_serves);
    const int error = KN_SHM_RUN(tiered_gather, exec, group, root, all->shape == KN_BLOCKS_EVEN,
                                 own, reads ? all : NULL);
    if (only_serves && !exec->halted)
        exec->recording->list[exec->recording->count - 1].segment_call.is_unconditional = true;
    return error;
}
