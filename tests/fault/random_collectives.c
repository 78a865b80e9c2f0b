/* Usage: random_collectives SEED ROUNDS DEATHS [threads]
 *
 * In each round, random collectives run on a new communicator until that is revoked, or a rank dies
 * at a random moment. Every call that succeeds is checked against the model. With `threads`,
 * another thread revokes, and so in the midst of its rank's call. */
#include <pthread.h>

#include "coll/random_calls.h"
#include "fault/fault.h"

enum { LATEST_MICROSECONDS = 8000, LATEST_BATCH = 40 };

static MPI_Comm tested;
static int batches_before_revoke, successes;

static bool check(const struct trial *trial, int error)
{
    if (!SUCCEEDS(error))
        return false;
    verify(trial);
    successes++;
    return true;
}

/* The others must not take what a rank writes after its call has failed. */
static void spoil(struct buffer *buffer)
{
    if (buffer->memory) {
        wipe(buffer);
        upload(&buffer->actual);
    }
}

static bool finish(struct trial *trials, int count, int round)
{
    bool all_succeed = true;
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        if (trial->call.form == PERSISTENT) {
            fill(trial, round);
            CHECK_OK(MPI_Start(&trial->call.request));
        }
    }
    if (batches_before_revoke-- == 0)
        CHECK_OK(MPIX_Comm_revoke(tested));
    for (struct trial *trial = trials; trial < trials + count; trial++)
        if (trial->call.form == PERSISTENT || (trial->call.form == NONBLOCKING && round == 1))
            all_succeed &= check(trial, MPI_Wait(&trial->call.request, MPI_STATUS_IGNORE));
    return all_succeed;
}

static bool run_batch(void)
{
    static struct trial trials[MOST_AT_ONCE];
    const int count = 1 + random_below(&common, MOST_AT_ONCE);
    bool all_succeed = true;
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        choose(trial);
        prepare(trial, composition, &own);
        fill(trial, 0);
        const int error = invoke(&trial->call);
        if (trial->call.form != BLOCKING) {
            CHECK_OK(error);
        } else if (!check(trial, error)) {
            all_succeed = false;
            spoil(&trial->call.out);
            spoil(&trial->call.in);
        }
    }
    /* A persistent request moves to shared memory at its seventeenth start. */
    const int rounds = random_below(&common, 16) ? 1 : 19;
    for (int round = 1; round == 1 || (round <= rounds && all_succeed); round++)
        all_succeed &= finish(trials, count, round);
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        if (trial->call.form == PERSISTENT)
            CHECK_OK(MPI_Request_free(&trial->call.request));
        deallocate(&trial->call.out);
        deallocate(&trial->call.in);
    }
    return all_succeed;
}

static void create_world(void)
{
    world_count = 0;
    const int kind = random_below(&common, origin.size > 1 ? 5 : 4);
    if (kind < 3) {
        MPI_Comm comm;
        CHECK_OK(MPI_Comm_split(origin.comm, 0, kind ? 0 : random_below(&own, 1000), &comm));
        add_world("all ranks", comm);
    } else if (kind == 3) {
        add_grid();
    } else {
        add_halves();
        CHECK_OK(MPI_Comm_free(&worlds[0].comm));
        worlds[0] = worlds[--world_count];
    }
    tested = worlds[0].comm;
    /* So the fault finds the segments in use, or being set up. */
    for (int calls = 10 + random_below(&common, 10); calls--;) {
        MPI_Request request;
        CHECK_OK(MPI_Barrier(tested));
        CHECK_OK(MPI_Ibarrier(tested, &request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPIX_Comm_agree(origin.comm, &(int){0}));
}

static void *revoke_later(void *microseconds)
{
    usleep((unsigned)(uintptr_t)microseconds);
    CHECK_OK(MPIX_Comm_revoke(tested));
    return NULL;
}

static void run_round(bool has_death, bool has_threads)
{
    create_world();
    const bool is_culprit = random_below(&common, origin.size) == origin.rank;
    /* Without that, the others must end by themselves. */
    const bool revokes_after_error = random_below(&common, 2);
    const bool has_thread = is_culprit && !has_death && has_threads;
    pthread_t thread;
    batches_before_revoke = -1;
    if (is_culprit && has_death)
        die_within(&own, LATEST_MICROSECONDS);
    else if (has_thread)
        pthread_create(&thread, NULL, revoke_later,
                       (void *)(uintptr_t)random_below(&own, LATEST_MICROSECONDS));
    else if (is_culprit)
        batches_before_revoke = random_below(&own, LATEST_BATCH);
    while (run_batch())
        continue;
    if (has_thread)
        pthread_join(thread, NULL);
    if (revokes_after_error)
        CHECK_OK(MPIX_Comm_revoke(tested));
    CHECK_OK(MPI_Comm_free(&tested));

    MPI_Comm survivors;
    CHECK_OK(MPIX_Comm_shrink(origin.comm, &survivors));
    CHECK_EQUAL(size_of(survivors), origin.size - has_death);
    if (origin.comm != WORLD)
        CHECK_OK(MPI_Comm_free(&origin.comm));
    set_origin(survivors);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 4);
    const bool has_threads = argc > 4;
    const int rank = start_tolerant(has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    const uint64_t seed = strtoull(argv[1], NULL, 10);
    const int rounds = (int)strtol(argv[2], NULL, 10), deaths = (int)strtol(argv[3], NULL, 10);
    own = mix(seed, rank, 0, 0);
    create_layouts();
    MPI_Op_create(compose_all, false, &composition);
    set_origin(WORLD);
    for (int round = 0; round < rounds; round++) {
        /* The ranks have drawn different amounts in the last round. */
        common = mix(seed, round, 1, 0);
        run_round((round + 1) * deaths / rounds > round * deaths / rounds, has_threads);
    }
    printf("checked %d\n", successes);
    CHECK_OK(MPI_Comm_free(&origin.comm));
    MPI_Op_free(&composition);
    free_layouts();
    return end_tolerant();
}
