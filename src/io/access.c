#include "io/access.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "datatype/signature.h"
#include "gpu/data.h"
#include "io/job.h"
#include "io/two_phase.h"
#include "object/error_class.h"

/* A shorter access is over sooner than a thread could be started for it. */
enum { BACKGROUND_BYTES = 256 << 10 };

struct kn_file_access {
    struct kn_access_call call;
    /* The call's type as it lies in the file; and the data in that form, if it is converted. */
    struct kn_type *stored;
    char *converted;
    /* How many bytes of the user's buffer were moved; set as `converted` is freed. */
    MPI_Count converted_bytes;
    bool is_converted;
    /* Stands in for a buffer of device memory, as the call's. */
    struct kn_host_copy host_copy;
    struct kn_io io;
    /* An error code. A collective access that has one still takes part, with no data. */
    int error;
    /* For a two-phase access; the first if it blocks. */
    struct kn_io_caller caller;
    bool has_moved_data;
    /* For a nonblocking access. */
    struct kn_request *request;
    struct kn_io_job job;
    struct kn_task conversion;
};

static int check_size(const struct kn_file_access *access, size_t *bytes)
{
    const struct kn_access_call *call = &access->call;
    const struct kn_file_view *view = &call->file->view;
    MPI_Count total;
    if (__builtin_mul_overflow(call->count, access->stored->size, &total))
        return kn_fail(MPI_ERR_COUNT, "count is %lld, and that many bytes overflow 64 bits",
                       (long long)call->count);
    if (total % view->etype_bytes)
        return kn_fail(MPI_ERR_TYPE,
                       "count and datatype make %lld bytes, which is no whole number of the "
                       "view's etypes of %lld",
                       (long long)total, (long long)view->etype_bytes);
    if (total && call->writing && !view->stored_filetype->size)
        return kn_fail(MPI_ERR_TYPE, "the view's filetype is empty, so nothing can be written");
    *bytes = view->stored_filetype->size ? total : 0;
    return MPI_SUCCESS;
}

static bool runs_user_code(const struct kn_access_call *call)
{
    return kn_datarep_has_user_function(call->file->view.datarep, call->writing);
}

static int convert(const struct kn_file_access *access, MPI_Count scalars)
{
    const struct kn_access_call *call = &access->call;
    return kn_datarep_convert(call->file->view.datarep, call->writing, call->buffer, call->type,
                              access->stored, scalars, access->converted);
}

/* Only a conversion needs the user's layout, which may span far more memory than it holds. */
static int stage(struct kn_file_access *access, bool converts)
{
    struct kn_access_call *call = &access->call;
    int rc;
    KN_UNLOCKED(rc = (converts ? kn_host_copy_create : kn_host_copy_create_packed)(
                    &access->host_copy, call->buffer, call->count, call->type, call->writing));
    call->buffer = access->host_copy.buffer;
    return rc;
}

/* Finds the data as it is to lie in the file. */
static int find_memory(struct kn_file_access *access, struct kn_data *memory)
{
    const struct kn_access_call *call = &access->call;
    const struct kn_datarep *datarep = call->file->view.datarep;
    KN_TRY(kn_file_view_check_usable(&call->file->view, call->file->name));
    KN_TRY(kn_file_check_direction(call->file, call->writing));
    if (call->writing && call->file->may_lack_locks)
        return kn_fail_for_clone(call->file->comm);
    if (call->where != KN_AT_SHARED_POINTER)
        KN_TRY(kn_file_check_seekable(call->file));
    struct kn_type *stored;
    KN_TRY(kn_datarep_store_type(datarep, call->type, &stored));
    access->stored = stored;
    size_t bytes;
    KN_TRY(check_size(access, &bytes));
    if (!bytes)
        return MPI_SUCCESS;
    const bool converts = kn_datarep_converts(datarep, call->writing);
    if (kn_gpu_is_loaded())
        KN_TRY(stage(access, converts));
    if (!converts) {
        if (stored->size != call->type->size)
            return kn_fail(MPI_ERR_CONVERSION,
                           "\"%s\" has no conversion function, but changes the datatype's size",
                           kn_datarep_name(datarep));
        *memory = access->host_copy.memory ? access->host_copy.data
                                           : kn_data_of(call->buffer, call->count, call->type);
        return MPI_SUCCESS;
    }
    access->converted = malloc(bytes);
    if (!access->converted)
        return kn_fail(MPI_ERR_NO_MEM, "no memory to convert %zu bytes", bytes);
    int rc = MPI_SUCCESS;
    if (call->writing && runs_user_code(call))
        rc = convert(access, call->count * stored->scalars);
    else if (call->writing)
        KN_UNLOCKED(rc = convert(access, call->count * stored->scalars));
    KN_TRY(rc);
    *memory = kn_data_bytes(access->converted, bytes);
    return MPI_SUCCESS;
}

