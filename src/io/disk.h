/* A file as the operating system offers it. Nothing here touches the library's state, so it runs
 * with no lock, and on any thread. Errors are errno values, or those of
 * disk_limits.h. */
#pragma once

#include <sys/types.h>

#include "io/disk_limits.h"
#include "io/lustre.h"
#include "io/range_lock.h"

/* In order of growing restrictions. */
enum kn_storage {
    KN_LOCAL_STORAGE,
    /* Lustre, GPFS and the like: coherent as POSIX demands, but each call and lock is costly. */
    KN_COHERENT_STORAGE,
    /* NFS, FUSE and the like: a client may read stale bytes from its cache, and may write back the
     * whole of a cached page when a few bytes of it have changed. */
    KN_CACHING_STORAGE,
};

/* How reading, or writing, is done. */
struct kn_disk_policy {
    /* Runs whose starts are closer than this, on average, are moved together: a read or a write is
     * sieved, but a write that does not lock goes through a mapping. */
    size_t together_below;
    size_t buffer_bytes;
    /* Whether every access locks its bytes. A sieved write must, and so must those it could undo.
     */
    bool locks;
    /* Whether it bypasses the client's cache. */
    bool direct;
};

struct kn_disk {
    int fd;
    /* As this process sees it. */
    enum kn_storage storage;
    bool is_fuse;
    /* A write-only file is opened for reading too where that is permitted, to map or sieve it. */
    bool readable;
    /* Whether a whole access happens under one lock. */
    bool atomic;
    /* Indexed by whether an access writes. */
    struct kn_disk_policy policies[2];
    struct kn_range_lock lock;
    /* Held while the descriptor has O_DIRECT. */
    pthread_mutex_t direct_mutex;
};

#define KN_CLOSED_DISK                                                                             \
    ((struct kn_disk){.fd = -1,                                                                    \
                      .lock.mutex = PTHREAD_MUTEX_INITIALIZER,                                     \
                      .direct_mutex = PTHREAD_MUTEX_INITIALIZER})

struct kn_disk_info {
    enum kn_storage storage;
    int64_t size, block;
    bool is_fuse;
    /* Tell the files of one node apart. */
    int64_t device, inode;
};

/* What a file is to be like if it is new. */
struct kn_new_file {
    int permissions;
    struct kn_striping striping;
    /* Set to an errno value if the file system has striping, but refuses this one. */
    int refusal;
};

/* `flags` are those of open(). The disk must be closed even if this fails. */
int kn_disk_open(struct kn_disk *disk, const char *path, int flags, struct kn_new_file *new_file,
                 struct kn_disk_info *disk_info);
int kn_disk_close(struct kn_disk *disk);
int kn_disk_size(const struct kn_disk *disk, int64_t *size);
int kn_disk_truncate(struct kn_disk *disk, int64_t size);
int kn_disk_allocate(struct kn_disk *disk, int64_t size);
int kn_disk_flush(struct kn_disk *disk);

/* On caching storage, drops the file's cached size and contents. */
void kn_disk_drop_cache(const struct kn_disk *disk);

/* Moves one run, and says how much of it. A read ends at the end of the file. */
int kn_disk_move(struct kn_disk *disk, bool writing, char *bytes, size_t size, uintptr_t offset,
                 size_t *moved);
