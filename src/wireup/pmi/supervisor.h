/* What a rank tells Koine's mpiexec about itself while the job runs, and asks about the others.
 * Under any other launcher these do nothing, and the answers are no; so it is in a forked child.
 * Any thread may call them. */
#pragma once

#include <stdbool.h>

/* A rank is inactive while it has no session and is outside MPI_Init to MPI_Finalize. It may then
 * end without telling mpiexec, as by _exit or exec. */
void kn_supervisor_note_inactive(bool has_finalized);
void kn_supervisor_note_active(void);

/* From now on, a lost connection may be to a rank that ended while it was inactive. */
void kn_supervisor_expect_inactive_ranks(void);
bool kn_supervisor_knows_rank_is_inactive(int rank);
bool kn_supervisor_knows_any_has_left(void);

/* With fault tolerance. For the second, see wireup/lost_node.h. */
bool kn_supervisor_knows_rank_has_failed(int rank);
bool kn_supervisor_gives_up_node_of(int rank);

/* Whether this rank only waits in MPI. */
void kn_supervisor_note_blocked(bool is_blocked);

/* Whether this rank, if it was spawned, needs no other job, so that its own may fail alone. */
void kn_supervisor_note_disconnected(bool is_disconnected);
