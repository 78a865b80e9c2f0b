/* The flat barrier: each member publishes an empty stream, and polls for everybody else's. */
#include "coll/shm/exchange_line.h"
#include "coll/shm/steps.h"

struct barrier_args {
    const struct kn_subgroup *group;
};

struct barrier_state {
    bool has_published;
};

KN_INLINE void barrier_start(const struct barrier_args *args, struct barrier_state *state)
{
    kn_segment_begin(args->group->segment, KN_BARRIER, 0);
    state->has_published = false;
}

KN_INLINE int barrier_advance(const struct barrier_args *args, struct barrier_state *state)
{
    struct kn_segment *segment = args->group->segment;
    bool all_have_come = false;
    if (!state->has_published) {
        if (!kn_segment_open(segment, 0, 0, 1))
            return KN_AGAIN;
        struct kn_line_exchange exchange = {0};
        if (segment->exchange_line)
            kn_exchange_line_write(segment, &exchange, NULL, 0);
        kn_segment_publish(segment, 0);
        state->has_published = true;
        all_have_come = exchange.entries && kn_exchange_line_read(segment, &exchange);
    }
    if (!all_have_come && kn_shm_poll_all(args->group, 0, 0) == KN_AGAIN)
        return KN_AGAIN;
    kn_segment_note_all_begun(segment);
    kn_segment_finish(segment);
    return MPI_SUCCESS;
}

/* There is only the subgroup. */
static void barrier_keep(struct kn_executor *exec, struct barrier_args *args)
{
}

KN_SHM_ALGORITHM(barrier);

int kn_shm_barrier(struct kn_executor *exec, const struct kn_subgroup *group)
{
    return KN_SHM_RUN(barrier, exec, group);
}
