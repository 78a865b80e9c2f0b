/* The numbers and structures are those of Lustre's lustre_user.h, which only its clients have. */
#include "io/lustre.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/memory.h"

#define LL_IOC_LOV_SETSTRIPE _IOW('f', 154, long)

enum {
    LL_SUPER_MAGIC = 0x0bd00bd0,
    LOV_USER_MAGIC_V1 = 0x0bd10bd0,
    LOV_USER_MAGIC_V3 = 0x0bd30bd0,
    LOV_USER_MAGIC_COMP_V1 = 0x0bd60bd0,
    O_LOV_DELAY_CREATE = O_NOCTTY | O_ASYNC,
    LOV_MIN_STRIPE_SIZE = 64 << 10,
    LOV_MAX_STRIPE_COUNT = 2000,
    LOV_ALL_STRIPES = 0xffff,
    LOV_OFFSET_DEFAULT = 0xffff,
    LCME_FL_EXTENSION = 0x40,
};

/* lov_user_md_v1, with which version 3 begins too. */
struct layout {
    uint32_t magic, pattern;
    uint64_t owner[2];
    uint32_t stripe_size;
    uint16_t stripe_count, first_target;
};

/* lov_comp_md_v1, and the lov_comp_md_entry_v1 that follow it. */
struct composite {
    uint32_t magic, size, generation;
    uint16_t flags, components;
    uint64_t unused[2];
};
struct component {
    uint32_t id, flags;
    uint64_t start, end;
    uint32_t layout_offset, layout_size;
    uint64_t unused[2];
};

static bool is_in_lustre_folder(const char *path)
{
    char *copy = kn_copy_string(path);
    struct statfs system;
    const bool is_lustre = statfs(dirname(copy), &system) == 0 && system.f_type == LL_SUPER_MAGIC;
    free(copy);
    return is_lustre;
}

/* The first ordinary open for writing gives a file the default striping, and the new file's mode
 * may forbid that. Removing the file would lose the data of whoever else has opened it. */
static int reopen(int fd, const char *path, int flags)
{
    struct stat status;
    int again = -1;
    if (fstat(fd, &status) == 0) {
        fchmod(fd, status.st_mode | S_IRUSR | S_IWUSR);
        again = open(path, flags & ~(O_CREAT | O_EXCL));
        fchmod(fd, status.st_mode);
    }
    close(fd);
    return again;
}

int kn_lustre_create(const char *path, int flags, int permissions, struct kn_striping striping,
                     int *refusal)
{
    if (!is_in_lustre_folder(path))
        return -1;
    const int fd = open(path, flags | O_EXCL | O_LOV_DELAY_CREATE, permissions);
    if (fd < 0)
        return -1;
    struct layout layout = {
        .magic = LOV_USER_MAGIC_V1,
        .stripe_size = (uint32_t)KN_ROUND_UP(striping.unit, LOV_MIN_STRIPE_SIZE),
        .stripe_count = striping.targets == KN_ALL_TARGETS
                            ? LOV_ALL_STRIPES
                            : (uint16_t)KN_MIN(striping.targets, LOV_MAX_STRIPE_COUNT),
        .first_target = LOV_OFFSET_DEFAULT,
    };
    if (ioctl(fd, LL_IOC_LOV_SETSTRIPE, &layout) == 0)
        return fd;
    *refusal = errno;
    return reopen(fd, path, flags);
}

static bool read_part(void *part, size_t size, const char *bytes, size_t length, size_t offset)
{
    return offset + size <= length && memcpy(part, bytes + offset, size);
}

/* A component that has no data yet may only say "all targets". */
static struct kn_striping striping_at(const char *bytes, size_t length, size_t offset)
{
    struct layout layout;
    if (!read_part(&layout, sizeof layout, bytes, length, offset) ||
        (layout.magic != LOV_USER_MAGIC_V1 && layout.magic != LOV_USER_MAGIC_V3))
        return (struct kn_striping){0};
    return (struct kn_striping){
        layout.stripe_count <= LOV_MAX_STRIPE_COUNT ? layout.stripe_count : 0, layout.stripe_size};
}

static struct kn_striping parse(const char *bytes, size_t length, bool *is_uniform)
{
    struct composite composite;
    if (!read_part(&composite, sizeof composite, bytes, length, 0) ||
        composite.magic != LOV_USER_MAGIC_COMP_V1)
        return striping_at(bytes, length, 0);
    struct kn_striping last = {0};
    struct component component;
    for (size_t i = 0; i < composite.components; i++) {
        if (!read_part(&component, sizeof component, bytes, length,
                       sizeof composite + i * sizeof component) ||
            component.flags & LCME_FL_EXTENSION)
            continue;
        const struct kn_striping own = striping_at(bytes, length, component.layout_offset);
        *is_uniform &= !i || (own.targets == last.targets && own.unit == last.unit);
        last = own;
    }
    return last;
}

struct kn_striping kn_lustre_striping(int fd, bool *is_uniform)
{
    *is_uniform = true;
    char *bytes = kn_allocate(XATTR_SIZE_MAX, 1);
    const ssize_t length = fgetxattr(fd, "lustre.lov", bytes, XATTR_SIZE_MAX);
    const struct kn_striping striping = parse(bytes, (size_t)KN_MAX(length, 0), is_uniform);
    free(bytes);
    return striping;
}
