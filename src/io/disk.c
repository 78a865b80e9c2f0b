#include "io/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "io/deferred_close.h"

/* Not every linux/magic.h has these. */
#define ZFS_MAGIC 0x2fc12fc1
#define FUSE_MAGIC 0x65735546
#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42

static bool has_mount_option(dev_t device, const char *option)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return false;
    char *line = NULL, number[32];
    snprintf(number, sizeof number, " %u:%u ", major(device), minor(device));
    bool found = false;
    for (size_t room = 0; !found && getline(&line, &room, mounts) > 0;)
        found = strstr(line, number) && strstr(strrchr(line, ' '), option);
    free(line);
    fclose(mounts);
    return found;
}

static enum kn_storage storage_of(uint32_t magic, dev_t device)
{
    switch (magic) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case ZFS_MAGIC:
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
        return KN_LOCAL_STORAGE;
    case NFS_SUPER_MAGIC:
    case FUSE_MAGIC:
    case V9FS_MAGIC:
        return KN_CACHING_STORAGE;
    case CIFS_MAGIC:
    case SMB2_MAGIC:
        return has_mount_option(device, ",cache=loose") ? KN_CACHING_STORAGE : KN_COHERENT_STORAGE;
    default:
        return KN_COHERENT_STORAGE;
    }
}

static int open_file(const char *path, int flags, struct kn_new_file *new_file, bool *reused)
{
    const struct kn_striping striping = new_file->striping;
    if (flags & O_CREAT && (striping.targets || striping.unit)) {
        int fd = kn_lustre_create(path, flags, new_file->permissions, striping, &new_file->refusal);
        if (fd >= 0)
            return fd;
    }
    return kn_open_or_reuse(path, flags, new_file->permissions, reused);
}

int kn_disk_open(struct kn_disk *disk, const char *path, int flags, struct kn_new_file *new_file,
                 struct kn_disk_info *disk_info)
{
    flags |= O_CLOEXEC | O_NOCTTY;
    bool write_only = (flags & O_ACCMODE) == O_WRONLY, reused = false;
    disk->fd =
        open_file(path, write_only ? (flags & ~O_ACCMODE) | O_RDWR : flags, new_file, &reused);
    disk->readable = disk->fd >= 0;
    if (disk->fd < 0 && write_only && errno == EACCES)
        disk->fd = open_file(path, flags, new_file, &reused);
    struct stat status;
    struct statfs system;
    if (disk->fd < 0 || fstat(disk->fd, &status) != 0 || fstatfs(disk->fd, &system) != 0)
        return errno;
    disk->storage = storage_of(system.f_type, status.st_dev);
    disk->is_fuse = system.f_type == FUSE_MAGIC;
    *disk_info =
        (struct kn_disk_info){disk->storage, status.st_size,         status.st_blksize,
                              disk->is_fuse, (int64_t)status.st_dev, (int64_t)status.st_ino};
    if (!reused)
        return S_ISDIR(status.st_mode) ? EISDIR : 0;
    /* As a real open() would have. */
    kn_disk_drop_cache(disk);
    return kn_disk_size(disk, &disk_info->size);
}

int kn_disk_close(struct kn_disk *disk)
{
    int fd = disk->fd;
    disk->fd = -1;
    return fd < 0 ? 0 : kn_close_or_defer(fd, disk->storage == KN_LOCAL_STORAGE);
}

int kn_disk_size(const struct kn_disk *disk, int64_t *size)
{
    /* fstat() would give what a client has cached. */
    struct statx status;
    if (statx(disk->fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &status) != 0)
        return errno;
    *size = (int64_t)status.stx_size;
    return 0;
}

int kn_disk_truncate(struct kn_disk *disk, int64_t size)
{
    return ftruncate(disk->fd, size) == 0 ? 0 : errno;
}

/* posix_fallocate() would read a byte of each block and write it back, undoing others' writes. */
int kn_disk_allocate(struct kn_disk *disk, int64_t size)
{
    if (!size || fallocate(disk->fd, 0, 0, size) == 0)
        return 0;
    int64_t end = 0;
    int error = errno == EOPNOTSUPP ? kn_disk_size(disk, &end) : errno;
    enum { CHUNK = 1 << 20 };
    char *zeros = calloc(CHUNK, 1);
    for (size_t moved = 0; !error && end < size; end += (int64_t)moved)
        error = zeros ? kn_disk_move(disk, true, zeros, KN_MIN(size - end, CHUNK), end, &moved)
                      : ENOMEM;
    free(zeros);
    return error;
}

int kn_disk_flush(struct kn_disk *disk)
{
    /* EINVAL is the answer of a device that keeps nothing. */
    return fdatasync(disk->fd) == 0 || errno == EINVAL ? 0 : errno;
}

void kn_disk_drop_cache(const struct kn_disk *disk)
{
    if (disk->storage != KN_CACHING_STORAGE)
        return;
    kn_disk_size(disk, &(int64_t){0});
    posix_fadvise(disk->fd, 0, 0, POSIX_FADV_DONTNEED);
}

struct call {
    bool writing;
    char *bytes;
    size_t size;
    off_t offset;
    ssize_t moved;
};

static int make_call(int fd, struct call *call)
{
    call->moved = call->writing ? pwrite(fd, call->bytes, call->size, call->offset)
                                : pread(fd, call->bytes, call->size, call->offset);
    return call->moved < 0 ? errno : 0;
}

/* These clients need no alignment for O_DIRECT. It is set for one call, and not at open(): other
 * reads should be cached, and a FUSE server would pass it on to a disk that does need alignment. */
static int make_direct_call(struct kn_disk *disk, struct call *call)
{
    pthread_mutex_lock(&disk->direct_mutex);
    int error = KN_NO_DIRECT_IO;
    if (fcntl(disk->fd, F_SETFL, O_DIRECT) == 0) {
        error = make_call(disk->fd, call);
        /* FUSE ends a read at the size that it has cached. */
        if (!error && !call->moved && disk->is_fuse && !kn_disk_size(disk, &(int64_t){0}))
            error = make_call(disk->fd, call);
        fcntl(disk->fd, F_SETFL, 0);
    }
    pthread_mutex_unlock(&disk->direct_mutex);
    return error == EINVAL ? KN_NO_DIRECT_IO : error;
}

static int call_by_policy(struct kn_disk *disk, struct call *call)
{
    int error = disk->policies[call->writing].direct ? make_direct_call(disk, call)
                                                     : make_call(disk->fd, call);
    if (!disk->is_fuse || (error != KN_NO_DIRECT_IO && error != EINVAL))
        return error;
    /* FUSE wants alignment where it passes calls through to a disk, and then it caches nothing.
     * A cached call fails too if it meets another thread's O_DIRECT. */
    pthread_mutex_lock(&disk->direct_mutex);
    error = make_call(disk->fd, call);
    pthread_mutex_unlock(&disk->direct_mutex);
    return error;
}

int kn_disk_move(struct kn_disk *disk, bool writing, char *bytes, size_t size, uintptr_t offset,
                 size_t *moved)
{
    for (*moved = 0; *moved < size;) {
        struct call call = {writing, bytes + *moved, size - *moved, (off_t)(offset + *moved), 0};
        int error = call_by_policy(disk, &call);
        if (error == EINTR)
            continue;
        if (error || !call.moved)
            return error ? error : writing ? ENOSPC : 0;
        *moved += call.moved;
    }
    return 0;
}
