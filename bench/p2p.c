/* Point-to-point cases, between two ranks. */
#include "bench.h"

#include <pthread.h>

enum { IN_FLIGHT = 64, POSTED = 4096, SIGNAL_TAG = POSTED };

static _Thread_local MPI_Request requests[POSTED];

MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;

static void send_stamped(struct trial *trial)
{
    stamp(trial->out, trial->bytes, key_of(trial, trial->rank));
    MPI_Send(trial->out, (int)trial->bytes, MPI_BYTE, !trial->rank, 0, trial->comm);
}

void pingpong(struct trial *trial)
{
    if (trial->rank == 0)
        send_stamped(trial);
    MPI_Recv(trial->in, (int)trial->bytes, MPI_BYTE, !trial->rank, 0, trial->comm,
             MPI_STATUS_IGNORE);
    verify(trial->in, trial->bytes, key_of(trial, !trial->rank));
    if (trial->rank == 1)
        send_stamped(trial);
}

void exchange_span(struct trial *trial, size_t span, int count, MPI_Datatype type)
{
    int peer = !trial->rank;
    stamp(trial->out, span, key_of(trial, trial->rank));
    MPI_Sendrecv(trial->out, count, type, peer, 0, trial->in, count, type, peer, 0, trial->comm,
                 MPI_STATUS_IGNORE);
    verify(trial->in, span, key_of(trial, peer));
}

static void exchange(struct trial *trial)
{
    exchange_span(trial, trial->bytes, (int)trial->bytes, MPI_BYTE);
}

/* Messages that are in flight together each have cache lines of their own. */
static size_t slot(const struct trial *trial, int index)
{
    return (size_t)index * ((trial->bytes + LINE - 1) / LINE * LINE);
}

static void post_receives(struct trial *trial, int count, bool distinct_tags)
{
    for (int i = 0; i < count; i++)
        MPI_Irecv(trial->in + slot(trial, i), (int)trial->bytes, MPI_BYTE, 0, distinct_tags ? i : 0,
                  trial->comm, &requests[i]);
}

static void finish_receives(struct trial *trial, int count)
{
    MPI_Waitall(count, requests, no_statuses);
    for (int i = 0; i < count; i++)
        verify(trial->in + slot(trial, i), trial->bytes, key_of(trial, i));
}

static char *stamp_slot(struct trial *trial, int index)
{
    char *data = trial->out + slot(trial, index);
    stamp(data, trial->bytes, key_of(trial, index));
    return data;
}

void signal_sender(const struct trial *trial)
{
    if (trial->rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, SIGNAL_TAG, trial->comm, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, SIGNAL_TAG, trial->comm);
}

static bool open_stream(struct trial *trial)
{
    allocate_buffers(trial, slot(trial, IN_FLIGHT));
    return true;
}

static void stream(struct trial *trial)
{
    if (trial->rank == 0) {
        for (int i = 0; i < IN_FLIGHT; i++)
            MPI_Isend(stamp_slot(trial, i), (int)trial->bytes, MPI_BYTE, 1, 0, trial->comm,
                      &requests[i]);
        MPI_Waitall(IN_FLIGHT, requests, no_statuses);
    } else {
        post_receives(trial, IN_FLIGHT, false);
        finish_receives(trial, IN_FLIGHT);
    }
    signal_sender(trial);
}

static bool open_reverse(struct trial *trial)
{
    allocate_buffers(trial, slot(trial, POSTED));
    return true;
}

/* Each message matches the receive that was posted last: the worst case for a list. */
static void reverse(struct trial *trial)
{
    if (trial->rank == 0) {
        signal_sender(trial);
        for (int i = POSTED - 1; i >= 0; i--)
            MPI_Send(stamp_slot(trial, i), (int)trial->bytes, MPI_BYTE, 1, i, trial->comm);
    } else {
        post_receives(trial, POSTED, true);
        signal_sender(trial);
        finish_receives(trial, POSTED);
    }
}

/* So many that a thread's start does not count, and that threads which share a core contend. */
enum { THREADS = 2, WINDOWS = 256 };

static MPI_Comm thread_comms[THREADS];

static bool open_threads(struct trial *trial)
{
    if (!has_threads())
        return false;
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(trial->comm, &thread_comms[i]);
    allocate_buffers(trial, slot(trial, THREADS * IN_FLIGHT));
    return true;
}

static void *stream_windows(void *share)
{
    struct trial trial = *(struct trial *)share;
    for (int i = 0; i < WINDOWS; i++, trial.serial++)
        stream(&trial);
    return NULL;
}

/* Each thread streams to the same thread of the other rank, on a communicator of their own. */
static void threads(struct trial *trial)
{
    struct trial shares[THREADS];
    for (int i = 0; i < THREADS; i++, trial->serial += WINDOWS) {
        shares[i] = *trial;
        shares[i].comm = thread_comms[i];
        shares[i].out += slot(trial, i * IN_FLIGHT);
        shares[i].in += slot(trial, i * IN_FLIGHT);
    }
    pthread_t second;
    if (pthread_create(&second, NULL, stream_windows, &shares[1]) != 0)
        fail("cannot start a thread");
    stream_windows(&shares[0]);
    pthread_join(second, NULL);
}

static void close_threads(struct trial *trial)
{
    (void)trial;
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&thread_comms[i]);
}

const struct kind p2p_kinds[] = {
    {"pingpong", true, 2, open_plain, pingpong, NULL},
    {"exchange", true, 1, open_plain, exchange, NULL},
    {"stream", true, IN_FLIGHT, open_stream, stream, NULL},
    {"reverse", true, POSTED, open_reverse, reverse, NULL},
    {"threads", true, THREADS *WINDOWS *IN_FLIGHT, open_threads, threads, close_threads},
    {0},
};
