/* Error codes, in the numbers of a foreign ABI. */
#include "abi/foreign/foreign.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/thread_sanitizer.h"
#include "object/errhandler.h"

KN_OVERRIDE(error_class);
KN_OVERRIDE(error_string);
KN_OVERRIDE(grequest_start);

/* What the program adds must lie above the ABI's MPI_ERR_LASTCODE. */
enum { ADDED_SHIFT = KN_MPICH ? KN_ABI_ERR_LASTCODE - MPI_ERR_LASTCODE : 0 };

/* The numbers up to this are classes in the ABI's header, some for features that Koine lacks. */
enum { LAST_CLASS = KN_MPICH ? 107 : KN_ABI_ERR_LASTCODE };

/* The nearest class that Open MPI has. */
static int in_open_mpi(int class)
{
    if (class == MPI_T_ERR_NOT_ACCESSIBLE || class == MPI_T_ERR_NOT_SUPPORTED)
        return MPI_T_ERR_INVALID;
    return class == MPI_ERR_ERRHANDLER || class == MPI_ERR_ABI ? MPI_ERR_ARG : class;
}

int kn_code_in(int code)
{
    return code > KN_ABI_ERR_LASTCODE ? code - ADDED_SHIFT : kn_error_class_in(code);
}

int kn_code_out(int code)
{
    int class = kn_error_class_of(code);
    if (class < 0 || code == MPI_ERR_LASTCODE)
        return kn_error_class_out(code);
    if (code > MPI_ERR_LASTCODE && !kn_error_is_captured(code))
        return code + ADDED_SHIFT;
    /* Programs built for Open MPI compare every code with the MPI_ERR_ constants. */
    return kn_error_class_out(KN_OPENMPI ? kn_error_strip(code, in_open_mpi(class))
                                         : kn_error_for_user(code));
}

static bool is_unused_class(int code)
{
    int users = kn_error_class_out(code);
    return kn_error_class_of(code) < 0 && users > 0 && users <= LAST_CLASS;
}

/* MPICH gives a class and a string for any number. */
static int known_code(int code)
{
    return KN_MPICH && kn_error_class_of(code) < 0 ? MPI_ERR_UNKNOWN : code;
}

int kn_foreign_error_class(int errorcode, int *errorclass)
{
    if (!is_unused_class(errorcode))
        return kn_error_class(known_code(errorcode), errorclass);
    *errorclass = errorcode;
    return MPI_SUCCESS;
}

int kn_foreign_error_string(int errorcode, char *string, int *resultlen)
{
    char text[MPI_MAX_ERROR_STRING] = "an error that Koine never reports";
    if (!is_unused_class(errorcode))
        KN_TRY(kn_error_string(known_code(errorcode), text, resultlen));
    *resultlen = kn_cut_string(string, KN_ABI_MAX_ERROR_STRING, text);
    return MPI_SUCCESS;
}

/* The core calls two of a generalized request's functions itself, and needs their codes. */
struct generalized {
    struct kn_query_callback query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int query_request(kn_function function, void *state, struct kn_status *status)
{
    const struct generalized *user = state;
    return user->query.call(function, user->state, status);
}

static int free_request(void *state)
{
    struct generalized *user = state;
    int rc = user->free ? user->free(user->state) : MPI_SUCCESS;
    free(user);
    return kn_error_in(rc);
}

static int cancel_request(void *state, int complete)
{
    const struct generalized *user = state;
    int rc = user->cancel ? user->cancel(user->state, complete) : MPI_SUCCESS;
    return kn_error_in(rc);
}

int kn_foreign_grequest_start(struct kn_query_callback query_fn,
                              MPI_Grequest_free_function *free_fn,
                              MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
                              struct kn_request **request)
{
    struct generalized *user = KN_NEW(struct generalized);
    *user = (struct generalized){query_fn, free_fn, cancel_fn, extra_state};
    return kn_grequest_start((struct kn_query_callback){query_fn.function, query_request},
                             free_request, cancel_request, user, request);
}

void (*KOINE_throw)(int code);

static void throw_exception(kn_function function, struct kn_object *object, int *code)
{
    if (KOINE_throw)
        KN_UNLOCKED(kn_tsan_leave(NULL); KOINE_throw(kn_error_out(*code)));
}

KN_AT_LOAD void predefine_throwing_handler(void)
{
    struct kn_errhandler *errhandler;
    kn_errhandler_create(KN_NO_KIND,
                         (struct kn_error_callback){(kn_function)throw_exception, throw_exception},
                         &errhandler);
    kn_object_predefine((struct kn_object *)errhandler, MPIR_ERRORS_THROW_EXCEPTIONS);
}
