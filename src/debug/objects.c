#include "debug/objects.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static char process[32] = "/proc/self";

void kn_objects_see_as(int pid)
{
    snprintf(process, sizeof process, "/proc/%d", pid);
}

/* Removes what the kernel adds to the path of a file that has been removed or replaced, if any. */
static bool strip_deleted(char *path)
{
    static const char suffix[] = " (deleted)";
    const size_t length = strlen(path), extra = sizeof suffix - 1;
    const bool is_deleted = length > extra && strcmp(path + length - extra, suffix) == 0;
    if (is_deleted)
        path[length - extra] = '\0';
    return is_deleted;
}

/* Leaves in `line` the first line of the process's mappings that `is_wanted` accepts. */
static bool find_mapping(bool (*is_wanted)(char *line, const void *key), const void *key,
                         char line[PATH_MAX])
{
    char block[1024];
    stpcpy(stpcpy(block, process), "/maps");
    int fd = open(block, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    size_t length = 0;
    bool found = false;
    for (ssize_t got; !found && (got = read(fd, block, sizeof block)) > 0;) {
        for (ssize_t i = 0; i < got && !found; i++) {
            if (block[i] == '\n') {
                line[length] = '\0';
                length = 0;
                found = is_wanted(line, key);
            } else if (length < PATH_MAX - 1) {
                line[length++] = block[i];
            }
        }
    }
    close(fd);
    return found;
}

/* Replaces the line with its path, if it is the line of `address`. */
static bool take_path(char *line, const void *address)
{
    char *rest;
    uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
    char *path = strchr(rest, '/');
    if ((uintptr_t)address < start || (uintptr_t)address >= end || !path)
        return false;
    memmove(line, path, strlen(path) + 1);
    strip_deleted(line);
    return true;
}

static bool maps_former_file(char *line, const void *path)
{
    char *mapped = strchr(line, '/');
    return mapped && strip_deleted(mapped) && strcmp(mapped, path) == 0;
}

/* The file has taken the place of the one that is loaded, so its functions and lines would be
 * wrong. The mappings have no symbolic links in their paths. */
static bool is_replacement(int fd)
{
    char line[PATH_MAX], path[PATH_MAX] = "";
    snprintf(line, sizeof line, "/proc/self/fd/%d", fd);
    return readlink(line, path, sizeof path - 1) > 0 && find_mapping(maps_former_file, path, line);
}

struct search {
    uintptr_t address;
    struct kn_place *place;
    const char *name;
};

static int look_in(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct search *search = argument;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        if (part->p_type == PT_LOAD &&
            search->address - object->dlpi_addr - part->p_vaddr < part->p_memsz) {
            search->place->bias = object->dlpi_addr;
            search->name = object->dlpi_name;
            return 1;
        }
    }
    return 0;
}

bool kn_object_at(const void *address, struct kn_place *place)
{
    struct search search = {.address = (uintptr_t)address, .place = place};
    if (!dl_iterate_phdr(look_in, &search))
        return false;
    place->is_program = !*search.name;
    /* The loader has no name for the program, and may have a relative one for a library. */
    if (*search.name == '/' || !find_mapping(take_path, address, place->path))
        snprintf(place->path, PATH_MAX, "%s", place->is_program ? "/proc/self/exe" : search.name);
    return true;
}

bool kn_object_bias(const void *address, uintptr_t *bias)
{
    struct kn_place place;
    place.bias = 0;
    const bool found =
        dl_iterate_phdr(look_in, &(struct search){.address = (uintptr_t)address, .place = &place});
    *bias = place.bias;
    return found;
}

int kn_object_open(const char *path)
{
    char link[sizeof process + sizeof "/root"], program[PATH_MAX] = "";
    stpcpy(stpcpy(link, process), "/exe");
    if (readlink(link, program, sizeof program - 1) > 0)
        strip_deleted(program);
    if (strcmp(path, program) == 0)
        return open(link, O_RDONLY | O_CLOEXEC);
    stpcpy(stpcpy(link, process), "/root");
    const int root = *path == '/' ? open(link, O_PATH | O_CLOEXEC) : -1;
    const int fd = root < 0 ? open(path, O_RDONLY | O_CLOEXEC)
                            : openat(root, path + strspn(path, "/"), O_RDONLY | O_CLOEXEC);
    if (root >= 0)
        close(root);
    if (fd < 0 || !is_replacement(fd))
        return fd;
    close(fd);
    return -1;
}

static bool fits(size_t offset, size_t bytes, size_t file_bytes)
{
    return offset <= file_bytes && bytes <= file_bytes - offset;
}

static const char *find_symbol(const char *file, size_t bytes, uintptr_t address, int *most)
{
    const ElfW(Ehdr) *header = (const void *)file;
    if (bytes < sizeof *header ||
        !fits(header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)), bytes))
        return NULL;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) ||
            table->sh_link >= header->e_shnum)
            continue;
        const ElfW(Shdr) *strings = &sections[table->sh_link];
        if (!fits(table->sh_offset, table->sh_size, bytes) ||
            !fits(strings->sh_offset, strings->sh_size, bytes))
            continue;
        const ElfW(Sym) *symbols = (const void *)(file + table->sh_offset);
        for (const ElfW(Sym) *at = symbols; at < symbols + table->sh_size / sizeof *at; at++) {
            if (ELF64_ST_TYPE(at->st_info) == STT_FUNC && address - at->st_value < at->st_size &&
                at->st_name < strings->sh_size) {
                *most = (int)(strings->sh_size - at->st_name);
                return file + strings->sh_offset + at->st_name;
            }
        }
    }
    return NULL;
}

/* dladdr() knows only exported functions, which a program's own are not. */
bool kn_object_symbol(const char *path, uintptr_t address, char *name, size_t size)
{
    int fd = kn_object_open(path), most = 0;
    if (fd < 0)
        return false;
    struct stat status;
    char *file = fstat(fd, &status) == 0 ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                                         : MAP_FAILED;
    close(fd);
    if (file == MAP_FAILED)
        return false;
    const char *symbol = find_symbol(file, status.st_size, address, &most);
    if (symbol)
        snprintf(name, size, "%.*s", most, symbol);
    munmap(file, status.st_size);
    return symbol;
}