/* A pointer moves by what was asked for, even past the end of the file. */
static int find_position(struct kn_file_access *access, size_t bytes)
{
    const struct kn_access_call *call = &access->call;
    struct kn_file *file = call->file;
    MPI_Offset step = (MPI_Offset)bytes / file->view.etype_bytes;
    MPI_Offset offset = call->where == KN_AT_POINTER ? file->pointer : call->offset;
    if (call->where == KN_AT_SHARED_POINTER && call->collective)
        KN_TRY(kn_shared_pointer_advance_in_order(file, step, &offset));
    else if (call->where == KN_AT_SHARED_POINTER && step)
        KN_TRY(kn_shared_pointer_advance(file, step, &offset));
    KN_TRY(kn_file_view_check_range(&file->view, offset, bytes));
    if (call->where == KN_AT_POINTER)
        file->pointer += step;
    access->io.position = offset * file->view.etype_bytes;
    return MPI_SUCCESS;
}

static void note(struct kn_file_access *access, int rc)
{
    if (rc != MPI_SUCCESS && !access->error)
        access->error = kn_error_capture(rc);
}

static void prepare(struct kn_file_access *access, struct kn_access_call call)
{
    struct kn_file *file = call.file;
    *access = (struct kn_file_access){
        call, .io = {&file->disk, call.writing, .places = kn_file_view_places(&file->view)}};
    kn_retain(call.type);
    file->active_accesses++;
    struct kn_data memory = {0};
    note(access, find_memory(access, &memory));
    note(access, find_position(access, memory.bytes));
    if (!access->error)
        access->io.memory = memory;
}

/* If so, end_conversion() needs the lock and a thread of the application. */
static bool ends_with_user_code(const struct kn_file_access *access)
{
    return !access->call.writing && runs_user_code(&access->call);
}

/* Once the data has been moved, for an access that has a converted copy. */
static void end_conversion(struct kn_file_access *access)
{
    const struct kn_access_call *call = &access->call;
    MPI_Count rest = (MPI_Count)access->io.done;
    if (rest) {
        MPI_Count scalars = kn_signature_convert(access->stored, &rest, KN_IN_BYTES, KN_IN_SCALARS);
        if (!call->writing)
            note(access, convert(access, scalars));
        access->converted_bytes =
            kn_signature_convert(call->type, &scalars, KN_IN_SCALARS, KN_IN_BYTES);
    }
    free(access->converted);
    access->converted = NULL;
    access->is_converted = true;
}

static void store_host_copy(struct kn_file_access *access, size_t bytes)
{
    int rc;
    KN_UNLOCKED(rc = kn_host_copy_store(&access->host_copy, bytes));
    note(access, rc);
}

static void conclude(struct kn_file_access *access, struct kn_status *status)
{
    const struct kn_access_call *call = &access->call;
    note(access,
         kn_file_check_errno(access->io.error, call->writing ? "write" : "read", call->file->name));
    *status = KN_STATUS_EMPTY;
    if (access->converted && ends_with_user_code(access))
        end_conversion(access);
    else if (access->converted)
        KN_UNLOCKED(end_conversion(access));
    status->bytes = access->is_converted ? access->converted_bytes : (MPI_Count)access->io.done;
    if (access->host_copy.memory && !call->writing)
        store_host_copy(access, (size_t)status->bytes);
    kn_host_copy_free(&access->host_copy);
    status->error = access->error;
    kn_release(access->stored);
    kn_release(call->type);
    call->file->active_accesses--;
    kn_wake_threads();
}

static void move_data_now(struct kn_file_access *access)
{
    KN_UNLOCKED(kn_io_run(&access->io));
    access->call.file->dirty |= access->io.writing && access->io.done;
}

static bool uses_two_phase(struct kn_access_call call)
{
    return call.collective && kn_two_phase_is_allowed(call.file, call.writing);
}

