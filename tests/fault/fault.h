/* For programs that outlive some of their ranks, which the fixture `survive` runs.
 *
 * Each process ends with end_tolerant(), or has called die_now() or die_within(). These print a
 * line, since the exit status cannot tell a planned death from a crash. A program's name must not
 * begin with test_, for those are run without fault tolerance.
 */
#pragma once

#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "gpu/named_cases.h"

#define WORLD MPI_COMM_WORLD

#define CHECK_OK(call) CHECK_CLASS(call, MPI_SUCCESS)
#define CHECK_CLASS(call, class) check_class(__FILE__, __LINE__, #call, call, class)
/* Whether the call succeeded. If not, it must have met a failed process or a revocation. */
#define SUCCEEDS(call) succeeds(__FILE__, __LINE__, #call, call)

static inline int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline void check_class(const char *file, int line, const char *call, int code, int class)
{
    if (class_of(code) != class)
        check_error(file, line, call, code, class, "");
}

static inline bool succeeds(const char *file, int line, const char *call, int code)
{
    if (code != MPI_SUCCESS && class_of(code) != MPIX_ERR_REVOKED)
        check_class(file, line, call, code, MPIX_ERR_PROC_FAILED);
    return code == MPI_SUCCESS;
}

/* How the lines name this process: its rank, after a + if it was spawned. */
static char process_name[16];

/* Starts MPI, with errors returned on the world, on self and on the parent. Returns the rank. */
static inline int start_tolerant(int thread_level)
{
    MPI_Comm parent;
    MPI_Init_thread(NULL, NULL, thread_level, &(int){0});
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    snprintf(process_name, sizeof process_name, "%s%d", parent == MPI_COMM_NULL ? "" : "+",
             world_rank());
    return world_rank();
}

/* Returns main's value. */
static inline int end_tolerant(void)
{
    CHECK_OK(MPI_Finalize());
    fflush(stdout);
    dprintf(STDOUT_FILENO, "survivor %s\n", process_name);
    return 0;
}

static inline void announce_death(void)
{
    fflush(stdout);
    dprintf(STDOUT_FILENO, "victim %s\n", process_name);
}

__attribute__((noreturn)) static inline void die_now(void)
{
    announce_death();
    raise(SIGKILL);
    abort();
}

/* The kernel sends the signal, so it finds the process at any instruction. Older C libraries have
 * these two calls only in librt. */
static inline void signal_after(int signal, long microseconds)
{
    int timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    struct itimerspec delay = {
        .it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    CHECK_EQUAL(syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQUAL(syscall(SYS_timer_settime, timer, 0, &delay, NULL), 0);
}

/* Returns at once. The process dies after a random time below that limit, unless it has ended. */
static inline void die_within(uint64_t *random_state, int microseconds)
{
    announce_death();
    signal_after(SIGKILL, random_below(random_state, microseconds));
}

static inline int size_of(MPI_Comm comm)
{
    int size;
    CHECK_OK(MPI_Comm_size(comm, &size));
    return size;
}

static inline int rank_in(MPI_Comm comm)
{
    int rank;
    CHECK_OK(MPI_Comm_rank(comm, &rank));
    return rank;
}

static inline MPI_Group group_of_one(MPI_Comm comm, int rank)
{
    MPI_Group all, one;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
}

static inline int failed_count(MPI_Comm comm)
{
    MPI_Group failed;
    int count;
    CHECK_OK(MPIX_Comm_get_failed(comm, &failed));
    MPI_Group_size(failed, &count);
    MPI_Group_free(&failed);
    return count;
}

/* Until this process knows of that many failed members. */
static inline void await_failures(MPI_Comm comm, int count)
{
    while (failed_count(comm) < count)
        usleep(200);
}

/* Puts the survivors' communicator in its place, and frees it unless it is the world. */
static inline void revoke_and_shrink(MPI_Comm *comm)
{
    MPI_Comm survivors;
    CHECK_OK(MPIX_Comm_revoke(*comm));
    CHECK_OK(MPIX_Comm_shrink(*comm, &survivors));
    if (*comm != WORLD)
        CHECK_OK(MPI_Comm_free(comm));
    *comm = survivors;
}
