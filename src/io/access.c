#include "io/access.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "datatype/signature.h"
#include "io/io_thread.h"
#include "io/two_phase.h"
#include "object/error_class.h"

/* A shorter access is over sooner than a thread could be started for it. */
enum { BACKGROUND_BYTES = 256 << 10 };

struct kn_file_access {
    struct kn_access_call call;
    /* The call's type as it lies in the file; and the data in that form, if it is converted. */
    struct kn_type *stored;
    char *converted;
    struct kn_io io;
    /* An error code. A collective access that has one still takes part, with no data. */
    int error;
    /* Whether the program can do something else meanwhile. */
    bool overlaps;
    struct kn_request *request;
    struct kn_io_job job;
};

static int check_size(const struct kn_file_access *access, size_t *bytes)
{
    const struct kn_access_call *call = &access->call;
    const struct kn_view *view = &call->file->view;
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

/* Finds the data as it is to lie in the file. */
static int find_memory(struct kn_file_access *access, struct kn_data *memory)
{
    const struct kn_access_call *call = &access->call;
    const struct kn_datarep *datarep = call->file->view.datarep;
    KN_TRY(kn_view_check_usable(&call->file->view, call->file->name));
    KN_TRY(kn_file_check_direction(call->file, call->writing));
    if (call->where != KN_AT_SHARED_POINTER)
        KN_TRY(kn_file_check_seekable(call->file));
    struct kn_type *stored;
    KN_TRY(kn_datarep_store_type(datarep, call->type, &stored));
    access->stored = stored;
    size_t bytes;
    KN_TRY(check_size(access, &bytes));
    if (!bytes)
        return MPI_SUCCESS;
    if (!kn_datarep_converts(datarep, call->writing)) {
        if (stored->size != call->type->size)
            return kn_fail(MPI_ERR_CONVERSION,
                           "\"%s\" has no conversion function, but changes the datatype's size",
                           kn_datarep_name(datarep));
        *memory = kn_data_of(call->buffer, call->count, call->type);
        return MPI_SUCCESS;
    }
    access->converted = malloc(bytes);
    if (!access->converted)
        return kn_fail(MPI_ERR_NO_MEM, "no memory to convert %zu bytes", bytes);
    if (call->writing)
        KN_TRY(kn_datarep_convert(datarep, true, call->buffer, call->type, stored,
                                  call->count * stored->scalars, access->converted));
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
        offset = kn_shared_pointer_advance(file, step);
    KN_TRY(kn_view_check_range(&file->view, offset, bytes));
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
        call, .io = {&file->disk, call.writing, .places = kn_view_places(&file->view)}};
    kn_retain(call.type);
    file->active_accesses++;
    struct kn_data memory = {0};
    note(access, find_memory(access, &memory));
    note(access, find_position(access, memory.bytes));
    if (!access->error)
        access->io.memory = memory;
}

/* Returns how many bytes of the user's buffer were moved. */
static MPI_Count convert_back(struct kn_file_access *access)
{
    const struct kn_access_call *call = &access->call;
    MPI_Count rest = (MPI_Count)access->io.done;
    if (!access->converted || !rest)
        return rest;
    MPI_Count scalars = kn_signature_convert(access->stored, &rest, KN_IN_BYTES, KN_IN_SCALARS);
    if (!call->writing)
        note(access, kn_datarep_convert(call->file->view.datarep, false, call->buffer, call->type,
                                        access->stored, scalars, access->converted));
    return kn_signature_convert(call->type, &scalars, KN_IN_SCALARS, KN_IN_BYTES);
}

static void conclude(struct kn_file_access *access, struct kn_status *status)
{
    const struct kn_access_call *call = &access->call;
    note(access,
         kn_file_check_errno(access->io.error, call->writing ? "write" : "read", call->file->name));
    *status = KN_STATUS_EMPTY;
    status->bytes = convert_back(access);
    status->error = access->error;
    free(access->converted);
    kn_release(access->stored);
    kn_release(call->type);
    call->file->active_accesses--;
    kn_wake_threads();
}

static void perform(struct kn_file *file, struct kn_io *io)
{
    KN_UNLOCKED(kn_io_run(io));
    file->dirty |= io->writing && io->done;
}

static void complete(struct kn_file_access *access)
{
    conclude(access, &access->request->status);
    kn_request_complete(access->request);
    free(access);
}

static void job_done(struct kn_io_job *job)
{
    complete(KN_CONTAINER(job, struct kn_file_access, job));
}

static void run_independently(struct kn_file_access *access)
{
    struct kn_file *file = access->call.file;
    access->job = (struct kn_io_job){.io = &access->io, .done = job_done};
    if (access->overlaps && access->io.memory.bytes >= BACKGROUND_BYTES &&
        kn_io_job_start(&access->job)) {
        file->dirty |= access->io.writing;
        return;
    }
    perform(file, &access->io);
    complete(access);
}

static void two_phase_done(struct kn_io *io, bool has_moved_data)
{
    (has_moved_data ? complete : run_independently)(KN_CONTAINER(io, struct kn_file_access, io));
}

/* It has begun, so it will complete. */
static int cancel(struct kn_request *request)
{
    return MPI_SUCCESS;
}

static int launch(struct kn_access_call call, bool overlaps, struct kn_request **request)
{
    static const struct kn_request_class class = {.cancel = cancel};
    struct kn_file_access *access = KN_NEW(struct kn_file_access);
    prepare(access, call);
    access->overlaps = overlaps;
    struct kn_request *made = access->request = kn_request_create(&class, call.file, NULL);
    int error = access->error;
    if (call.collective && kn_two_phase_is_allowed(call.file, call.writing))
        kn_two_phase_start(call.file, &access->io, two_phase_done);
    else
        run_independently(access);
    if (error && overlaps) {
        kn_request_then(made, NULL, NULL);
        return error;
    }
    *request = made;
    return MPI_SUCCESS;
}

int kn_access_start(struct kn_access_call call, struct kn_request **request)
{
    return launch(call, true, request);
}

int kn_access_run(struct kn_access_call call, struct kn_status *status)
{
    if (call.collective) {
        struct kn_request *request;
        KN_TRY(launch(call, false, &request));
        return kn_request_finish(request, status);
    }
    struct kn_file_access access;
    prepare(&access, call);
    perform(call.file, &access.io);
    conclude(&access, status);
    return status->error;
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
