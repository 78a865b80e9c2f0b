/* The shared file pointer, in etypes. Rank 0 keeps it in shared memory, where the ranks of its node
 * change it themselves; the others ask rank 0, whose progress thread answers if it is outside MPI.
 */
#pragma once

#include <mpi.h>

#include "node/region.h"

struct kn_file;

struct kn_shared_pointer {
    /* Its base is NULL in a rank that cannot map the pointer. */
    struct kn_region region;
    /* Where rank 0 keeps the pointer if it has no region. */
    _Atomic MPI_Offset private_value;
    /* Rank 0's receive for the next question, and its buffer. */
    struct kn_request *listener;
    MPI_Offset step;
};

/* Collective. */
int kn_shared_pointer_open(struct kn_file *file, MPI_Offset value);
/* Once no process uses it any more. */
void kn_shared_pointer_close(struct kn_file *file);

/* Fails if it must ask rank 0, and that has failed. It does after any fault too, since the ranks
 * may then differ in the views in which it counts, and rank 0 may have closed the file. */
int kn_shared_pointer_advance(struct kn_file *file, MPI_Offset step, MPI_Offset *old);
/* Collective: each process advances it in the order of ranks. */
int kn_shared_pointer_advance_in_order(struct kn_file *file, MPI_Offset step, MPI_Offset *old);
/* For rank 0. */
void kn_shared_pointer_set(struct kn_file *file, MPI_Offset value);
