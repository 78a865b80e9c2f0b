/* Memcheck must know which bytes have values, also where shared memory has carried some that had
 * none, and where a NIC has written them. */
#pragma once

#include "memory_tools/cases.h"

enum { ROUNDS = 6 };

static const int lengths[] = {24, 80, 3000, 70000, 300000};

/* The compiler must not know that its bytes have no values. */
static void *(*volatile allocate)(size_t) = malloc;

static void check_ones(const char *data, int bytes)
{
    for (int i = 0; i < bytes; i += 1 + bytes / 100)
        CHECK(data[i] == 1);
}

/* A socket is another matter: Memcheck reports any such byte that a program writes to one. */
static char *sent_by(int sender, int bytes)
{
    char *data = allocate((size_t)bytes);
    if (sender == 1 || !getenv("OVER_SHARED_MEMORY"))
        memset(data, 1, (size_t)bytes);
    return data;
}

CASE(messages_and_collectives)
{
    for (int i = 0; i < ROUNDS * (int)(sizeof lengths / sizeof *lengths); i++) {
        const int bytes = lengths[i / ROUNDS], sender = i % 2;
        char *out = sent_by(sender, bytes), *in = allocate((size_t)bytes);
        char *copy = allocate((size_t)bytes);
        if (rank == sender)
            MPI_Send(out, bytes, MPI_BYTE, !rank, 0, WORLD);
        else
            MPI_Recv(in, bytes, MPI_BYTE, sender, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(rank == sender ? out : copy, bytes, MPI_BYTE, sender, WORLD);
        if (rank == 0 && sender == 1) {
            check_ones(in, bytes);
            check_ones(copy, bytes);
        }
        free(copy);
        free(in);
        free(out);
    }
}

static void put_and_get(char *part, int bytes, MPI_Win win)
{
    char *unset = allocate((size_t)bytes), *ones = sent_by(1, bytes);
    memcpy(part, unset, (size_t)bytes);
    MPI_Win_fence(0, win);
    MPI_Put(ones, bytes, MPI_BYTE, !rank, 0, bytes, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    check_ones(part, bytes);
    MPI_Get(unset, bytes, MPI_BYTE, !rank, 0, bytes, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    check_ones(unset, bytes);
    MPI_Win_free(&win);
    free(ones);
    free(unset);
}

CASE(windows)
{
    enum { BYTES = 100000 };
    char *own = allocate(BYTES), *part;
    MPI_Win win;
    MPI_Win_create(own, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    put_and_get(own, BYTES, win);
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &part, &win);
    put_and_get(part, BYTES, win);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, WORLD, &part, &win);
    put_and_get(part, BYTES, win);
    free(own);
}

CASE(padding_of_numbers)
{
    long double *numbers = allocate(2 * sizeof *numbers);
    numbers[0] = numbers[1] = rank + 0.5L;
    MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    CHECK(numbers[1] == 2);
    free(numbers);
}

CASE(beyond_the_message)
{
    char *in = allocate(2);
    MPI_Sendrecv("", 1, MPI_CHAR, !rank, 0, in, 2, MPI_CHAR, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (in[is_faulty] == 'x') /* FAULT */
        puts("x");
    free(in);
}
