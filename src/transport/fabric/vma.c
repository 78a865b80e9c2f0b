#include "transport/fabric/vma.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The argument of PROCMAP_QUERY, which came with Linux 6.11. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, permissions, page_size, offset, inode;
    uint32_t device[2], name_size, build_id_size;
    uint64_t name, build_id;
};

enum { QUERY_WRITABLE = 2, QUERY_SHARED = 8, QUERY_OR_NEXT = 16 };

static bool owns_pages(bool is_shared, uint64_t inode, const char *name)
{
    if (is_shared)
        return strcmp(name, "/memfd:koine (deleted)") == 0;
    return (!inode && *name != '/') || strcmp(name, "/anon_hugepage (deleted)") == 0;
}

static bool query(struct kn_vma_reader *reader, uintptr_t address, struct kn_vma *vma)
{
    struct query answer = {.size = sizeof answer,
                           .flags = QUERY_OR_NEXT,
                           .address = address,
                           .name_size = sizeof reader->text,
                           .name = (uintptr_t)reader->text};
    reader->text[0] = '\0';
    if (ioctl(reader->fd, _IOWR('f', 17, struct query), &answer) != 0) {
        reader->can_query = errno == ENOENT;
        return false;
    }
    *vma =
        (struct kn_vma){answer.start, answer.end, answer.permissions & QUERY_WRITABLE,
                        owns_pages(answer.permissions & QUERY_SHARED, answer.inode, reader->text)};
    return true;
}

/* NULL at the end, and at a line that is longer than the buffer. */
static char *next_line(struct kn_vma_reader *reader)
{
    for (;;) {
        char *line = reader->text + reader->taken;
        const size_t left = reader->filled - reader->taken;
        char *end = memchr(line, '\n', left);
        if (end) {
            *end = '\0';
            reader->taken += (size_t)(end + 1 - line);
            return line;
        }
        memmove(reader->text, line, left);
        const ssize_t got = read(reader->fd, reader->text + left, sizeof reader->text - left);
        reader->taken = 0;
        reader->filled = left + (size_t)KN_MAX(got, 0);
        if (got <= 0)
            return NULL;
    }
}

static char *next_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

bool kn_vma_next(struct kn_vma_reader *reader, uintptr_t address, struct kn_vma *vma)
{
    if (reader->can_query && query(reader, address, vma))
        return true;
    /* A line is: start-end rwxp offset device inode name */
    for (char *line; !reader->can_query && (line = next_line(reader));) {
        vma->start = strtoull(line, &line, 16);
        vma->end = strtoull(line + 1, &line, 16);
        if (vma->end <= address)
            continue;
        char *permissions = next_field(line);
        char *inode = next_field(next_field(next_field(permissions)));
        vma->is_writable = permissions[1] == 'w';
        vma->owns_pages =
            owns_pages(permissions[3] == 's', strtoull(inode, NULL, 10), next_field(inode));
        return true;
    }
    return false;
}

bool kn_vma_open(struct kn_vma_reader *reader)
{
    /* That of /proc/self is empty once the main thread has ended. */
    reader->fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    reader->can_query = true;
    reader->taken = reader->filled = 0;
    return reader->fd >= 0;
}

void kn_vma_close(struct kn_vma_reader *reader)
{
    close(reader->fd);
}
