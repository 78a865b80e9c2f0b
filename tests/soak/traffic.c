/* traffic SEED ROUNDS THREADS [PAUSE]
 *
 * Random messages, collectives and windows, of which every byte is checked. All ranks derive the
 * same plan from the seed, and each thread has a communicator and a plan of its own. Each rank
 * first prints its number, process id and parent. After the rounds the job goes on, more slowly,
 * until its standard input ends. One rank once stays outside MPI for PAUSE seconds.
 */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "p2p/traffic.h"

enum { MOST_BYTES = 1 << 21, MOST_THREADS = 8, MESSAGES = 12, BURST = 200 };

struct worker {
    pthread_t thread;
    struct ring ring;
    uint64_t plan;
};

static int rounds, pause_seconds;

static int choose(struct worker *worker, int limit)
{
    return random_below(&worker->plan, limit);
}

/* Each power of two is as likely as any other. */
static int choose_bytes(struct worker *worker, int most)
{
    return choose(worker, 1 + (most >> choose(worker, 18)));
}

static void exchange_messages(struct worker *worker)
{
    const struct ring ring = worker->ring;
    struct {
        int seed, bytes;
        char *inbox;
    } messages[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    int count = 0;
    for (int tag = 0; tag < MESSAGES; tag++) {
        int from = choose(worker, ring.size), to = choose(worker, ring.size);
        int seed = choose(worker, SEEDS), bytes = choose_bytes(worker, MOST_BYTES);
        bool is_synchronous = !choose(worker, 4), is_wild = choose(worker, 2);
        bool is_swapped = !choose(worker, 4);
        MPI_Datatype type = is_swapped ? swapped_halves(bytes) : MPI_BYTE;
        int items = is_swapped ? 1 : bytes;
        messages[tag].seed = seed;
        messages[tag].bytes = bytes;
        messages[tag].inbox = ring.rank == to ? new_inbox(bytes) : NULL;
        if (ring.rank == from)
            (is_synchronous ? MPI_Issend : MPI_Isend)(payload(seed, bytes), items, type, to, tag,
                                                      ring.comm, &requests[count++]);
        if (ring.rank == to)
            MPI_Irecv(messages[tag].inbox, items, type, is_wild ? MPI_ANY_SOURCE : from, tag,
                      ring.comm, &requests[count++]);
        if (is_swapped)
            MPI_Type_free(&type);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++)
        if (messages[i].inbox)
            CHECK_INBOX(messages[i].inbox, messages[i].bytes, messages[i].seed, messages[i].bytes);
    /* The next wildcards must not meet these messages. */
    MPI_Barrier(ring.comm);
}

/* With one tag, a message that is lost, repeated or overtaken shows as wrong content. */
static void send_burst(struct worker *worker)
{
    const struct ring ring = worker->ring;
    int from = choose(worker, ring.size), to = choose(worker, ring.size);
    for (int i = 0; i < BURST && from != to; i++) {
        int seed = choose(worker, SEEDS), bytes = choose_bytes(worker, 1 << 14);
        if (ring.rank == from)
            MPI_Send(payload(seed, bytes), bytes, MPI_BYTE, to, MESSAGES, ring.comm);
        if (ring.rank != to)
            continue;
        char *inbox = new_inbox(bytes);
        MPI_Status status;
        MPI_Recv(inbox, bytes, MPI_BYTE, from, MESSAGES, ring.comm, &status);
        CHECK_STATUS(&status, from, MESSAGES, bytes);
        CHECK_INBOX(inbox, bytes, seed, bytes);
    }
}

static void broadcast(struct worker *worker)
{
    int root = choose(worker, worker->ring.size), seed = choose(worker, SEEDS);
    int bytes = choose_bytes(worker, MOST_BYTES);
    char *buffer = worker->ring.rank == root ? new_message(seed, bytes) : new_inbox(bytes);
    MPI_Bcast(buffer, bytes, MPI_BYTE, root, worker->ring.comm);
    CHECK_INBOX(buffer, bytes, seed, bytes);
}

static void reduce(struct worker *worker)
{
    const struct ring ring = worker->ring;
    int count = choose_bytes(worker, MOST_BYTES / 16), base = choose(worker, SEEDS);
    int *numbers = (int *)new_inbox(count * sizeof(int));
    for (int i = 0; i < count; i++)
        numbers[i] = (base + i) * (ring.rank + 1);
    MPI_Request request = MPI_REQUEST_NULL;
    if (choose(worker, 3))
        MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, ring.comm);
    else
        MPI_Iallreduce(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, ring.comm, &request);
    finish(&request);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(numbers[i], (base + i) * (ring.size * (ring.size + 1) / 2));
    discard((char *)numbers, 0);
}

