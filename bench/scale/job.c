/* Usage: job [hold | pair]
 *
 * Starts, checks one allreduce, and finishes. With "hold", rank 0 prints a line and keeps the
 * others in MPI_Finalize until standard input ends. With "pair", ranks 0 and 1 hear from every
 * other rank. Then, for each line of standard input, they print the one-way microseconds of 8 bytes
 * between them while the others wait. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCHES = 41, ROUND_TRIPS = 500, NAP_MICROSECONDS = 1000 };

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_latency(int rank)
{
    double times[BATCHES], word = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        const double start = MPI_Wtime();
        for (int turn = 0; turn < 2 * ROUND_TRIPS; turn++)
            if (turn % 2 == rank)
                MPI_Send(&word, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(&word, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        times[batch] = (MPI_Wtime() - start) / (2 * ROUND_TRIPS) * 1e6;
    }
    qsort(times, BATCHES, sizeof *times, compare);
    return times[BATCHES / 2];
}

/* Both ranks sleep meanwhile, since other jobs take turns on the same cores. */
static int await_turn(int rank)
{
    int goes_on = rank == 0 && getchar() != EOF, has_come = 0;
    if (rank == 0) {
        MPI_Send(&goes_on, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        return goes_on;
    }
    while (!has_come) {
        usleep(NAP_MICROSECONDS);
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
    }
    MPI_Recv(&goes_on, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return goes_on;
}

static void time_pair(int rank, int size)
{
    if (rank > 1) {
        for (int member = 0; member < 2; member++)
            MPI_Send(NULL, 0, MPI_BYTE, member, 0, MPI_COMM_WORLD);
        return;
    }
    for (int other = 2; other < size; other++)
        MPI_Recv(NULL, 0, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (await_turn(rank)) {
        const double latency = median_latency(rank);
        if (rank == 0) {
            printf("%f\n", latency);
            fflush(stdout);
        }
    }
}

int main(int argc, char **argv)
{
    int rank, size, one = 1, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (argc > 1 && strcmp(argv[1], "pair") == 0) {
        time_pair(rank, size);
    } else if (argc > 1 && rank == 0) {
        puts("held");
        fflush(stdout);
        while (getchar() != EOF)
            continue;
    }
    MPI_Finalize();
    return sum != size;
}