static struct kn_file_access *end_two_phase(struct kn_io *io, bool has_moved_data, int error)
{
    struct kn_file_access *access = KN_CONTAINER(io, struct kn_file_access, io);
    access->has_moved_data = has_moved_data || error;
    note(access, error);
    if (error)
        io->done = 0;
    return access;
}

static void resume_caller(struct kn_io *io, bool has_moved_data, int error)
{
    struct kn_file_access *access = end_two_phase(io, has_moved_data, error);
    kn_io_caller_resume(&access->caller);
}

int kn_access_run(struct kn_access_call call, struct kn_status *status)
{
    struct kn_file_access access;
    prepare(&access, call);
    if (uses_two_phase(call)) {
        kn_two_phase_start(call.file, &access.io, &access.caller, resume_caller);
        kn_io_caller_wait(&access.caller);
    }
    if (!access.has_moved_data)
        move_data_now(&access);
    conclude(&access, status);
    return status->error;
}

static void complete(struct kn_file_access *access)
{
    conclude(access, &access->request->status);
    kn_request_complete(access->request);
    free(access);
}

static bool convert_and_complete(struct kn_task *task)
{
    complete(KN_CONTAINER(task, struct kn_file_access, conversion));
    return true;
}

/* The progress thread may be the caller, and must not run the user's conversion function. */
static void complete_from_progress(struct kn_file_access *access)
{
    if (!ends_with_user_code(access)) {
        complete(access);
        return;
    }
    access->conversion = (struct kn_task){.run = convert_and_complete, .runs_user_code = true};
    kn_task_add(kn_endpoints, &access->conversion);
}

static bool converts_in_job(const struct kn_file_access *access)
{
    return access->converted && !ends_with_user_code(access);
}

/* A long conversion would hold up all endpoints if it were left to the progress thread. */
static void run_job(struct kn_io_job *job)
{
    struct kn_file_access *access = KN_CONTAINER(job, struct kn_file_access, job);
    if (!access->has_moved_data)
        kn_io_run(&access->io);
    if (converts_in_job(access))
        end_conversion(access);
}

static void job_done(struct kn_io_job *job)
{
    complete_from_progress(KN_CONTAINER(job, struct kn_file_access, job));
}

static void finish_in_background(struct kn_file_access *access)
{
    access->call.file->dirty |= access->io.writing;
    access->job = (struct kn_io_job){.run = run_job, .done = job_done};
    kn_io_job_start(&access->job, NULL);
}

static void two_phase_done(struct kn_io *io, bool has_moved_data, int error)
{
    struct kn_file_access *access = end_two_phase(io, has_moved_data, error);
    if (access->has_moved_data ? converts_in_job(access) && io->done >= BACKGROUND_BYTES
                               : io->memory.bytes)
        finish_in_background(access);
    else
        complete_from_progress(access);
}

/* It has begun, so it will complete. */
static int cancel(struct kn_request *request)
{
    return MPI_SUCCESS;
}

int kn_access_start(struct kn_access_call call, struct kn_request **request)
{
    static const struct kn_request_class class = {.cancel = cancel};
    struct kn_file_access *access = KN_NEW(struct kn_file_access);
    prepare(access, call);
    struct kn_request *made = access->request = kn_request_create(&class, call.file, NULL);
    int error = access->error;
    if (uses_two_phase(call)) {
        kn_two_phase_start(call.file, &access->io, NULL, two_phase_done);
    } else if (access->io.memory.bytes >= BACKGROUND_BYTES) {
        finish_in_background(access);
    } else {
        move_data_now(access);
        complete(access);
    }
    if (error)
        kn_request_then(made, NULL, NULL);
    else
        *request = made;
    return error;
}

static int split_kind(struct kn_access_call call)
{
    return 2 * (int)call.where + call.writing;
}

int kn_access_begin(struct kn_access_call call)
{
    struct kn_file *file = call.file;
    if (file->split)
        return kn_fail(MPI_ERR_IO, "another split collective on \"%.200s\" has not ended",
                       file->name);
    file->split_kind = split_kind(call);
    return kn_access_start(call, &file->split);
}

int kn_access_end(struct kn_access_call call, struct kn_status *status)
{
    struct kn_file *file = call.file;
    struct kn_request *request = file->split;
    if (!request || file->split_kind != split_kind(call))
        return kn_fail(MPI_ERR_IO, "no split collective of this kind has begun on \"%.200s\"",
                       file->name);
    file->split = NULL;
    return kn_request_finish(request, status);
}
