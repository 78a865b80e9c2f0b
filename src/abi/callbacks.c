#include "abi/callbacks.h"

#include <limits.h>

#include "abi/status.h"
#include "base/lock.h"
#include "base/thread_sanitizer.h"
#include "datatype/type.h"

/* Returns what the user's function, which has these parameters, returns. */
#define RETURN_CALL(parameters, arguments)                                                         \
    int rc;                                                                                        \
    KN_UNLOCKED(rc = ((int(*) parameters)function)arguments);                                      \
    return kn_error_in(rc)

static KN_Datatype handle_of(struct kn_type *type)
{
    KN_Datatype handle;
    return KN_STORE(handle, type, NULL);
}

typedef void user_function(const void *in, void *inout, void *length, KN_Datatype *datatype);

void kn_call_user_op(kn_function function, const void *in, void *inout, MPI_Count count,
                     struct kn_type *type)
{
    for (MPI_Count done = 0; done < count; done += INT_MAX) {
        KN_Datatype handle = handle_of(type);
        int length = (int)KN_MIN(count - done, INT_MAX);
        uintptr_t offset = (uintptr_t)(done * type->extent);
        KN_UNLOCKED(((user_function *)function)((void *)((uintptr_t)in + offset),
                                                (void *)((uintptr_t)inout + offset), &length,
                                                &handle));
    }
}

void kn_call_user_op_c(kn_function function, const void *in, void *inout, MPI_Count count,
                       struct kn_type *type)
{
    KN_Datatype handle = handle_of(type);
    KN_UNLOCKED(((user_function *)function)(in, inout, &count, &handle));
}

int kn_call_grequest_query(kn_function function, void *state, struct kn_status *status)
{
    KN_Status user;
    kn_status_export(status, &user);
    int rc;
    KN_UNLOCKED(rc = ((int (*)(void *, KN_Status *))function)(state, &user));
    *status = kn_status_import(&user);
    return kn_error_in(rc);
}

int kn_call_datarep_extent(kn_function function, struct kn_type *type, MPI_Aint *extent,
                           void *state)
{
    KN_Datatype handle = handle_of(type);
    RETURN_CALL((KN_Datatype, MPI_Aint *, void *), (handle, extent, state));
}

#define CONVERSION_CALLER(name, count_type)                                                        \
    int name(kn_function function, void *user, struct kn_type *type, MPI_Count count, void *file,  \
             MPI_Offset position, void *state)                                                     \
    {                                                                                              \
        KN_Datatype handle = handle_of(type);                                                      \
        RETURN_CALL((void *, KN_Datatype, count_type, void *, MPI_Offset, void *),                 \
                    (user, handle, (count_type)count, file, position, state));                     \
    }

CONVERSION_CALLER(kn_call_datarep_conversion, int)
CONVERSION_CALLER(kn_call_datarep_conversion_c, MPI_Count)

#define ATTRIBUTE_CALLERS(owner, handle_type)                                                      \
    int kn_call_##owner##_copy(kn_function function, struct kn_object *object, int keyval,         \
                               void *state, void *value, void **copy, int *flag)                   \
    {                                                                                              \
        handle_type handle;                                                                        \
        KN_STORE(handle, object, NULL);                                                            \
        RETURN_CALL((handle_type, int, void *, void *, void *, int *),                             \
                    (handle, keyval, state, value, copy, flag));                                   \
    }                                                                                              \
    int kn_call_##owner##_delete(kn_function function, struct kn_object *object, int keyval,       \
                                 void *value, void *state)                                         \
    {                                                                                              \
        handle_type handle;                                                                        \
        KN_STORE(handle, object, NULL);                                                            \
        RETURN_CALL((handle_type, int, void *, void *), (handle, keyval, value, state));           \
    }

ATTRIBUTE_CALLERS(comm, KN_Comm)
ATTRIBUTE_CALLERS(type, KN_Datatype)
ATTRIBUTE_CALLERS(win, KN_Win)

/* A handler need not return. */
#define ERRHANDLER_CALLER(owner, handle_type, null_handle)                                         \
    void kn_call_##owner##_errhandler(kn_function function, struct kn_object *object, int *code)   \
    {                                                                                              \
        handle_type handle;                                                                        \
        KN_STORE(handle, object, null_handle);                                                     \
        int given = kn_error_out(*code), seen = given;                                             \
        KN_UNLOCKED(kn_tsan_leave(NULL);                                                           \
                    ((void (*)(handle_type *, int *, ...))function)(&handle, &seen));              \
        if (seen != given)                                                                         \
            *code = kn_error_in(seen);                                                             \
    }

ERRHANDLER_CALLER(comm, KN_Comm, MPI_COMM_NULL)
ERRHANDLER_CALLER(win, KN_Win, MPI_WIN_NULL)
ERRHANDLER_CALLER(file, KN_File, MPI_FILE_NULL)
ERRHANDLER_CALLER(session, KN_Session, MPI_SESSION_NULL)
