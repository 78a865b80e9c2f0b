/* Empty files in the working directory, by which ranks order their steps without calling MPI. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "check.h"

static inline void raise_flag(const char *name)
{
    const int fd = open(name, O_WRONLY | O_CREAT, 0600);
    CHECK(fd >= 0);
    close(fd);
}

static inline void await_flag(const char *name)
{
    enum { MILLISECONDS = 30000 };
    for (int waited = 0; access(name, F_OK) != 0; waited++) {
        CHECK_THAT(waited < MILLISECONDS, "the flag \"%s\" was not raised", name);
        usleep(1000);
    }
}
