#include "plan/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "common/die.h"
#include "common/pool.h"
#include "control/bytes.h"

enum { MOST_MEBIBYTES = 128, MOST_LINES = 1 << 21, CHUNK_BYTES = 1 << 16 };

static struct kn_bytes read_whole(const char *path, const char *kind)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct kn_bytes bytes = {0};
    ssize_t size = fd < 0 ? -1 : 1;
    while (size > 0 && bytes.size <= (size_t)MOST_MEBIBYTES << 20) {
        size = read(fd, kn_bytes_reserve(&bytes, CHUNK_BYTES), CHUNK_BYTES);
        bytes.size += size > 0 ? (size_t)size : 0;
    }
    if (size < 0)
        kn_die("cannot read the %s %s: %s", kind, path, strerror(errno));
    if (size > 0)
        kn_die("the %s %s is larger than the limit of %d MiB", kind, path, MOST_MEBIBYTES);
    close(fd);
    return bytes;
}

bool kn_text_file_try(struct kn_text_file *file, const char *path, const char *kind)
{
    struct kn_bytes bytes = read_whole(path, kind);
    char *text = kn_text_decode(bytes.data, bytes.size);
    kn_bytes_free(&bytes);
    if (!text)
        return false;
    *file = (struct kn_text_file){.path = path, .rest = kn_pool_copy(text)};
    free(text);
    return true;
}

void kn_text_file_open(struct kn_text_file *file, const char *path, const char *kind)
{
    if (!kn_text_file_try(file, path, kind))
        kn_die("the %s %s is not text", kind, path);
}

char *kn_text_file_line(struct kn_text_file *file)
{
    char *line = kn_text_next_line(&file->rest);
    if (!line)
        return NULL;
    if (file->line_number == MOST_LINES)
        kn_die("%s has more lines than the limit of %d", file->path, MOST_LINES);
    snprintf(file->place, sizeof file->place, "%s:%zu", file->path, ++file->line_number);
    return line;
}
