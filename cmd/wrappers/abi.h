/* The ABIs that the wrappers build for. */
#pragma once

struct kn_abi {
    /* As KOINE_ABI has it, but for the series. */
    const char *name;
    /* From the prefix. */
    const char *include_folder, *library_folder;
    /* As -l takes them. */
    const char *c_library, *fortran_library;
    /* The other MPI's major version, as in openmpi5, or 0 for that which mpi.h has by default. */
    int series;
};

extern const struct kn_abi *const kn_standard_abi;

/* The one that KOINE_ABI names. Ends the command if there is none, or this installation lacks it.
 */
const struct kn_abi *kn_abi_from_setting(void);
