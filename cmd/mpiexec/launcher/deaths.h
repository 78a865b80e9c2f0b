/* The deaths that a job with fault tolerance has gone on from, for mpiexec's last lines. Ranks of
 * one world that died in one way share a line. */
#pragma once

#include "launcher/console.h"

enum { KN_MOST_DEATH_LINES = 8 };

struct kn_death {
    uint32_t world, rank;
    const char *host; /* it must last as long as the job */
    int status;       /* that it would give the job */
    const char *how;  /* such as "exited with status 3" */
    const char *why;  /* or NULL; a line gives that of its first rank */
};

struct kn_deaths {
    struct kn_death_line {
        struct kn_death first;
        struct kn_dead_rank {
            uint32_t rank;
            const char *host;
        } * ranks;
        size_t count;
    } lines[KN_MOST_DEATH_LINES];
    size_t line_count, count;
    bool has_survivors; /* a rank has finalized, and has not died */
};

void kn_deaths_add(struct kn_deaths *deaths, struct kn_death death);

/* That of the first death, or 0. */
int kn_deaths_status(const struct kn_deaths *deaths);

void kn_deaths_print(struct kn_deaths *deaths, struct kn_console *console);
