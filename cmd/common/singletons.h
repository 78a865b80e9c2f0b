/* Keeping the ranks of a job from each running as a job of one rank, in another MPI's library. */
#pragma once

#include "common/words.h"

/* Takes a rank's whole environment, with its launcher's variables. If that shows other ranks, adds
 * variables on which MPI_Init fails in each MPI that this launcher cannot serve. */
void kn_forbid_singletons(struct kn_words *environment);
