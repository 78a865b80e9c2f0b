/* A file's size, mode and consistency. */
#include "base/error.h"
#include "base/lock.h"
#include "core_api.h"
#include "io/file.h"

int kn_file_check_direction(const struct kn_file *file, bool writing)
{
    if (writing && file->amode & MPI_MODE_RDONLY)
        return kn_fail(MPI_ERR_READ_ONLY, "\"%.200s\" was opened with MPI_MODE_RDONLY", file->name);
    if (!writing && file->amode & MPI_MODE_WRONLY)
        return kn_fail(MPI_ERR_ACCESS, "\"%.200s\" was opened with MPI_MODE_WRONLY", file->name);
    return MPI_SUCCESS;
}

int kn_file_check_seekable(const struct kn_file *file)
{
    if (file->amode & MPI_MODE_SEQUENTIAL)
        return kn_fail(MPI_ERR_UNSUPPORTED_OPERATION,
                       "\"%.200s\" was opened with MPI_MODE_SEQUENTIAL, which allows only reading "
                       "or writing at the shared file pointer",
                       file->name);
    return MPI_SUCCESS;
}

int kn_file_wait_for_accesses(struct kn_file *file)
{
    if (file->split)
        return kn_fail(MPI_ERR_IO, "a split collective on \"%.200s\" has begun and not ended",
                       file->name);
    KN_WAIT_UNTIL(!file->active_accesses);
    return MPI_SUCCESS;
}

static int check_resize(struct kn_file *file, MPI_Offset size)
{
    if (size < 0)
        return kn_fail(MPI_ERR_ARG, "size is %lld, but must not be negative", (long long)size);
    KN_TRY(kn_file_check_direction(file, true));
    KN_TRY(kn_file_check_seekable(file));
    return kn_file_wait_for_accesses(file);
}

/* Rank 0 acts, after everybody's earlier accesses and before their later ones. */
static int resize(struct kn_file *file, MPI_Offset size, int (*act)(struct kn_disk *, int64_t),
                  const char *action)
{
    KN_TRY(kn_file_agree_on(file->comm, check_resize(file, size), "size", size));
    int error = 0;
    if (kn_file_is_rank_0(file)) {
        file->dirty = true;
        KN_UNLOCKED(error = act(&file->disk, size));
    }
    return kn_file_agree(file->comm, kn_file_check_errno(error, action, file->name));
}

int kn_file_set_size(struct kn_file *fh, MPI_Offset size)
{
    return resize(fh, size, kn_disk_truncate, "resize");
}

int kn_file_preallocate(struct kn_file *fh, MPI_Offset size)
{
    return resize(fh, size, kn_disk_allocate, "reserve space for");
}

int kn_file_get_size(struct kn_file *fh, MPI_Offset *size)
{
    int error;
    KN_UNLOCKED(error = kn_disk_size(&fh->disk, size));
    return kn_file_check_errno(error, "find the size of", fh->name);
}

int kn_file_get_group(struct kn_file *fh, struct kn_group **group)
{
    return kn_comm_group(fh->comm, group);
}

int kn_file_get_amode(struct kn_file *fh, int *amode)
{
    *amode = fh->amode;
    return MPI_SUCCESS;
}

int kn_file_set_atomicity(struct kn_file *fh, int flag)
{
    KN_TRY(kn_file_agree_on(fh->comm, kn_file_wait_for_accesses(fh), "flag", flag != 0));
    bool needs_locks = flag && !(fh->amode & MPI_MODE_RDONLY), has_locks = false;
    if (needs_locks)
        KN_TRY(kn_file_prepare_locks(fh, &has_locks));
    if (needs_locks && !has_locks)
        return kn_fail(MPI_ERR_UNSUPPORTED_OPERATION,
                       "atomic mode needs fcntl() locks that hold between the ranks, and the file "
                       "system of \"%.200s\" has none; see its mount options",
                       fh->name);
    fh->atomic = flag;
    fh->disk.atomic = needs_locks;
    return MPI_SUCCESS;
}

int kn_file_get_atomicity(struct kn_file *fh, int *flag)
{
    *flag = fh->atomic;
    return MPI_SUCCESS;
}

static int flush(struct kn_file *file)
{
    KN_TRY(kn_file_wait_for_accesses(file));
    int error = 0;
    if (file->dirty) {
        file->dirty = false;
        KN_UNLOCKED(error = kn_disk_flush(&file->disk));
    }
    return kn_file_check_errno(error, "write", file->name);
}

int kn_file_sync(struct kn_file *fh)
{
    KN_TRY(kn_file_agree(fh->comm, flush(fh)));
    KN_UNLOCKED(kn_disk_drop_cache(&fh->disk));
    return MPI_SUCCESS;
}
