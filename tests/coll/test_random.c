/* Usage: test_random [SEED [BATCHES]]
 *
 * Random collectives on many kinds of communicator, several at a time, against the model. The
 * model's floating-point sums depend on the ranks alone, so every placement and transport must
 * give the same bits. gpu/buffers.h says how to choose the memory. */
#include <unistd.h>

#include "random_calls.h"

static void create_worlds(void)
{
    MPI_Comm shuffled;
    MPI_Comm_split(MPI_COMM_WORLD, 0, random_below(&own, 1000), &shuffled);
    add_world("shuffled ranks", shuffled);
    add_grid();
    add_graph();
    if (world_size() > 1)
        add_halves();
    /* All but the first soon run their calls through shared memory. */
    for (int i = 1; i < world_count; i++) {
        MPI_Request requests[14];
        for (int call = 0; call < 14; call++) {
            MPI_Barrier(worlds[i].comm);
            MPI_Ibarrier(worlds[i].comm, &requests[call]);
        }
        MPI_Waitall(14, requests, MPI_STATUSES_IGNORE);
    }
}

/* Each rank starts and completes the requests in an order of its own. */
static void finish(struct trial *trials, int count, int round)
{
    for (int i = 0, first = random_below(&own, count); i < count; i++) {
        struct trial *trial = &trials[(first + i) % count];
        if (trial->call.form == PERSISTENT) {
            fill(trial, round);
            MPI_Start(&trial->call.request);
        }
    }
    for (int i = 0, first = random_below(&own, count); i < count; i++) {
        struct trial *trial = &trials[(first + i) % count];
        if (trial->call.form == PERSISTENT || (trial->call.form == NONBLOCKING && round == 1)) {
            MPI_Wait(&trial->call.request, MPI_STATUS_IGNORE);
            verify(trial);
        }
    }
}

static void run_batch(void)
{
    static struct trial trials[MOST_AT_ONCE];
    const int count = 1 + random_below(&common, MOST_AT_ONCE);
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        choose(trial);
        prepare(trial, composition, &own);
        fill(trial, 0);
        /* Long enough for the others to fall asleep. */
        if (random_below(&own, 50 * world_size()) == 0)
            usleep(2000);
        invoke(&trial->call);
        if (trial->call.form == BLOCKING)
            verify(trial);
    }
    /* A persistent request moves to shared memory at its seventeenth start. */
    for (int round = 1, rounds = random_below(&common, 32) ? 2 : 19; round <= rounds; round++)
        finish(trials, count, round);
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        if (trial->call.form == PERSISTENT)
            MPI_Request_free(&trial->call.request);
        deallocate(&trial->call.out);
        deallocate(&trial->call.in);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    CHECK(world_size() <= MOST_BLOCKS);
    common = argc > 1 ? strtoull(argv[1], NULL, 10) : (uint64_t)world_size();
    own = mix(common, world_rank(), 0, 0);
    create_layouts();
    MPI_Op_create(compose_all, false, &composition);
    set_origin(MPI_COMM_WORLD);
    create_worlds();

    for (long batches = argc > 2 ? strtol(argv[2], NULL, 10) : 1200 / (world_size() + 1);
         batches--;)
        run_batch();

    for (int i = 0; i < world_count; i++)
        MPI_Comm_free(&worlds[i].comm);
    MPI_Op_free(&composition);
    free_layouts();
    MPI_Finalize();
}
