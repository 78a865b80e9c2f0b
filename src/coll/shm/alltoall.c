/* All-to-all of blocks of one length. Short blocks share the cache lines and pages of one stream
 * (KN_SHM_FLAT), and longer ones go through the pair buffers (KN_SHM_PAIRWISE). */
#include "coll/shm/pairwise.h"
#include "coll/shm/single_copy.h"

struct flat_alltoall_args {
    const struct kn_subgroup *group;
    enum kn_collective kind;
    const struct kn_even_blocks *outgoing, *incoming;
};

struct flat_alltoall_state {
    bool must_open;
    /* The next writer to read from; 0 until this member has written. */
    int turn;
};

/* Where the reader's block lies in a stream that has one for everybody but the writer. */
KN_INLINE size_t place_of(int reader, int writer, size_t bytes)
{
    return (size_t)(reader - (reader > writer)) * bytes;
}

KN_INLINE void write_blocks(const struct flat_alltoall_args *args, char *stream)
{
    const struct kn_subgroup *group = args->group;
    const size_t bytes = args->outgoing->first.bytes;
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int reader = kn_segment_source(group->segment, turn);
        const struct kn_data block = kn_even_block(args->outgoing, reader);
        kn_data_read(&block, 0, stream + place_of(reader, group->me, bytes), bytes);
    }
    kn_segment_publish(group->segment, 0);
    kn_shm_copy_own(kn_even_block(args->incoming, group->me),
                    kn_even_block(args->outgoing, group->me), (struct kn_span){0, bytes}, false);
}

KN_INLINE int read_block(const struct kn_subgroup *group, int writer, struct kn_data block)
{
    KN_TRY(kn_shm_poll(group, writer, block.bytes, 0));
    const char *stream = kn_segment_chunk(group->segment, writer, 0);
    kn_data_write(&block, 0, stream + place_of(group->me, writer, block.bytes), block.bytes);
    return MPI_SUCCESS;
}

KN_INLINE void flat_alltoall_start(const struct flat_alltoall_args *args,
                                   struct flat_alltoall_state *state)
{
    kn_segment_begin(args->group->segment, args->kind, 0);
    *state = (struct flat_alltoall_state){.must_open = true};
}

KN_INLINE int flat_alltoall_advance(const struct flat_alltoall_args *args,
                                    struct flat_alltoall_state *state)
{
    const struct kn_subgroup *group = args->group;
    struct kn_segment *segment = group->segment;
    if (!state->turn) {
        const size_t bytes = args->outgoing->first.bytes;
        if (state->must_open &&
            !kn_segment_open(segment, bytes, bytes * (size_t)(group->ranks.size - 1), 1))
            return KN_AGAIN;
        state->must_open = false;
        char *stream;
        if (!kn_segment_claim(segment, 0, &stream))
            return KN_AGAIN;
        write_blocks(args, stream);
        state->turn = 1;
    }
    int outcome = MPI_SUCCESS;
    for (; state->turn < group->ranks.size; state->turn++) {
        const int writer = kn_segment_source(group->segment, state->turn);
        outcome = read_block(group, writer, kn_even_block(args->incoming, writer));
        if (kn_unlikely(outcome))
            break;
    }
    if (kn_unlikely(outcome == KN_AGAIN))
        return outcome;
    kn_segment_finish(segment);
    kn_segment_prefetch(segment);
    return outcome;
}

static void flat_alltoall_keep(struct kn_executor *exec, struct flat_alltoall_args *args)
{
    KN_KEEP(exec, args->outgoing);
    KN_KEEP(exec, args->incoming);
}

KN_SHM_ALGORITHM(flat_alltoall);

struct pairwise_alltoall_args {
    const struct kn_subgroup *group;
    enum kn_collective kind;
    bool non_temporal;
    const struct kn_even_blocks *outgoing, *incoming;
};

struct pairwise_alltoall_state {
    struct kn_pairwise_state exchange;
};

static void read_pair_buffers(const void *context, size_t chunk, struct kn_span range, size_t at)
{
    const struct pairwise_alltoall_args *args = context;
    const struct kn_subgroup *group = args->group;
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int writer = kn_segment_source(group->segment, turn);
        const struct kn_data block = kn_even_block(args->incoming, writer);
        kn_data_store(&block, range.first,
                      kn_segment_pair_buffer(group->segment, writer, group->me, chunk) + at,
                      range.length, args->non_temporal);
    }
}

KN_INLINE void pairwise_alltoall_start(const struct pairwise_alltoall_args *args,
                                       struct pairwise_alltoall_state *state)
{
    kn_pairwise_start(args->group->segment, args->kind, &state->exchange);
}

KN_INLINE int pairwise_alltoall_advance(const struct pairwise_alltoall_args *args,
                                        struct pairwise_alltoall_state *state)
{
    return kn_pairwise_advance((struct kn_pairwise){args->group, args->outgoing, args->incoming,
                                                    args->non_temporal, KN_PAIR_BUFFER_BYTES,
                                                    .unit = 1, read_pair_buffers, args},
                               &state->exchange);
}

static void pairwise_alltoall_keep(struct kn_executor *exec, struct pairwise_alltoall_args *args)
{
    KN_KEEP(exec, args->outgoing);
    KN_KEEP(exec, args->incoming);
}

KN_SHM_ALGORITHM(pairwise_alltoall);

static KN_NOINLINE int run_pairwise(struct kn_executor *exec, const struct kn_subgroup *group,
                                    enum kn_collective kind, const struct kn_even_blocks *outgoing,
                                    const struct kn_even_blocks *incoming)
{
    const bool non_temporal =
        kn_shm_exceeds_caches(group->segment, outgoing->first.bytes * (size_t)group->ranks.size);
    const int me = group->me;
    return KN_SHM_SINGLE_COPY_OR(
        KN_SHM_RUN(pairwise_alltoall, exec, group, kind, non_temporal, outgoing, incoming),
        kn_shm_is_long_exchange(outgoing->first.bytes, incoming->first.bytes), group, kind, 0,
        kn_even_block(outgoing, !me), kn_even_block(incoming, !me), kn_even_block(incoming, me),
        kn_even_block(outgoing, me), NULL);
}

/* The pair buffers stay in step only if a call fails at every member. Declaring a length of 0,
 * which no other member can have, makes it fail there. */
static KN_NOINLINE int fail_everywhere(struct kn_segment *segment, enum kn_collective kind)
{
    kn_segment_begin(segment, kind, 0);
    while (!kn_segment_declare(segment, 0))
        KN_TRY(kn_segment_wait(segment));
    kn_segment_finish(segment);
    return MPI_SUCCESS;
}

int kn_shm_alltoall(struct kn_executor *exec, enum kn_algorithm algorithm,
                    const struct kn_subgroup *group, enum kn_collective kind,
                    const struct kn_even_blocks *outgoing, const struct kn_even_blocks *incoming)
{
    /* A schedule with this mistake has failed the caller's check, and will skip its call. */
    if (kn_unlikely(outgoing->first.bytes != incoming->first.bytes) &&
        !kn_exec_is_recording(exec)) {
        KN_TRY(fail_everywhere(group->segment, kind));
        return kn_coll_mismatch(kn_subgroup_rank(group, group->me), outgoing->first.bytes,
                                incoming->first.bytes);
    }
    if (algorithm == KN_SHM_PAIRWISE)
        return run_pairwise(exec, group, kind, outgoing, incoming);
    return KN_SHM_RUN(flat_alltoall, exec, group, kind, outgoing, incoming);
}
