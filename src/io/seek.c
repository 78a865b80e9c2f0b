/* Moving the individual and the shared file pointer, and asking where they are. */
#include "base/error.h"
#include "core_api.h"
#include "io/file.h"

static int find_target(struct kn_file *file, MPI_Offset current, MPI_Offset offset, int whence,
                       MPI_Offset *target)
{
    KN_TRY(kn_file_check_seekable(file));
    MPI_Offset origin = whence == MPI_SEEK_CUR ? current : 0;
    if (whence == MPI_SEEK_END) {
        KN_TRY(kn_file_get_size(file, &origin));
        origin = kn_file_view_end_of_file(&file->view, origin);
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
    return find_target(fh, fh->pointer, offset, whence, &fh->pointer);
}

int kn_file_get_position(struct kn_file *fh, MPI_Offset *offset)
{
    KN_TRY(kn_file_check_seekable(fh));
    *offset = fh->pointer;
    return MPI_SUCCESS;
}

static int seek_shared(struct kn_file *file, MPI_Offset offset, int whence)
{
    MPI_Offset current, target;
    KN_TRY(kn_shared_pointer_advance(file, 0, &current));
    KN_TRY(find_target(file, current, offset, whence, &target));
    kn_shared_pointer_set(file, target);
    return MPI_SUCCESS;
}

int kn_file_seek_shared(struct kn_file *fh, MPI_Offset offset, int whence)
{
    int64_t both = (int64_t)((uint64_t)offset * 1021 + whence);
    KN_TRY(kn_file_agree_on(fh->comm, MPI_SUCCESS, "offset or whence", both));
    return kn_file_agree(fh->comm,
                         kn_file_is_rank_0(fh) ? seek_shared(fh, offset, whence) : MPI_SUCCESS);
}

int kn_file_get_position_shared(struct kn_file *fh, MPI_Offset *offset)
{
    KN_TRY(kn_file_check_seekable(fh));
    return kn_shared_pointer_advance(fh, 0, offset);
}
