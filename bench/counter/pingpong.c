/* pingpong BYTES:ROUNDS...
 *
 * Two ranks, under libcounter.so, make ROUNDS round trips with each size, and as many again. The
 * counts of the second half are the steady state. Each receive is posted before its message is
 * sent. What happens within MPI_Send is put down to the sender, and all else to the receiver; so if
 * an answer arrives early, only the sum of the two is exact. Copies are told apart by their bytes.
 *
 * Rank 0 prints lines of "BYTES WHAT SENDER RECEIVER", for one message. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "counter.h"

enum { SENDER, RECEIVER, ENDS, GAP = 1 << 16 };

static const unsigned char fillings[2] = {0xa7, 0xc9};
static const struct counter *counter;
static int rank;

struct buffers {
    unsigned char *out, *in;
    int bytes;
};

static void require(int condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "pingpong: %s\n", complaint);
    exit(1);
}

/* Far from any other, so that no registration covers two. */
static unsigned char *new_buffer(int bytes)
{
    unsigned char *memory =
        mmap(NULL, bytes + 2 * GAP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "no memory");
    return memory + GAP;
}

/* Adds what has been counted since the last call. */
static void charge(double account[COUNTS])
{
    static uint64_t before[COUNTS];
    uint64_t now[COUNTS];
    counter->read(now);
    for (int i = 0; i < COUNTS; i++) {
        account[i] += (double)(now[i] - before[i]);
        before[i] = now[i];
    }
}

static void post_receive(const struct buffers *buffers, MPI_Request *request)
{
    MPI_Irecv(buffers->in, buffers->bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, request);
}

/* Rank 1 has a receive posted before and after. */
static void rally(const struct buffers *buffers, int rounds, MPI_Request *request,
                  double counts[ENDS][COUNTS])
{
    for (int round = 0; round < rounds; round++) {
        if (rank == 1)
            MPI_Wait(request, MPI_STATUS_IGNORE);
        post_receive(buffers, request);
        charge(counts[RECEIVER]);
        MPI_Send(buffers->out, buffers->bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        charge(counts[SENDER]);
        if (rank == 0)
            MPI_Wait(request, MPI_STATUS_IGNORE);
    }
    charge(counts[RECEIVER]);
}

/* One more message, from rank 0, with a mark in its middle. At either end, all places of the mark
 * but the first are copies. */
static int traced_copies(const struct buffers *buffers, MPI_Request *request)
{
    static unsigned char mark[MARK_BYTES] = {0xd3, 0x5e, 0x81, 0x3b, 0xf6, 0x92, 0x6d, 0};
    mark[MARK_BYTES - 1]++;
    int middle = buffers->bytes / 2 / MARK_BYTES * MARK_BYTES, places;
    if (rank == 0)
        memcpy(buffers->out + middle, mark, MARK_BYTES);
    counter->trace(mark);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Send(buffers->out, buffers->bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        places = counter->places();
    } else {
        MPI_Wait(request, MPI_STATUS_IGNORE);
        places = counter->places();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    require(places > 0, "the mark is lost");
    return places - 1;
}

/* The mean of the two ranks' values. */
static void print_row(int bytes, const char *what, double sender, double receiver)
{
    double sums[ENDS];
    MPI_Reduce((double[]){sender, receiver}, sums, ENDS, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d %s %.3f %.3f\n", bytes, what, sums[SENDER] / 2, sums[RECEIVER] / 2);
}

static void count(int bytes, int rounds)
{
    struct buffers buffers = {new_buffer(bytes), new_buffer(bytes), bytes};
    memset(buffers.out, fillings[rank], bytes);
    memset(buffers.in, 0, bytes);
    counter->watch(buffers.out, bytes, fillings[rank], fillings[!rank]);
    charge((double[COUNTS]){0});

    double first[ENDS][COUNTS] = {0}, steady[ENDS][COUNTS] = {0}, both[COUNTS];
    MPI_Request request;
    if (rank == 1)
        post_receive(&buffers, &request);
    /* Connecting goes by the clock. */
    rally(&buffers, 1, &request, first);
    counter->slow_clock(true);
    rally(&buffers, rounds - 1, &request, first);
    rally(&buffers, rounds, &request, steady);
    counter->slow_clock(false);
    for (int i = 0; i < bytes; i++)
        require(buffers.in[i] == fillings[!rank], "wrong data");
    int traced = traced_copies(&buffers, &request);

    static const char *const names[COUNTS] = {[REGISTRATIONS] = "registrations",
                                              [ALLOCATIONS] = "allocations",
                                              [DRIVER_CALLS] = "driver_calls",
                                              [DOORBELLS] = "doorbells"};
    for (int i = 0; i < COUNTS; i++) {
        both[i] = steady[SENDER][i] + steady[RECEIVER][i];
        if (names[i])
            print_row(bytes, names[i], steady[SENDER][i] / rounds, steady[RECEIVER][i] / rounds);
    }
    print_row(bytes, "called_copies", both[OUTGOING_BYTES_COPIED] / bytes / rounds,
              both[INCOMING_BYTES_COPIED] / bytes / rounds);
    print_row(bytes, "traced_copies", 2.0 * traced * (rank == 0), 2.0 * traced * (rank == 1));
    /* Of the send buffer, in all round trips together. */
    print_row(bytes, "buffer_registrations",
              both[WATCHED_REGISTRATIONS] + first[SENDER][WATCHED_REGISTRATIONS] +
                  first[RECEIVER][WATCHED_REGISTRATIONS],
              0);
}

int main(int argc, char **argv)
{
    counter = dlsym(RTLD_DEFAULT, "counter");
    require(counter != NULL, "libcounter.so is not preloaded");
    MPI_Init(&argc, &argv);
    int size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size == 2, "it takes two ranks");
    for (int i = 1; i < argc; i++) {
        char *rest;
        int bytes = (int)strtol(argv[i], &rest, 10);
        int rounds = *rest == ':' ? (int)strtol(rest + 1, NULL, 10) : 0;
        require(bytes >= MARK_BYTES && rounds > 0, "expected BYTES:ROUNDS, of 8 bytes or more");
        count(bytes, rounds);
    }
    MPI_Finalize();
    return 0;
}
