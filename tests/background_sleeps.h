/* Counts the wake-ups of the library's own threads. */
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

static inline long background_sleeps(void)
{
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

/* Alternates between MPI calls and pauses, each long enough for the progress thread to take over if
 * there is work. Says whether that thread slept through most of them. */
static inline bool pauses_are_undisturbed(void)
{
    enum { PAUSES = 100 };
    const long before = background_sleeps();
    for (int i = 0, flag; i < PAUSES; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        usleep(3000);
    }
    return background_sleeps() - before < PAUSES / 4;
}
