/* What mpifort adds for its compiler and that compiler's flags: an mpif.h and modules that suit
 * them, and what to link with those. */
#pragma once

#include "common/words.h"
#include "wrappers/abi.h"

struct kn_fortran {
    /* Holds mpif.h, the modules, their archive and koine-fort.pc. NULL if the installed ones serve.
     */
    const char *folder;
    /* As -l takes them, to go before the ABI's. */
    struct kn_words libraries;
    /* The same as flags, with the folder. */
    struct kn_words link_flags;
};

enum kn_fortran_purpose {
    KN_FORTRAN_COMPILE,
    /* Objects among the arguments also say which kinds are meant. */
    KN_FORTRAN_LINK,
    /* Modules that are missing go into the installation, and not into the user's cache. */
    KN_FORTRAN_INSTALL,
};

/* Compiles the modules unless that has been done. Ends the command if the flags cannot work. */
struct kn_fortran kn_fortran_prepare(const struct kn_abi *abi, struct kn_words compiler,
                                     struct kn_words arguments, enum kn_fortran_purpose purpose);

/* A makefile may name MPI's Fortran library itself, and the link flags must come before that too.
 */
struct kn_words kn_fortran_arguments(const struct kn_fortran *fortran, struct kn_words arguments);
