/* Two ABIs in one process. All MPI libraries export the same names, so the loader binds every call
 * to the first of them, whichever ABI the caller was compiled for. */
#pragma once

#include "base/compiler.h"

/* If the process has MPI libraries of several ABIs, adds them and who needs each to the latest
 * fault. Returns `class`. */
KN_COLD int kn_blame_other_abis(int class);

/* The other ABI in which `handle` is MPI_COMM_WORLD, or NULL. */
const char *kn_abi_with_world(uintptr_t handle);
