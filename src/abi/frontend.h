/* What the generated entry points are made of. */
#pragma once

#include <limits.h>
#include <mpi-ext.h>
#include <stdlib.h>

#include "abi/dialect.h"
/* These rename core functions, and so come before their prototypes. */
#define kn_sendrecv kn_overlapping_sendrecv
#define kn_isendrecv kn_overlapping_isendrecv
#if KN_FOREIGN
#include "abi/foreign/overrides.h"
#endif

#include "abi/callbacks.h"
#include "abi/checks.h"
#include "abi/status.h"
#include "base/lock.h"
#include "check/buffers.h"
#include "check/collectives.h"
#include "check/handles.h"
#include "checked_api.h"
#include "entry_api.h"
#include "front_end_api.h"
#include "gpu/loaded.h"
#include "io/errors.h"
#include "object/errhandler.h"
#include "runtime/runtime.h"

/* Open MPI 4 has the persistent collectives under these names. */
#if KN_OPENMPI
#define KN_OPENMPI_EXTENSION(stem)                                                                 \
    KN_ALIAS(MPIX_##stem, PMPI_##stem);                                                            \
    KN_ALIAS(PMPIX_##stem, PMPI_##stem)
#else
#define KN_OPENMPI_EXTENSION(stem)
#endif

#define KN_CHECK(call)                                                                             \
    do {                                                                                           \
        rc = (call);                                                                               \
        if (kn_unlikely(rc != MPI_SUCCESS))                                                        \
            goto done;                                                                             \
    } while (0)

/* Both say whether the call is checked. */
KN_INLINE bool kn_lock_object(const void *any_object)
{
    return kn_lock(((const struct kn_object *)any_object)->lock);
}

/* A null request, and that of a send which was over at once, need none. */
KN_INLINE bool kn_lock_request(const void *request)
{
    if (request && ((const struct kn_object *)request)->lock)
        return kn_lock_object(request);
    kn_begin_call(kn_call);
    return false;
}

/* Spares the test for an object that has no handle yet: every request has one. */
KN_INLINE void kn_assume_handle(const void *request)
{
    if (request && !((const struct kn_object *)request)->handle)
        __builtin_unreachable();
}

KN_INLINE int kn_narrow(MPI_Count count)
{
    return count > INT_MAX ? MPI_UNDEFINED : (int)count;
}

#define kn_unsupported()                                                                           \
    kn_fail(MPI_ERR_UNSUPPORTED_OPERATION, "Koine " KOINE_VERSION " does not support this "        \
                                           "function")

/* Whether a datatype that is not valid or not committed may go with a count of 0. Programs pass
 * no datatype with no data; MPICH does not even look at it. */
#define KN_MAY_BE_ABSENT(handle) (KN_MPICH || KN_IN(handle, KN_TYPE) == MPI_DATATYPE_NULL)

enum { KN_FEW_OBJECTS = 32 };

/* A zeroed array, which is `few` if that is long enough. */
int kn_objects_allocate(MPI_Count length, void *few[KN_FEW_OBJECTS], void ***objects);
KN_NOINLINE void kn_objects_free(void **objects, void *const *few);
/* A handle equal to `null_handle`, unless that is NULL, gives no object and no error. */
int kn_import_all(const char *name, const void *handles, MPI_Count length, enum kn_kind kind,
                  const void *null_handle, void **objects);
/* The committed datatypes of blocks that have those counts. */
int kn_import_datatypes(const char *name, const void *handles, struct kn_counts counts,
                        MPI_Count length, void **types);
/* Leaves the handle alone where there is no object. */
void kn_export_all(void *const *objects, MPI_Count length, void *handles);
