#include "io/view.h"

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "core_api.h"
#include "io/file.h"
#include "wireup/proof.h"

struct kn_view kn_view_of_bytes(void)
{
    struct kn_type *byte = kn_type_named(MPI_BYTE);
    return (struct kn_view){0,
                            kn_retain(byte),
                            kn_retain(byte),
                            kn_retain(byte),
                            kn_datarep_native(),
                            .etype_bytes = 1};
}

void kn_view_release(struct kn_view *view)
{
    kn_release(view->etype);
    kn_release(view->filetype);
    kn_release(view->stored_filetype);
    free(view->fault);
}

struct kn_data kn_view_places(const struct kn_view *view)
{
    return kn_data_of((const void *)view->displacement, 0, view->stored_filetype);
}

void kn_view_invalidate(struct kn_view *view)
{
    free(view->fault);
    view->fault = kn_copy_string(kn_fault());
}

int kn_view_check_usable(struct kn_file *file)
{
    struct kn_view *view = &file->view;
    if (!view->fault)
        return MPI_SUCCESS;
    int rc = kn_fail(MPI_ERR_IO,
                     "\"%.100s\" cannot be read or written until MPI_File_set_view succeeds; the "
                     "last one failed: %.250s",
                     file->name, view->fault);
    /* A program that comes here may well ignore this error too. */
    if (!view->warned)
        kn_warn("%s", kn_fault());
    view->warned = true;
    return rc;
}

int kn_view_check_range(const struct kn_view *view, MPI_Offset offset, size_t bytes)
{
    if (offset < 0)
        return kn_fail(MPI_ERR_ARG, "offset is %lld, but must not be negative", (long long)offset);
    const struct kn_type *stored_filetype = view->stored_filetype;
    __int128 end = (__int128)offset * view->etype_bytes + bytes;
    if (end <= KN_DISK_END && bytes && stored_filetype->size)
        end = view->displacement +
              (__int128)(((int64_t)end - 1) / stored_filetype->size) * stored_filetype->extent +
              stored_filetype->true_lb + stored_filetype->true_extent;
    if (end > KN_DISK_END)
        return kn_fail(MPI_ERR_ARG, "offset is %lld, from where %zu bytes reach past 64 bits",
                       (long long)offset, bytes);
    return MPI_SUCCESS;
}

/* `type` is as it lies in the file. */
static int check_order(const struct kn_file *file, const char *name, struct kn_type *type)
{
    if (!type->size)
        return MPI_SUCCESS;
    if (type->true_lb < 0 || type->extent < 0)
        return kn_fail(MPI_ERR_IO, "%s has a negative displacement or extent", name);
    const struct kn_layout *layout = type->compiled.element.layout;
    if (!layout || layout->reach)
        return MPI_SUCCESS;
    if (!layout->sorted)
        return kn_fail(MPI_ERR_IO, "the displacements in %s must not decrease", name);
    if (!(file->amode & MPI_MODE_RDONLY))
        return kn_fail(MPI_ERR_IO, "%s overlaps itself, which needs MPI_MODE_RDONLY", name);
    return MPI_SUCCESS;
}

static int check_displacement(const struct kn_file *file, MPI_Offset displacement)
{
    bool sequential = file->amode & MPI_MODE_SEQUENTIAL;
    if (sequential ? displacement == MPI_DISPLACEMENT_CURRENT : displacement >= 0)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_ARG, "disp is %lld, but %s", (long long)displacement,
                   sequential ? "MPI_MODE_SEQUENTIAL needs MPI_DISPLACEMENT_CURRENT"
                              : "may be negative or MPI_DISPLACEMENT_CURRENT only with "
                                "MPI_MODE_SEQUENTIAL");
}

/* Fills in the rest of a view from what the user gave. */
static int complete(struct kn_file *file, struct kn_view *view, const char *datarep)
{
    KN_TRY(kn_file_wait_for_accesses(file));
    KN_TRY(check_displacement(file, view->displacement));
    KN_TRY(kn_datarep_find(datarep, &view->datarep));
    struct kn_type *etype;
    KN_TRY(kn_datarep_store_type(view->datarep, view->etype, &etype));
    view->etype_bytes = etype->size;
    int rc = check_order(file, "etype", etype);
    kn_release(etype);
    KN_TRY(rc);
    struct kn_type *stored_filetype;
    KN_TRY(kn_datarep_store_type(view->datarep, view->filetype, &stored_filetype));
    view->stored_filetype = stored_filetype;
    if (view->etype_bytes ? stored_filetype->size % view->etype_bytes : stored_filetype->size)
        return kn_fail(MPI_ERR_TYPE,
                       "filetype has %lld bytes, which is no whole number of etypes of %lld",
                       (long long)stored_filetype->size, (long long)view->etype_bytes);
    /* An empty etype can measure only an empty filetype. */
    view->etype_bytes = KN_MAX(view->etype_bytes, 1);
    return check_order(file, "filetype", stored_filetype);
}

