/* The soak program's collectives. Each call that succeeds must have all of its data. */
#pragma once

#include "fault/soak_team.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

struct call {
    struct team *team;
    enum form form;
    int root, seed;
    /* Whether it is the form with a count for each rank, where there is one. */
    bool is_irregular;
    MPI_Request request;
};

static bool run_persistent(MPI_Request *request)
{
    bool ok = SUCCEEDS(MPI_Start(request)) && SUCCEEDS(MPI_Wait(request, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Request_free(request));
    return ok;
}

/* Makes the call in its form. The arguments are those before the communicator. */
#define COLLECT(call, name, nonblocking, ...)                                                      \
    ((call)->form == BLOCKING ? SUCCEEDS(name(__VA_ARGS__ COMM(call)))                             \
     : (call)->form == NONBLOCKING                                                                 \
         ? SUCCEEDS(nonblocking(__VA_ARGS__ COMM(call), &(call)->request)) &&                      \
               SUCCEEDS(MPI_Wait(&(call)->request, MPI_STATUS_IGNORE))                             \
         : SUCCEEDS(name##_init(__VA_ARGS__ COMM(call), MPI_INFO_NULL, &(call)->request)) &&       \
               run_persistent(&(call)->request))
#define COMM(call) (call)->team->ring.comm
#define CALL(call, name, nonblocking, ...) COLLECT(call, name, nonblocking, __VA_ARGS__, )

static bool barrier(struct call *call)
{
    return COLLECT(call, MPI_Barrier, MPI_Ibarrier, );
}

static bool broadcast(struct call *call)
{
    int bytes = choose_bytes(call->team, MOST_BYTES);
    bool is_root = call->team->ring.rank == call->root;
    char *buffer = is_root ? new_message(call->seed, bytes) : new_inbox(bytes);
    return SETTLE(CALL(call, MPI_Bcast, MPI_Ibcast, buffer, bytes, MPI_BYTE, call->root), buffer,
                  call->seed, bytes);
}

/* A message in equal blocks, one for each rank. */
struct blocks {
    int bytes, all, counts[MOST_MEMBERS], starts[MOST_MEMBERS];
};

static struct blocks choose_blocks(struct team *team)
{
    struct blocks blocks = {.bytes = choose_bytes(team, MOST_BYTES / 2 / team->ring.size)};
    for (int i = 0; i < team->ring.size; i++, blocks.all += blocks.bytes) {
        blocks.counts[i] = blocks.bytes;
        blocks.starts[i] = blocks.all;
    }
    return blocks;
}

static bool gather(struct call *call)
{
    const int rank = call->team->ring.rank, root = call->root;
    const struct blocks b = choose_blocks(call->team);
    char *own = new_message(0, b.bytes), *inbox = new_inbox(b.all);
    memcpy(own, payload(call->seed, b.all) + b.starts[rank], b.bytes);
    bool is_for_all = choose(call->team, 2), ok;
    if (is_for_all && call->is_irregular)
        ok = CALL(call, MPI_Allgatherv, MPI_Iallgatherv, own, b.bytes, MPI_BYTE, inbox, b.counts,
                  b.starts, MPI_BYTE);
    else if (is_for_all)
        ok = CALL(call, MPI_Allgather, MPI_Iallgather, own, b.bytes, MPI_BYTE, inbox, b.bytes,
                  MPI_BYTE);
    else if (call->is_irregular)
        ok = CALL(call, MPI_Gatherv, MPI_Igatherv, own, b.bytes, MPI_BYTE, inbox, b.counts,
                  b.starts, MPI_BYTE, root);
    else
        ok = CALL(call, MPI_Gather, MPI_Igather, own, b.bytes, MPI_BYTE, inbox, b.bytes, MPI_BYTE,
                  root);
    discard(own, b.bytes);
    return SETTLE(ok, inbox, call->seed, is_for_all || rank == root ? b.all : 0);
}

static bool scatter(struct call *call)
{
    const struct blocks b = choose_blocks(call->team);
    char *all = new_message(call->seed, b.all), *inbox = new_inbox(b.bytes);
    bool ok = call->is_irregular ? CALL(call, MPI_Scatterv, MPI_Iscatterv, all, b.counts, b.starts,
                                        MPI_BYTE, inbox, b.bytes, MPI_BYTE, call->root)
                                 : CALL(call, MPI_Scatter, MPI_Iscatter, all, b.bytes, MPI_BYTE,
                                        inbox, b.bytes, MPI_BYTE, call->root);
    discard(all, b.all);
    CHECK(!ok ||
          !memcmp(inbox, payload(call->seed, b.all) + b.starts[call->team->ring.rank], b.bytes));
    return release(ok, inbox, b.bytes);
}

static bool transpose(struct call *call)
{
    const struct ring ring = call->team->ring;
    const struct blocks b = choose_blocks(call->team);
    char *all = new_message(call->seed + ring.rank, b.all), *inbox = new_inbox(b.all);
    bool ok = call->is_irregular ? CALL(call, MPI_Alltoallv, MPI_Ialltoallv, all, b.counts,
                                        b.starts, MPI_BYTE, inbox, b.counts, b.starts, MPI_BYTE)
                                 : CALL(call, MPI_Alltoall, MPI_Ialltoall, all, b.bytes, MPI_BYTE,
                                        inbox, b.bytes, MPI_BYTE);
    discard(all, b.all);
    for (int i = 0; ok && i < ring.size; i++)
        CHECK(!memcmp(inbox + b.starts[i], payload(call->seed + i, b.all) + b.starts[ring.rank],
                      b.bytes));
    return release(ok, inbox, b.all);
}

/* Rank r gives (seed + i) * 2^r at index i, so a sum shows whose data it has. */
static bool reduce(struct call *call)
{
    const struct ring ring = call->team->ring;
    int block = choose_bytes(call->team, MOST_BYTES / 16 / ring.size), count = block * ring.size;
    size_t bytes = count * sizeof(unsigned);
    unsigned *own = (unsigned *)new_inbox(bytes), *sums = (unsigned *)new_inbox(bytes);
    for (int i = 0; i < count; i++)
        own[i] = (unsigned)(call->seed + i) << ring.rank;

    int first = 0, length = count, ranks = ring.size;
    bool ok;
    switch (choose(call->team, 6)) {
    case 0:
        ok = CALL(call, MPI_Reduce, MPI_Ireduce, own, sums, count, MPI_UNSIGNED, MPI_SUM,
                  call->root);
        length = ring.rank == call->root ? count : 0;
        break;
    case 1:
        ok = CALL(call, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, own, sums, block,
                  MPI_UNSIGNED, MPI_SUM);
        first = ring.rank * block;
        length = block;
        break;
    case 2:
        ok = CALL(call, MPI_Scan, MPI_Iscan, own, sums, count, MPI_UNSIGNED, MPI_SUM);
        ranks = ring.rank + 1;
        break;
    case 3:
        ok = CALL(call, MPI_Exscan, MPI_Iexscan, own, sums, count, MPI_UNSIGNED, MPI_SUM);
        ranks = ring.rank;
        length = ranks ? count : 0;
        break;
    default:
        ok = CALL(call, MPI_Allreduce, MPI_Iallreduce, own, sums, count, MPI_UNSIGNED, MPI_SUM);
    }
    discard((char *)own, bytes);
    for (int i = 0; ok && i < length; i++)
        CHECK_EQUAL(sums[i], (unsigned)(call->seed + first + i) * ((1U << ranks) - 1));
    return release(ok, sums, bytes);
}

/* Only a ring has neighbours; see divide(). */
static bool gather_from_neighbours(struct call *call)
{
    const struct ring ring = call->team->ring;
    int topology;
    MPI_Topo_test(ring.comm, &topology);
    if (topology != MPI_CART || ring.size < 3)
        return barrier(call);
    int bytes = choose_bytes(call->team, MOST_BYTES / 4);
    char *own = new_message(call->seed + ring.rank, bytes), *inbox = new_inbox(2 * bytes);
    bool ok = CALL(call, MPI_Neighbor_allgather, MPI_Ineighbor_allgather, own, bytes, MPI_BYTE,
                   inbox, bytes, MPI_BYTE);
    discard(own, bytes);
    CHECK(!ok || !memcmp(inbox, payload(call->seed + ring.previous, bytes), bytes));
    CHECK(!ok || !memcmp(inbox + bytes, payload(call->seed + ring.next, bytes), bytes));
    return release(ok, inbox, 2 * bytes);
}

/* Several in a row, so that some ranks run ahead of others. */
static bool run_collectives(struct team *team)
{
    static bool (*const kinds[])(struct call *) = {
        gather_from_neighbours, broadcast, gather, scatter, transpose, reduce, reduce, barrier};
    bool ok = true;
    enter("collect");
    for (int left = 1 + choose(team, 6); ok && left > 0; left--) {
        struct call call = {.team = team};
        call.form = choose(team, 2) ? BLOCKING : choose(team, FORMS);
        call.root = choose(team, team->ring.size);
        call.seed = choose(team, SEEDS);
        call.is_irregular = !choose(team, 3);
        ok = kinds[choose(team, LENGTH(kinds))](&call);
    }
    return ok;
}
