/* A round trip between the main threads of two ranks, while other threads of each wait in MPI_Recv
 * on the same communicator. The number in the case's name counts those threads. */
#include "bench.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MAX_WAITERS = 256, MESSAGE_BYTES = 8, SETTLING_MICROSECONDS = 2000 };

static struct waiter {
    pthread_t thread;
    struct trial trial; /* as it was at the start */
    int tag;
} waiters[MAX_WAITERS];
static int waiter_count;
static atomic_int started;

static void *await_last_message(void *argument)
{
    const struct waiter *waiter = argument;
    char message[MESSAGE_BYTES];
    started++;
    MPI_Recv(message, sizeof message, MPI_BYTE, !waiter->trial.rank, waiter->tag,
             waiter->trial.comm, MPI_STATUS_IGNORE);
    verify(message, sizeof message, key_of(&waiter->trial, waiter->tag));
    return NULL;
}

static bool open_waiting(struct trial *trial)
{
    if (trial->bytes > MAX_WAITERS)
        fail("at most %d threads can wait", MAX_WAITERS);
    if (!has_threads())
        return false;
    waiter_count = (int)trial->bytes;
    trial->bytes = MESSAGE_BYTES;
    started = 0;
    for (int i = 0; i < waiter_count; i++) {
        waiters[i] = (struct waiter){.trial = *trial, .tag = i + 1};
        if (pthread_create(&waiters[i].thread, NULL, await_last_message, &waiters[i]) != 0)
            fail("cannot start a thread");
    }
    /* The last sleep gives the last thread time to get into its receive. */
    for (bool have_started = false; !have_started; usleep(SETTLING_MICROSECONDS))
        have_started = started == waiter_count;
    return open_plain(trial);
}

static void close_waiting(struct trial *trial)
{
    for (int i = 0; i < waiter_count; i++) {
        stamp(trial->out, MESSAGE_BYTES, key_of(&waiters[i].trial, waiters[i].tag));
        MPI_Send(trial->out, MESSAGE_BYTES, MPI_BYTE, !trial->rank, waiters[i].tag, trial->comm);
    }
    for (int i = 0; i < waiter_count; i++)
        pthread_join(waiters[i].thread, NULL);
}

const struct kind waiting_kinds[] = {
    {"waiting", true, 1, open_waiting, pingpong, close_waiting},
    {0},
};