static int find_current_displacement(struct kn_file *file, MPI_Offset *displacement)
{
    int rc = kn_file_get_byte_offset(file, kn_shared_pointer_advance(file, 0), displacement);
    return kn_file_agree(file->comm, rc);
}

int kn_file_set_view(struct kn_file *fh, MPI_Offset disp, struct kn_type *etype,
                     struct kn_type *filetype, const char *datarep, struct kn_info *info)
{
    struct kn_view view = {disp, kn_retain(etype), .filetype = kn_retain(filetype)};
    int rc = complete(fh, &view, datarep);
    rc = kn_file_agree_on(fh->comm, rc, "datarep",
                          rc ? 0 : (int64_t)kn_hash_text(0, kn_datarep_name(view.datarep)));
    if (rc == MPI_SUCCESS && disp == MPI_DISPLACEMENT_CURRENT)
        rc = find_current_displacement(fh, &view.displacement);
    kn_view_release(rc == MPI_SUCCESS ? &fh->view : &view);
    KN_TRY(rc);
    fh->view = view;
    fh->pointer = 0;
    if (kn_file_is_rank_0(fh))
        kn_shared_pointer_set(fh, 0);
    return kn_hints_update(fh, info);
}

int kn_file_get_view(struct kn_file *fh, MPI_Offset *disp, struct kn_type **etype,
                     struct kn_type **filetype, char *datarep)
{
    *disp = fh->view.displacement;
    *etype = kn_type_hand_out(fh->view.etype);
    *filetype = kn_type_hand_out(fh->view.filetype);
    stpcpy(datarep, kn_datarep_name(fh->view.datarep));
    return MPI_SUCCESS;
}

int kn_file_get_type_extent(struct kn_file *fh, struct kn_type *datatype, MPI_Count *extent)
{
    struct kn_type *stored;
    KN_TRY(kn_datarep_store_type(fh->view.datarep, datatype, &stored));
    *extent = stored->extent;
    kn_release(stored);
    return MPI_SUCCESS;
}

int kn_file_get_byte_offset(struct kn_file *fh, MPI_Offset offset, MPI_Offset *disp)
{
    KN_TRY(kn_view_check_range(&fh->view, offset, 1));
    struct kn_data places = kn_view_places(&fh->view);
    *disp = fh->view.stored_filetype->size
                ? (MPI_Offset)kn_data_address(&places, offset * fh->view.etype_bytes)
                : fh->view.displacement;
    return MPI_SUCCESS;
}

/* The first etype that begins after the file's last byte. */
static MPI_Offset end_of_file(const struct kn_view *view, int64_t size)
{
    const struct kn_type *stored_filetype = view->stored_filetype;
    if (!stored_filetype->size || size <= view->displacement)
        return 0;
    struct kn_data places = kn_view_places(view);
    MPI_Offset repeats =
        stored_filetype->extent ? (size - view->displacement - 1) / stored_filetype->extent + 1 : 1;
    MPI_Offset low = 0, high = repeats * (stored_filetype->size / view->etype_bytes);
    while (low < high) {
        MPI_Offset middle = low + (high - low) / 2;
        if (kn_data_address(&places, middle * view->etype_bytes) < (uintptr_t)size)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int kn_view_seek(struct kn_file *file, MPI_Offset current, MPI_Offset offset, int whence,
                 MPI_Offset *target)
{
    KN_TRY(kn_file_check_seekable(file));
    MPI_Offset origin = whence == MPI_SEEK_CUR ? current : 0;
    if (whence == MPI_SEEK_END) {
        KN_TRY(kn_file_get_size(file, &origin));
        origin = end_of_file(&file->view, origin);
    } else if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR) {
        return kn_fail(MPI_ERR_ARG, "whence is %d, which is no MPI_SEEK_ constant", whence);
    }
    if (offset < -origin || offset > KN_DISK_END - origin)
        return kn_fail(MPI_ERR_ARG, "offset is %lld, which from %lld leads out of the view",
                       (long long)offset, (long long)origin);
    *target = origin + offset;
    return MPI_SUCCESS;
}

int kn_file_seek(struct kn_file *fh, MPI_Offset offset, int whence)
{
    return kn_view_seek(fh, fh->pointer, offset, whence, &fh->pointer);
}

int kn_file_get_position(struct kn_file *fh, MPI_Offset *offset)
{
    KN_TRY(kn_file_check_seekable(fh));
    *offset = fh->pointer;
    return MPI_SUCCESS;
}
