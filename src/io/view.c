#include "io/view.h"

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "datatype/places.h"
#include "io/disk_limits.h"

struct kn_file_view kn_file_view_of_bytes(void)
{
    struct kn_type *byte = kn_type_named(MPI_BYTE);
    return (struct kn_file_view){0,
                                 kn_retain(byte),
                                 kn_retain(byte),
                                 kn_retain(byte),
                                 kn_datarep_native(),
                                 .etype_bytes = 1};
}

void kn_file_view_release(struct kn_file_view *view)
{
    kn_release(view->etype);
    kn_release(view->filetype);
    kn_release(view->stored_filetype);
    free(view->fault);
}

struct kn_data kn_file_view_places(const struct kn_file_view *view)
{
    return kn_data_of((const void *)view->displacement, 0, view->stored_filetype);
}

void kn_file_view_invalidate(struct kn_file_view *view)
{
    free(view->fault);
    view->fault = kn_copy_string(kn_fault());
}

int kn_file_view_check_usable(struct kn_file_view *view, const char *file_name)
{
    if (!view->fault)
        return MPI_SUCCESS;
    int rc = kn_fail(MPI_ERR_IO,
                     "\"%.100s\" cannot be read or written until MPI_File_set_view succeeds; the "
                     "last one failed: %.250s",
                     file_name, view->fault);
    /* A program that comes here may well ignore this error too. */
    if (!view->warned)
        kn_warn("%s", kn_fault());
    view->warned = true;
    return rc;
}

int kn_file_view_check_range(const struct kn_file_view *view, MPI_Offset offset, size_t bytes)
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

int kn_file_view_byte_offset(const struct kn_file_view *view, MPI_Offset offset, MPI_Offset *byte)
{
    KN_TRY(kn_file_view_check_range(view, offset, 1));
    struct kn_data places = kn_file_view_places(view);
    *byte = view->stored_filetype->size
                ? (MPI_Offset)kn_data_address(&places, offset * view->etype_bytes)
                : view->displacement;
    return MPI_SUCCESS;
}

MPI_Offset kn_file_view_end_of_file(const struct kn_file_view *view, int64_t size)
{
    const struct kn_type *stored_filetype = view->stored_filetype;
    if (!stored_filetype->size || size <= view->displacement)
        return 0;
    struct kn_data places = kn_file_view_places(view);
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
