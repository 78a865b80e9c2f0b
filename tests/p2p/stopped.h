/* For a rank that stops itself, with all its threads. */
#pragma once

#include <signal.h>
#include <unistd.h>

#include "check.h"

static inline bool is_stopped(int pid)
{
    char path[64], state;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

static inline int pid_of(int rank)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, rank, MPI_COMM_WORLD);
    return pid;
}

static inline void await_stop(int pid)
{
    while (!is_stopped(pid))
        usleep(1000);
}
