/* A counter in a file, by which a rank stays outside MPI until another has finished. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "traffic.h"

static atomic_int *finished;
static int rounds;

static inline void open_counter(void)
{
    const int fd = open("finished", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(fd, sizeof *finished) == 0);
    finished = mmap(NULL, sizeof *finished, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static inline void stay_outside_until_other_finishes(void)
{
    for (rounds++; *finished < rounds;)
        usleep(100);
}

static inline void tell_finished(void)
{
    *finished = ++rounds;
}
