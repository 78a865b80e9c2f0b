/* Threads on communicators of their own, over a network. Every connection is first used by both
 * ends at once, or by one while the other only waits on that communicator. Rank 0 prints how many
 * TCP connections it has. */
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "p2p/traffic.h"

enum { THREADS = 6, ROUNDS = 3, MOST_BYTES = 5 << 20 };

static const int sizes[] = {SHORT, 0, 20000, LONG, MOST_BYTES};

static struct thread {
    pthread_t thread;
    int number;
    struct ring ring;
} threads[THREADS];

static void pass_round(struct ring ring, int seed)
{
    char *inbox = new_inbox(SHORT);
    if (ring.rank == 0) {
        /* By then the others sleep. */
        usleep(30000);
        MPI_Send(payload(seed, SHORT), SHORT, MPI_BYTE, ring.next, 0, ring.comm);
    }
    MPI_Recv(inbox, SHORT, MPI_BYTE, ring.previous, 0, ring.comm, MPI_STATUS_IGNORE);
    if (ring.rank != 0)
        MPI_Send(inbox, SHORT, MPI_BYTE, ring.next, 0, ring.comm);
    CHECK_INBOX(inbox, SHORT, seed, SHORT);
}

/* With one tag, a message that overtakes another shows as wrong content. */
static void exchange(struct ring ring, int seed, int distance, int count)
{
    int to = (ring.rank + distance) % ring.size,
        from = (ring.rank + ring.size - distance) % ring.size;
    MPI_Request requests[2 * LENGTH(sizes)];
    char *inboxes[LENGTH(sizes)];
    for (int i = 0; i < count; i++)
        MPI_Isend(payload(seed + ring.rank + i, sizes[i]), sizes[i], MPI_BYTE, to, 1, ring.comm,
                  &requests[i]);
    for (int i = 0; i < count; i++)
        MPI_Irecv(inboxes[i] = new_inbox(sizes[i]), sizes[i], MPI_BYTE, from, 1, ring.comm,
                  &requests[count + i]);
    MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        CHECK_INBOX(inboxes[i], sizes[i], seed + from + i, sizes[i]);
}

static void use_window(struct ring ring, int seed)
{
    MPI_Win win;
    char *memory = new_inbox(LONG), *inbox = new_inbox(LONG);
    MPI_Win_create(memory, LONG, 1, MPI_INFO_NULL, ring.comm, &win);
    MPI_Win_fence(0, win);
    MPI_Put(payload(seed + ring.rank, LONG), LONG, MPI_BYTE, ring.next, 0, LONG, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Get(inbox, LONG, MPI_BYTE, ring.next, 0, LONG, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    CHECK_INBOX(memory, LONG, seed + ring.previous, LONG);
    CHECK_INBOX(inbox, LONG, seed + ring.rank, LONG);
}

static void *run(void *argument)
{
    const struct thread *self = argument;
    int seed = 1000 * self->number;
    if (self->number % 2)
        pass_round(self->ring, seed);
    for (int round = 0; round < ROUNDS; round++)
        for (int distance = 1; distance < self->ring.size; distance++)
            exchange(self->ring, seed + 10 * round, distance, LENGTH(sizes) - (round > 0));
    use_window(self->ring, seed);
    return NULL;
}

static int count_connections(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        struct sockaddr_storage peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0)
            count += peer.ss_family == AF_INET || peer.ss_family == AF_INET6;
    }
    return count;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    payload(0, MOST_BYTES);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        threads[i] = (struct thread){.number = i, .ring = ring_of(comm)};
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i].thread, NULL, run, &threads[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i].thread, NULL);
    for (int distance = 1; distance < world_size(); distance++)
        exchange(ring_of(WORLD), 0, distance, 1);
    if (world_rank() == 0)
        printf("%d\n", count_connections());
    MPI_Barrier(WORLD);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&threads[i].ring.comm);
    MPI_Finalize();
    return 0;
}
