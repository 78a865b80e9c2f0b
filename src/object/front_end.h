/* What the core must know of the ABI that it serves. */
#pragma once

#include <stdbool.h>

/* It describes the standard ABI until another front end, as it is loaded, says otherwise. */
extern struct kn_front_end {
    const char *name;
    /* MPI_DISTRIBUTE_DFLT_DARG. The standard's 19 is a block size like any other elsewhere. */
    int default_block;
    /* For the tool interface: the levels of callback safety, weakest first, and the order of
     * events. */
    int safety_levels[4], unordered;
    /* An error code as the user has it, for those that are results and not returned. */
    int (*code_out)(int code);
    /* Called before this library joins a job. It may end the process. */
    void (*before_start)(void);
    /* MPI_BYTE and the logical types take every operation of the integers. */
    bool reduces_as_integers;
    /* A collective may bring a rank less than it has room for, where the data comes straight from
     * its sender; and only some ranks need make a call that moves nothing. */
    bool has_lax_counts;
} kn_front_end;
