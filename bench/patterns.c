/* Patterns of messages between two ranks that applications and other benchmarks use. */
#include "bench.h"

enum { UNCHANGED_IN_FLIGHT = 16, PROBES = 64 };

static void send_and_compute(struct trial *trial)
{
    MPI_Request request;
    stamp(trial->out, trial->bytes, key_of(trial, 0));
    MPI_Isend(trial->out, (int)trial->bytes, MPI_BYTE, 1, 0, trial->comm, &request);
    compute(400e-6);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The receiver can begin its work only once it has the message. */
static void isend_compute(struct trial *trial)
{
    if (trial->rank == 0) {
        send_and_compute(trial);
    } else {
        MPI_Recv(trial->in, (int)trial->bytes, MPI_BYTE, 0, 0, trial->comm, MPI_STATUS_IGNORE);
        verify(trial->in, trial->bytes, key_of(trial, 0));
        compute(400e-6);
    }
    MPI_Barrier(trial->comm);
}

/* These two neither write nor read their buffers while they are timed. */
static bool open_unchanged(struct trial *trial)
{
    allocate_buffers(trial, UNCHANGED_IN_FLIGHT * trial->bytes);
    for (size_t i = 0; i < UNCHANGED_IN_FLIGHT; i++)
        stamp(trial->out + i * trial->bytes, trial->bytes, (uint64_t)trial->rank + 2 * i);
    return true;
}

static void unchanged_pingpong(struct trial *trial)
{
    const int peer = !trial->rank, bytes = (int)trial->bytes;
    if (trial->rank == 0)
        MPI_Send(trial->out, bytes, MPI_BYTE, peer, 0, trial->comm);
    MPI_Recv(trial->in, bytes, MPI_BYTE, peer, 0, trial->comm, MPI_STATUS_IGNORE);
    if (trial->rank == 1)
        MPI_Send(trial->out, bytes, MPI_BYTE, peer, 0, trial->comm);
}

static void close_unchanged_pingpong(struct trial *trial)
{
    verify(trial->in, trial->bytes, !trial->rank);
}

static void unchanged_stream(struct trial *trial)
{
    const int bytes = (int)trial->bytes;
    MPI_Request requests[UNCHANGED_IN_FLIGHT];
    for (size_t i = 0; i < UNCHANGED_IN_FLIGHT; i++) {
        if (trial->rank == 0)
            MPI_Isend(trial->out + i * bytes, bytes, MPI_BYTE, 1, 0, trial->comm, &requests[i]);
        else
            MPI_Irecv(trial->in + i * bytes, bytes, MPI_BYTE, 0, 0, trial->comm, &requests[i]);
    }
    MPI_Waitall(UNCHANGED_IN_FLIGHT, requests, no_statuses);
    signal_sender(trial);
}

static void close_unchanged_stream(struct trial *trial)
{
    for (size_t i = 0; trial->rank == 1 && i < UNCHANGED_IN_FLIGHT; i++)
        verify(trial->in + i * trial->bytes, trial->bytes, 2 * i);
}

static void round_trip(struct trial *trial, void (*send)(struct trial *trial),
                       void (*receive)(struct trial *trial))
{
    for (int sender = 0; sender < 2; sender++) {
        if (trial->rank == sender) {
            stamp(trial->out, trial->bytes, key_of(trial, sender));
            send(trial);
        } else {
            receive(trial);
            verify(trial->in, trial->bytes, key_of(trial, sender));
        }
    }
}

static void send_standard(struct trial *trial)
{
    MPI_Send(trial->out, (int)trial->bytes, MPI_BYTE, !trial->rank, 0, trial->comm);
}

static void send_synchronous(struct trial *trial)
{
    MPI_Ssend(trial->out, (int)trial->bytes, MPI_BYTE, !trial->rank, 0, trial->comm);
}

static void receive_from_peer(struct trial *trial)
{
    MPI_Recv(trial->in, (int)trial->bytes, MPI_BYTE, !trial->rank, 0, trial->comm,
             MPI_STATUS_IGNORE);
}

static void receive_what_comes(struct trial *trial)
{
    MPI_Message message;
    MPI_Status status;
    int bytes;
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, trial->comm, &message, &status);
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    MPI_Mrecv(trial->in, bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE);
}

static void ssend(struct trial *trial)
{
    round_trip(trial, send_synchronous, receive_from_peer);
}

static void mprobe(struct trial *trial)
{
    round_trip(trial, send_standard, receive_what_comes);
}

static void iprobe(struct trial *trial)
{
    for (int i = 0, found; i < PROBES; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, trial->comm, &found, MPI_STATUS_IGNORE);
        if (found)
            fail("found a message that nobody sent");
    }
}

const struct kind pattern_kinds[] = {
    {"isend-compute", true, 1, open_plain, isend_compute, NULL},
    {"unchanged-pingpong", true, 2, open_unchanged, unchanged_pingpong, close_unchanged_pingpong},
    {"unchanged-stream", true, UNCHANGED_IN_FLIGHT, open_unchanged, unchanged_stream,
     close_unchanged_stream},
    {"ssend", true, 2, open_plain, ssend, NULL},
    {"mprobe", true, 2, open_plain, mprobe, NULL},
    {"iprobe", true, PROBES, open_plain, iprobe, NULL},
    {0},
};
