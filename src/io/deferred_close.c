#include "io/deferred_close.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/memory.h"

struct descriptor {
    int fd, access_mode;
    bool local;
    struct statx file;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct descriptor *deferred;
static size_t deferred_count;

/* Asks no server. */
static bool identify(int directory, const char *path, struct statx *file)
{
    return statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, file) == 0;
}

static bool is_same(const struct statx *a, const struct statx *b)
{
    return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
           a->stx_dev_minor == b->stx_dev_minor;
}

static bool is_deferred(int fd)
{
    for (size_t i = 0; i < deferred_count; i++)
        if (deferred[i].fd == fd)
            return true;
    return false;
}

/* A process that holds a lock still has the descriptor through which it took it. */
static bool may_have_another_descriptor(const struct descriptor *own)
{
    DIR *all = opendir("/proc/thread-self/fd");
    if (!all)
        return true;
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(all));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct statx file;
        found = *entry->d_name != '.' && fd != own->fd && !is_deferred(fd) &&
                identify(fd, "", &file) && is_same(&file, &own->file);
    }
    closedir(all);
    return found;
}

/* It cannot tell whose: the first lock that it finds may hide ours. */
static bool is_locked(int fd)
{
    struct flock whole = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

/* The cheaper question comes first. */
static bool may_hold_lock(const struct descriptor *own)
{
    return own->local ? is_locked(own->fd) && may_have_another_descriptor(own)
                      : may_have_another_descriptor(own) && is_locked(own->fd);
}

static void close_unlocked(void)
{
    for (size_t i = deferred_count; i--;) {
        if (may_hold_lock(&deferred[i]))
            continue;
        close(deferred[i].fd);
        deferred[i] = deferred[--deferred_count];
    }
}

static int take_deferred(const char *path, int flags)
{
    struct statx file;
    if (!deferred_count || flags & O_EXCL || !identify(AT_FDCWD, path, &file))
        return -1;
    for (size_t i = 0; i < deferred_count; i++) {
        int fd = deferred[i].fd;
        if (deferred[i].access_mode == (flags & O_ACCMODE) && is_same(&deferred[i].file, &file)) {
            deferred[i] = deferred[--deferred_count];
            return fd;
        }
    }
    return -1;
}

int kn_open_or_reuse(const char *path, int flags, int permissions, bool *reused)
{
    pthread_mutex_lock(&mutex);
    close_unlocked();
    int fd = take_deferred(path, flags);
    pthread_mutex_unlock(&mutex);
    *reused = fd >= 0;
    return *reused ? fd : open(path, flags, permissions);
}

int kn_close_or_defer(int fd, bool local)
{
    struct descriptor own = {fd, fcntl(fd, F_GETFL) & O_ACCMODE, .local = local};
    int error = 0;
    pthread_mutex_lock(&mutex);
    close_unlocked();
    bool defers = identify(fd, "", &own.file) && may_hold_lock(&own);
    if (defers) {
        /* Other nodes must see what close() would have written back. */
        if (!local && own.access_mode != O_RDONLY && fdatasync(fd) != 0)
            error = errno;
        deferred = kn_reallocate(deferred, deferred_count + 1, sizeof own);
        deferred[deferred_count++] = own;
    }
    pthread_mutex_unlock(&mutex);
    return defers || close(fd) == 0 ? error : errno;
}
