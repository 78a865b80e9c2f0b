/* The last rank kills itself among allreduces, and the others revoke, shrink and reduce again.
 * Prints the time from just before the death until the slowest has that sum. For one machine. */
#include <mpi.h>

#include <fcntl.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { WARM_UP_CALLS = 2000, MOST_SECONDS = 30 };

static void require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "recovery: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* MPI_Wtime may count from each process's own start. */
static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static volatile double *map_time_of_death(void)
{
    int file = open("time-of-death", O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, sizeof(double)) == 0, "cannot create a file here");
    double *time = mmap(NULL, sizeof *time, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(time != MAP_FAILED, "cannot map a file");
    close(file);
    return time;
}

int main(int argc, char **argv)
{
    alarm(MOST_SECONDS);
    MPI_Init(&argc, &argv);
    MPI_Comm comm, repaired;
    int rank, ranks, one = 1, sum;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    volatile double *time_of_death = map_time_of_death();

    for (int call = 0; MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS;
         call++) {
        require(sum == ranks, "wrong data");
        if (call == WARM_UP_CALLS && rank == ranks - 1) {
            *time_of_death = microseconds();
            raise(SIGKILL);
        }
    }
    MPIX_Comm_revoke(comm);
    require(MPIX_Comm_shrink(comm, &repaired) == MPI_SUCCESS &&
                MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, repaired) == MPI_SUCCESS,
            "the repair failed");
    double elapsed = microseconds(), longest = 0;
    elapsed -= *time_of_death;
    require(sum == ranks - 1 && *time_of_death > 0, "wrong data");

    MPI_Reduce(&elapsed, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, repaired);
    if (rank == 0)
        printf("result recovery:%d %g\n", ranks, longest);
    fflush(stdout);
    /* Open MPI often hangs from here on. */
    alarm(1);
    MPI_Comm_free(&repaired);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
