/* Describing faults. The code that finds one describes it once; its callers pass the class up. */
#pragma once

#include <mpi-ext.h>

#include "base/compiler.h"

/* Records what went wrong, and is `class`. */
#define kn_fail(class, ...) (kn_describe_fault(__VA_ARGS__), (class))

/* Returns from the calling function if `call` fails. */
#define KN_TRY(call)                                                                               \
    do {                                                                                           \
        int kn_result_ = (call);                                                                   \
        if (kn_unlikely(kn_result_ != MPI_SUCCESS))                                                \
            return kn_result_;                                                                     \
    } while (0)

KN_COLD KN_PRINTF(1) void kn_describe_fault(const char *format, ...);

/* This thread's latest description, or "". It may be an argument of the next kn_fail(). */
const char *kn_fault(void);
void kn_forget_fault(void);

/* Why a candidate of a run-time choice cannot be used. */
struct kn_reason {
    char text[256];
};

/* Fills in `why`, and returns false. */
KN_PRINTF(2) bool kn_decline(struct kn_reason *why, const char *format, ...);