static void transpose(struct worker *worker)
{
    const struct ring ring = worker->ring;
    int seed = choose(worker, SEEDS), bytes = choose_bytes(worker, MOST_BYTES / 4 / ring.size);
    size_t block = bytes, all = block * ring.size;
    char *inbox = new_inbox(all);
    MPI_Alltoall(payload(seed + ring.rank, all), bytes, MPI_BYTE, inbox, bytes, MPI_BYTE,
                 ring.comm);
    for (int i = 0; i < ring.size; i++)
        CHECK(memcmp(inbox + i * block, payload(seed + i, all) + ring.rank * block, block) == 0);
    discard(inbox, 0);
}

static void use_window(struct worker *worker)
{
    const struct ring ring = worker->ring;
    int seed = choose(worker, SEEDS), bytes = choose_bytes(worker, MOST_BYTES / 2);
    MPI_Win win;
    char *memory, *inbox = new_inbox(bytes);
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, ring.comm, &memory, &win);
    MPI_Win_fence(0, win);
    MPI_Put(payload(seed + ring.rank, bytes), bytes, MPI_BYTE, ring.next, 0, bytes, MPI_BYTE, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(!bytes || memcmp(memory, payload(seed + ring.previous, bytes), bytes) == 0);
    MPI_Win_lock(MPI_LOCK_SHARED, ring.next, 0, win);
    MPI_Get(inbox, bytes, MPI_BYTE, ring.next, 0, bytes, MPI_BYTE, win);
    MPI_Win_unlock(ring.next, win);
    CHECK_INBOX(inbox, bytes, seed + ring.rank, bytes);
    MPI_Win_free(&win);
}

/* The others fall asleep meanwhile, and must be woken. */
static void pause_one_rank(struct worker *worker)
{
    int rank = choose(worker, worker->ring.size), microseconds = choose(worker, 4000);
    if (worker->ring.rank == rank)
        usleep(microseconds);
}

static void play_round(struct worker *worker)
{
    static void (*const moves[])(struct worker *) = {
        exchange_messages, send_burst, broadcast, reduce, transpose, use_window, pause_one_rank};
    moves[choose(worker, LENGTH(moves))](worker);
}

static bool input_has_ended(struct ring ring)
{
    int has_ended = ring.rank == 0 && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 20);
    MPI_Bcast(&has_ended, 1, MPI_INT, 0, ring.comm);
    return has_ended;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    int idler = choose(worker, worker->ring.size), idle_round = choose(worker, rounds);
    for (int round = 0; round < rounds; round++) {
        if (worker->ring.rank == idler && round == idle_round)
            sleep(pause_seconds);
        play_round(worker);
    }
    while (!input_has_ended(worker->ring))
        play_round(worker);
    MPI_Barrier(worker->ring.comm);
    CHECK(!anything_waits(worker->ring.comm));
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 4);
    int threads = atoi(argv[3]), provided;
    rounds = atoi(argv[2]);
    pause_seconds = argc > 4 ? atoi(argv[4]) : 0;
    CHECK(rounds > 0 && threads > 0 && threads <= MOST_THREADS);
    MPI_Init_thread(&argc, &argv, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    payload(0, MOST_BYTES);
    dprintf(STDOUT_FILENO, "%d %d %d\n", world_rank(), getpid(), getppid());

    struct worker workers[MOST_THREADS];
    for (int i = 0; i < threads; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        workers[i].ring = ring_of(comm);
        workers[i].plan = strtoull(argv[1], NULL, 10) * MOST_THREADS + i;
    }
    for (int i = 1; i < threads; i++)
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    work(&workers[0]);
    for (int i = 1; i < threads; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < threads; i++)
        MPI_Comm_free(&workers[i].ring.comm);
    MPI_Finalize();
    return 0;
}
