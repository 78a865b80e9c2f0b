/* Making a program that was built for another MPI load Koine's libraries. */
#pragma once

#include "common/words.h"

/* The value for LD_AUDIT that does it, given the present one, which may be NULL. Gives NULL if
 * this installation has no such libraries. */
const char *kn_redirect_audit_list(const char *present);

/* The value without the module of any Koine, such as an outer job or a site's module has added. */
const char *kn_redirect_remove(const char *present);

/* Goes with the module. Programs that were built for MPICH or MVAPICH, such as LAMMPS and PyTorch,
 * pass device memory only if a variable says that their MPI takes it. One that is set stays. */
void kn_redirect_announce_gpu_support(struct kn_words *environment);
