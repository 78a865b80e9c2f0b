#include "agent/flang.h"

#include <ctype.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/pool.h"
#include "common/words.h"
#include "runtime/line_buffering.h"

/* Linkers put the names of the dynamic symbols among the first sections. */
enum { MOST_SECTIONS = 16, MOST_NAME_BYTES = 1 << 24 };

static bool read_at(int fd, void *into, size_t size, size_t offset)
{
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool has_dynamic_symbol(int fd, const char *name)
{
    ElfW(Ehdr) header;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    ElfW(Shdr) section;
    for (size_t i = 0; i < header.e_shnum && i < MOST_SECTIONS &&
                       read_at(fd, &section, sizeof section, header.e_shoff + i * sizeof section);
         i++) {
        if (section.sh_type != SHT_STRTAB || !(section.sh_flags & SHF_ALLOC) ||
            section.sh_size > MOST_NAME_BYTES)
            continue;
        char *names = kn_pool_alloc(section.sh_size, 1);
        return read_at(fd, names, section.sh_size, section.sh_offset) &&
               memmem(names, section.sh_size, name, strlen(name) + 1);
    }
    return false;
}

static bool is_flang_program(const char *path)
{
    /* Opening anything else, such as a named pipe, could have an effect. */
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_flang = has_dynamic_symbol(fd, KN_FLANG_FLUSH);
    close(fd);
    return is_flang;
}

static bool names_flang_program(const char *word, const char *directory, struct kn_words path)
{
    if (*word == '-' || isdigit((unsigned char)*word))
        return false;
    for (size_t i = 0; i < path.count && !strchr(word, '/'); i++)
        if (is_flang_program(kn_pool_format("%s/%s", path.items[i], word)))
            return true;
    return is_flang_program(*word == '/' ? word : kn_pool_format("%s/%s", directory, word));
}

bool kn_runs_flang_program(const struct kn_process *process, const char *path)
{
    /* The program may follow a wrapper, such as numactl. */
    enum { MOST_WORDS = 8 };
    const struct kn_words folders = kn_words_split(path, ":");
    for (size_t i = 1; i < MOST_WORDS && process->arguments[i]; i++)
        if (names_flang_program(process->arguments[i], process->directory ?: ".", folders))
            return true;
    return is_flang_program(process->file);
}
