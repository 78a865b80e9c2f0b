/* The time from MPI_Isend until the receiver has the message, while the sender computes outside
 * MPI. The sender goes on until the receiver tells it, through memory of their own, that the
 * message has come. An MPI that needs the sender's help takes COMPUTE_SECONDS longer. */
#include "bench.h"

#include <stdatomic.h>
#include <sys/shm.h>

#define COMPUTE_SECONDS 0.02

static struct flags {
    _Alignas(LINE) _Atomic double sent_at;
    _Alignas(LINE) _Atomic uint64_t received; /* the serial of the latest message */
} * flags;

static bool open_overlap(struct trial *trial)
{
    flags = share_memory(trial, sizeof *flags);
    return open_plain(trial);
}

static void send_and_compute(struct trial *trial)
{
    stamp(trial->out, trial->bytes, key_of(trial, 0));
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, trial->comm, MPI_STATUS_IGNORE);
    MPI_Request request;
    flags->sent_at = now();
    MPI_Isend(trial->out, (int)trial->bytes, MPI_BYTE, 1, 0, trial->comm, &request);
    for (double end = now() + COMPUTE_SECONDS; flags->received != trial->serial && now() < end;)
        continue;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The empty message tells the sender that the receive is posted. */
static void receive(struct trial *trial)
{
    MPI_Request request;
    MPI_Irecv(trial->in, (int)trial->bytes, MPI_BYTE, 0, 0, trial->comm, &request);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, trial->comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    trial->timed_seconds += now() - flags->sent_at;
    flags->received = trial->serial;
    verify(trial->in, trial->bytes, key_of(trial, 0));
}

static void overlap(struct trial *trial)
{
    (trial->rank == 0 ? send_and_compute : receive)(trial);
}

static void close_overlap(struct trial *trial)
{
    (void)trial;
    shmdt(flags);
}

const struct kind overlap_kinds[] = {
    {"overlap", true, 1, open_overlap, overlap, close_overlap},
    {0},
};
