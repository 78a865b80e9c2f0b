/* A stand-in for a Lustre client, to be preloaded. A folder named "lustre" has TARGETS storage
 * targets. FILE.lov holds a file's layout, as the attribute lustre.lov; FILE.writes lists its
 * writes as "process offset bytes". With LUSTRE_REFUSES set, it is a site that forbids setting
 * layouts. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { TARGETS = 6, MAGIC = 0x0bd00bd0, LAYOUT_MAGIC = 0x0bd10bd0, DELAY = O_NOCTTY | O_ASYNC };
/* The 32-bit words of a layout. The last has the count, and above it the first target. */
enum { SIZE_WORD = 6, COUNT_WORD, WORDS };

static int open_really(const char *path, int flags, int mode)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static bool name_beside(int fd, const char *suffix, char path[PATH_MAX])
{
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const ssize_t length = readlink(link, path, PATH_MAX - 16);
    return length > 0 && snprintf(path + length, 16, "%s", suffix) && strstr(path, "/lustre/");
}

static int fail(int error)
{
    errno = error;
    return -1;
}

static int give_layout(const char *path, uint32_t size, uint32_t count)
{
    const int fd = open_really(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (fd < 0)
        return -1;
    const uint32_t words[WORDS] = {LAYOUT_MAGIC, 1, [SIZE_WORD] = size ?: 1 << 20,
                                   count > TARGETS ? TARGETS : count ?: 1};
    return write(fd, words, sizeof words) == sizeof words ? close(fd) : -1;
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    const int fd = open_really(path, flags, flags & O_CREAT ? va_arg(arguments, int) : 0);
    va_end(arguments);
    char layout[PATH_MAX];
    if (fd >= 0 && flags & O_ACCMODE && (flags & DELAY) != DELAY && name_beside(fd, ".lov", layout))
        give_layout(layout, 0, 0);
    return fd;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    const uint32_t *words = va_arg(arguments, void *);
    va_end(arguments);
    char layout[PATH_MAX];
    if (request != 0x4008669a || !name_beside(fd, ".lov", layout))
        return (int)syscall(SYS_ioctl, fd, request, words);
    if (getenv("LUSTRE_REFUSES"))
        return fail(EACCES);
    if (words[0] != LAYOUT_MAGIC || words[1] > 1 || words[SIZE_WORD] % 65536 ||
        words[COUNT_WORD] >> 16 != 0xffff)
        return fail(EINVAL);
    return give_layout(layout, words[SIZE_WORD], words[COUNT_WORD] & 0xffff);
}

ssize_t fgetxattr(int fd, const char *name, void *value, size_t size)
{
    char layout[PATH_MAX];
    if (strcmp(name, "lustre.lov") != 0 || !name_beside(fd, ".lov", layout))
        return syscall(SYS_fgetxattr, fd, name, value, size);
    const int stored = open_really(layout, O_RDONLY, 0);
    if (stored < 0)
        return fail(ENODATA);
    const ssize_t length = read(stored, value, size);
    close(stored);
    return length;
}

/* A file has nowhere to keep data until it has a layout. */
ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    char path[PATH_MAX];
    if (name_beside(fd, ".lov", path) && access(path, F_OK) != 0)
        return fail(EBADF);
    if (name_beside(fd, ".writes", path)) {
        const int log = open_really(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
        dprintf(log, "%d %ld %zu\n", getpid(), offset, size);
        close(log);
    }
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

int fstatfs(int fd, struct statfs *system)
{
    const int result = (int)syscall(SYS_fstatfs, fd, system);
    if (name_beside(fd, "/", (char[PATH_MAX]){0}))
        system->f_type = MAGIC;
    return result;
}

int statfs(const char *path, struct statfs *system)
{
    const int fd = open_really(path, O_PATH, 0), result = fstatfs(fd, system);
    close(fd);
    return result;
}
