/* Error handlers. An object whose `errhandler` is NULL has the initial one. */
#pragma once

#include <mpi.h>

#include "object/error_class.h"
#include "object/object.h"

/* The handler behind a predefined handle, such as MPI_ERRORS_RETURN. */
KN_INLINE struct kn_errhandler *kn_errhandler_named(MPI_Errhandler handle)
{
    return kn_import(handle, KN_ERRHANDLER);
}

/* Fails unless objects of that kind can have the handler. */
int kn_errhandler_check(const struct kn_errhandler *errhandler, enum kn_kind kind);

/* Fails unless `name`, the value of `what`, can name the initial handler. */
int kn_errhandler_check_name(const char *what, const char *name);

/* Makes the next kn_raise() use that object's error handler, not its own argument's. Takes a
 * reference. A user's handler is given the null handle for an object that has no `destroy` and no
 * handle, such as one that holds the handler of MPI_FILE_NULL. */
void kn_blame(struct kn_object *object);

/* Like kn_fail(), with MPI_ERR_IN_STATUS. A user's handler gets `code`, the first request's. */
KN_COLD int kn_fail_in_status(int code);

/* Reports a failure of the MPI function `name` to the error handler of `object`; for NULL, to
 * MPI_COMM_SELF's, or outside MPI to the initial one. Returns the code for the user. */
KN_COLD int kn_raise(const char *name, struct kn_object *object, int class_or_code);
