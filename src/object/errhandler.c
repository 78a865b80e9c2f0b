#include "object/errhandler.h"

#include <strings.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "core_api.h"
#include "object/name.h"

struct kn_errhandler {
    struct kn_object object;
    /* What a user's handler is for. A predefined one has neither this nor a function. */
    enum kn_kind kind;
    struct kn_error_callback user;
};

static struct kn_errhandler errors_are_fatal = {.object.kind = KN_ERRHANDLER},
                            errors_abort = {.object.kind = KN_ERRHANDLER},
                            errors_return = {.object.kind = KN_ERRHANDLER};

/* Either an error handler, or an object that has one. */
static _Thread_local struct kn_object *blamed;

/* From kn_fail_in_status() until the next kn_raise(). */
static _Thread_local int code_in_status;

KN_AT_LOAD void predefine_errhandlers(void)
{
    kn_object_predefine(&errors_are_fatal.object, MPI_ERRORS_ARE_FATAL);
    kn_object_predefine(&errors_abort.object, MPI_ERRORS_ABORT);
    kn_object_predefine(&errors_return.object, MPI_ERRORS_RETURN);
}

static struct kn_errhandler *find_predefined(const char *name)
{
    if (strcasecmp(name, "mpi_errors_return") == 0)
        return &errors_return;
    if (strcasecmp(name, "mpi_errors_abort") == 0)
        return &errors_abort;
    return strcasecmp(name, "mpi_errors_are_fatal") == 0 ? &errors_are_fatal : NULL;
}

int kn_errhandler_check_name(const char *what, const char *name)
{
    if (find_predefined(name))
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_INFO_VALUE,
                   "%s is '%s'; give mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return",
                   what, name);
}

static struct kn_errhandler *errhandler_of(const struct kn_object *object)
{
    if (object && object->errhandler)
        return object->errhandler;
    if (object && object->kind == KN_WIN)
        return &errors_are_fatal;
    return find_predefined(kn_setting_text(KOINE_INITIAL_ERRHANDLER)) ?: &errors_are_fatal;
}

static void destroy(struct kn_object *object)
{
    free(object);
}

int kn_errhandler_create(int kind, struct kn_error_callback comm_errhandler_fn,
                         struct kn_errhandler **errhandler)
{
    if (!comm_errhandler_fn.function)
        return kn_fail(MPI_ERR_ARG, "the handler's function is NULL");
    *errhandler = KN_NEW(struct kn_errhandler);
    **errhandler =
        (struct kn_errhandler){KN_OBJECT(KN_ERRHANDLER, destroy), kind, comm_errhandler_fn};
    return MPI_SUCCESS;
}

int kn_errhandler_free(struct kn_errhandler **errhandler)
{
    kn_release(*errhandler);
    *errhandler = NULL;
    return MPI_SUCCESS;
}

int kn_errhandler_check(const struct kn_errhandler *errhandler, enum kn_kind kind)
{
    if (errhandler->kind && errhandler->kind != kind)
        return kn_fail(MPI_ERR_ARG, "errhandler was created for a %s, not a %s",
                       kn_kind_noun(errhandler->kind), kn_kind_noun(kind));
    return MPI_SUCCESS;
}

int kn_errhandler_set(struct kn_object *comm, struct kn_errhandler *errhandler)
{
    KN_TRY(kn_errhandler_check(errhandler, comm->kind));
    kn_retain(errhandler);
    kn_release(comm->errhandler);
    comm->errhandler = errhandler;
    return MPI_SUCCESS;
}

int kn_errhandler_get(struct kn_object *comm, struct kn_errhandler **errhandler)
{
    *errhandler = kn_retain(errhandler_of(comm));
    return MPI_SUCCESS;
}

static _Noreturn void end_job(int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length, class = kn_error_class_of(code);
    const char *name = kn_error_class_name(class);
    if (class >= 0)
        kn_error_string(code, text, &length);
    int status = class > MPI_SUCCESS && class <= MPIX_ERR_REVOKED ? class : 1;
    if (!name)
        kn_fatal_in_call(status, "%s: error code %d%s%s", kn_call, code, *text ? ": " : "", text);
    if (!kn_error_is_captured(code))
        kn_fatal_in_call(status, "%s: %s (%s)", kn_call, *kn_fault() ? kn_fault() : text, name);
    kn_fatal_in_call(status, "%s (%s)", text, name);
}

static void invoke(struct kn_errhandler *errhandler, struct kn_object *object, int *code)
{
    if (errhandler == &errors_return)
        return;
    if (!errhandler->user.function)
        end_job(*code);
    if (object && !object->destroy && !object->handle)
        object = NULL;
    errhandler->user.call(errhandler->user.function, object, code);
}

int kn_errhandler_call(struct kn_object *comm, int errorcode)
{
    kn_forget_fault();
    invoke(errhandler_of(comm), comm, &errorcode);
    return MPI_SUCCESS;
}

void kn_blame(struct kn_object *object)
{
    kn_retain(object);
    kn_release(blamed);
    blamed = object;
}

int kn_fail_in_status(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    kn_error_string(code, text, &length);
    code_in_status = code;
    return kn_fail(MPI_ERR_IN_STATUS, "a request failed: %s", text);
}

/* Before MPI 4.0 such errors went to MPI_COMM_WORLD, and programs still set only its handler. */
static struct kn_object *owner_of_stray_errors(void)
{
    struct kn_object *self = kn_import(MPI_COMM_SELF, KN_COMM);
    return self && self->errhandler ? self : kn_import(MPI_COMM_WORLD, KN_COMM);
}

int kn_raise(const char *name, struct kn_object *object, int class_or_code)
{
    KN_HOLD_LOCK(kn_library_lock);
    kn_call = name;
    int code = kn_error_capture(class_or_code);
    object = blamed ? blamed : kn_retain(object ? object : owner_of_stray_errors());
    blamed = NULL;
    int first_code = code_in_status;
    code_in_status = 0;
    if (object && object->kind == KN_ERRHANDLER)
        invoke((struct kn_errhandler *)object, NULL, &code);
    else
        invoke(errhandler_of(object), object,
               first_code && errhandler_of(object)->kind ? &first_code : &code);
    kn_forget_fault();
    kn_release(object);
    return code;
}
