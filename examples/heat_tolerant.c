/*
 * The problem of heat.c, solved to the same answer while ranks die.
 *
 * Each rank owns a band of rows. Every INTERVAL steps it saves them in its own memory and in a
 * partner's, and all agree whether that checkpoint is whole. If it is not, the survivors shrink
 * their communicator, share out the rows of the last good checkpoint, and go on from there.
 * An argument RANK@STEP makes that rank kill itself at that step.
 *
 *     mpicc heat_tolerant.c -o heat_tolerant -lm
 *     mpiexec --with-ft ulfm -n 6 ./heat_tolerant 2@70 0@260
 */
#include <mpi.h>

#include <math.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POINTS = 128, STEPS = 400, INTERVAL = 50 };

static const double step_ratio = 0.2, spacing = 1.0 / (POINTS + 1);
static const double pi = 3.14159265358979323846;

/* Some rows of the grid at one step. The edges stay zero, and rows never used take no memory. */
struct field {
    int step;
    bool has_row[POINTS + 2];
    double u[POINTS + 2][POINTS + 2];
};

static struct field fields[4];
static struct field *now = &fields[0], *next = &fields[1];
static struct field *checkpoint = &fields[2], *draft = &fields[3];

/* The survivors, and this rank's rows among them. */
static MPI_Comm comm;
static int rank, ranks, first, last;
static char **deaths;

static int owner_of(int row)
{
    return (row * ranks - 1) / POINTS;
}

static void divide_rows(void)
{
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    first = rank * POINTS / ranks + 1;
    last = (rank + 1) * POINTS / ranks;
}

static double exact(int row, int column, int step)
{
    return sin(pi * (row * spacing)) * sin(2 * pi * (column * spacing)) *
           exp(-5 * pi * pi * (step * step_ratio * (spacing * spacing)));
}

static void swap(struct field **a, struct field **b)
{
    struct field *old = *a;
    *a = *b;
    *b = old;
}

static void die_if_asked(void)
{
    int world_rank, victim, step;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    for (char **death = deaths; *death; death++)
        if (sscanf(*death, "%d@%d", &victim, &step) == 2 && victim == world_rank &&
            step == now->step)
            raise(SIGKILL);
}

/* The functions that communicate stop at their first error, and return false. */

static bool copy_row(int row, const struct field *source, int from, struct field *target, int to)
{
    target->has_row[row] |= rank == to;
    if (rank != from && rank != to)
        return true;
    return MPI_Sendrecv(source->u[row], POINTS + 2, MPI_DOUBLE, rank == from ? to : MPI_PROC_NULL,
                        0, target->u[row], POINTS + 2, MPI_DOUBLE,
                        rank == to ? from : MPI_PROC_NULL, 0, comm,
                        MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

/* The partner is half the ranks away, and so as a rule on another node. */
static bool save(void)
{
    memset(draft->has_row, 0, sizeof draft->has_row);
    draft->step = now->step;
    for (int row = 1; row <= POINTS; row++) {
        int owner = owner_of(row), partner = (owner + ranks / 2) % ranks;
        if (!copy_row(row, now, owner, draft, owner) || !copy_row(row, now, owner, draft, partner))
            return false;
    }
    return true;
}

/* From the checkpoint; or from the start, if nobody is left who has one of its rows. */
static bool restore(void)
{
    int holder[POINTS + 1] = {0};
    for (int row = 1; row <= POINTS; row++)
        holder[row] = checkpoint->has_row[row] ? rank : -1;
    if (MPI_Allreduce(MPI_IN_PLACE, holder, POINTS + 1, MPI_INT, MPI_MAX, comm) != MPI_SUCCESS)
        return false;
    bool is_whole = true;
    for (int row = 1; row <= POINTS; row++)
        is_whole &= holder[row] >= 0;

    now->step = is_whole ? checkpoint->step : 0;
    for (int row = 1; is_whole && row <= POINTS; row++)
        if (!copy_row(row, checkpoint, holder[row], now, owner_of(row)))
            return false;
    for (int row = first; !is_whole && row <= last; row++)
        for (int column = 1; column <= POINTS; column++)
            now->u[row][column] = exact(row, column, 0);
    if (rank == 0)
        printf("From step %d on %d rank%s\n", now->step, ranks, ranks == 1 ? "" : "s");
    fflush(stdout);
    return true;
}

static bool shift_row(int row, int to, int halo, int from)
{
    return MPI_Sendrecv(now->u[row], POINTS + 2, MPI_DOUBLE, to, 0, now->u[halo], POINTS + 2,
                        MPI_DOUBLE, from, 0, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

static bool advance(int steps)
{
    int north = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int south = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    for (; steps > 0; steps--) {
        die_if_asked();
        if (!shift_row(first, north, last + 1, south) || !shift_row(last, south, first - 1, north))
            return false;
        for (int row = first; row <= last; row++)
            for (int column = 1; column <= POINTS; column++) {
                const double *u = &now->u[row][column];
                double around = u[-1] + u[1] + now->u[row - 1][column] + now->u[row + 1][column];
                next->u[row][column] = *u + step_ratio * (around - 4 * *u);
            }
        next->step = now->step + 1;
        swap(&now, &next);
    }
    return true;
}

static bool measure_error(double *largest)
{
    *largest = 0;
    for (int row = first; row <= last; row++)
        for (int column = 1; column <= POINTS; column++) {
            double error = fabs(now->u[row][column] - exact(row, column, now->step));
            *largest = fmax(*largest, isnan(error) ? INFINITY : error);
        }
    return MPI_Allreduce(MPI_IN_PLACE, largest, 1, MPI_DOUBLE, MPI_MAX, comm) == MPI_SUCCESS;
}

/* Returns the largest error. */
static double solve(void)
{
    double error = INFINITY;
    for (int ok = false; checkpoint->step < STEPS;) {
        ok = (ok || restore()) && advance(INTERVAL) && save() && measure_error(&error);
        /* Others may be waiting for this rank, and know nothing of the failure. */
        if (!ok)
            MPIX_Comm_revoke(comm);
        /* All survivors get the same flag and the same error, and so take the same branch. */
        if (MPIX_Comm_agree(comm, &ok) == MPI_SUCCESS && ok) {
            swap(&checkpoint, &draft);
        } else {
            MPI_Comm broken = comm;
            MPIX_Comm_shrink(broken, &comm);
            MPI_Comm_free(&broken);
            divide_rows();
            ok = false;
        }
    }
    return error;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    deaths = argv + 1;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    /* Unlike MPI_Comm_dup, this succeeds if a rank has died already. */
    MPIX_Comm_shrink(MPI_COMM_WORLD, &comm);
    divide_rows();
    if (ranks > POINTS) {
        fprintf(stderr, "heat_tolerant: there are rows for only %d ranks\n", POINTS);
        MPI_Abort(comm, EXIT_FAILURE);
    }

    const double error = solve(), limit = spacing * spacing;
    if (rank == 0)
        printf("Largest error %.6e, limit %.1e: %s\n", error, limit,
               error <= limit ? "correct" : "WRONG");
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return error <= limit ? EXIT_SUCCESS : EXIT_FAILURE;
}
