/* Type signatures in a fixed size, which can be compared, printed and sent to other ranks. */
#pragma once

#include "datatype/type.h"

enum { KN_SHOWN_RUNS = 4 };

/* It has no padding. */
struct kn_signature {
    MPI_Count scalars, bytes;
    uint64_t hash;
    /* For messages: the first runs of one predefined type, with its handle. */
    struct kn_signature_run {
        MPI_Count count, handle;
    } runs[KN_SHOWN_RUNS];
};

struct kn_signature kn_signature_of(struct kn_type *type, MPI_Count count);

/* MPI_PACKED equals anything of its length. */
bool kn_signatures_are_equal(const struct kn_signature *a, const struct kn_signature *b);

/* Whether `count` elements of `type` begin with that signature. */
bool kn_signature_fits(const struct kn_signature *signature, struct kn_type *type, MPI_Count count);

/* Such as "4 MPI_INT" or "1 MPI_INT, 2 MPI_DOUBLE". */
struct kn_signature_text {
    char text[256];
};

struct kn_signature_text kn_signature_text(const struct kn_signature *signature);
