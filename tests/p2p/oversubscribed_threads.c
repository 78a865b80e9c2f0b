/* More threads than CPUs, most of which never leave MPI alone: two others must still pass their
 * messages round the ring. */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { TALKERS = 2, HOGS = 6, ROUNDS = 10 };

static atomic_int talkers_left = TALKERS;

static void *talk(void *tag)
{
    int size = world_size(), next = (world_rank() + 1) % size;
    int previous = (world_rank() + size - 1) % size;
    for (int round = 0; round < ROUNDS; round++) {
        int got = -1;
        MPI_Sendrecv(&round, 1, MPI_INT, next, *(int *)tag, &got, 1, MPI_INT, previous, *(int *)tag,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, round);
    }
    talkers_left--;
    return NULL;
}

/* No call of it ever has to wait. */
static void *talk_to_self(void *tag)
{
    for (unsigned sent = 1; talkers_left; sent++) {
        unsigned got = 0;
        MPI_Sendrecv(&sent, 1, MPI_UNSIGNED, 0, *(int *)tag, &got, 1, MPI_UNSIGNED, 0, *(int *)tag,
                     MPI_COMM_SELF, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, sent);
    }
    return NULL;
}

static void *probe_in_vain(void *tag)
{
    while (talkers_left) {
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, *(int *)tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int provided, tags[HOGS + TALKERS];
    pthread_t threads[HOGS + TALKERS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    for (int i = 0; i < HOGS + TALKERS; i++) {
        tags[i] = i;
        void *(*work)(void *) = i >= HOGS ? talk : i % 3 ? talk_to_self : probe_in_vain;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, work, &tags[i]), 0);
    }
    for (int i = 0; i < HOGS + TALKERS; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
    return 0;
}
