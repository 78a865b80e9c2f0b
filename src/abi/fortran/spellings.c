/* The common blocks of a program that was linked with another MPI. The linker exports a program's
 * block only if that MPI's library has the same name, and both have only gfortran's usual spelling.
 * So a program with another spelling has its blocks looked up in its symbol table. */
#include "abi/fortran/sentinels.h"

#if KN_FOREIGN

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAMES(lower, upper, bytes) {#lower "_", #lower, #lower "__", #upper},
static const char *const block_names[][KN_SPELLINGS] = {KN_COMMON_BLOCKS(NAMES)};

struct symbols {
    const ElfW(Sym) * first, *end;
    const char *names;
};

/* Empty if the file has no section of that type. */
static struct symbols symbols_of(const char *file, size_t bytes, unsigned type)
{
    const ElfW(Ehdr) *header = (const void *)file;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    bool is_whole = header->e_shoff + header->e_shnum * sizeof *sections <= bytes;
    for (int i = 0; is_whole && i < header->e_shnum; i++) {
        const char *table = file + sections[i].sh_offset;
        if (sections[i].sh_type == type)
            return (struct symbols){(const void *)table,
                                    (const void *)(table + sections[i].sh_size),
                                    file + sections[sections[i].sh_link].sh_offset};
    }
    return (struct symbols){0};
}

/* How the common blocks are spelled beside that call of a procedure. Anything else, such as a call
 * of a C function, gives the usual spelling. */
static enum kn_spelling spelling_beside(const char *call)
{
    const char *stem = call + (*call == 'p' || *call == 'P');
    size_t length = strlen(stem);
    if (strncasecmp(stem, "mpi_", 4) != 0)
        return KN_ONE_UNDERSCORE;
    if (!strpbrk(stem, "abcdefghijklmnopqrstuvwxyz"))
        return KN_UPPER_CASE;
    if (*stem == 'M')
        return KN_ONE_UNDERSCORE;
    if (stem[length - 1] != '_')
        return KN_NO_UNDERSCORE;
    /* Only a name with an underscore gets a second one, and MPICH's blocks have none. */
    return stem[length - 2] == '_' && !KN_MPICH ? KN_TWO_UNDERSCORES : KN_ONE_UNDERSCORE;
}

/* The program's other libraries may have such names too. */
static bool is_mpi_procedure(const char *name)
{
    Dl_info own;
    void *library =
        dladdr(block_names, &own) ? dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return false;
    bool found = dlsym(library, name);
    dlclose(library);
    return found;
}

/* The first object is the program. */
static int note_load_bias(struct dl_phdr_info *object, size_t size, void *bias)
{
    *(uintptr_t *)bias = object->dlpi_addr;
    return 1;
}

/* Returns whether any block has that spelling. */
static bool find_blocks(struct symbols symbols, enum kn_spelling spelling)
{
    uintptr_t bias = 0;
    dl_iterate_phdr(note_load_bias, &bias);
    bool found = false;
    for (const ElfW(Sym) *symbol = symbols.first; symbol < symbols.end; symbol++) {
        for (int block = 0; symbol->st_shndx != SHN_UNDEF && block < KN_COMMON_BLOCK_COUNT;
             block++) {
            if (strcmp(symbols.names + symbol->st_name, block_names[block][spelling]) != 0)
                continue;
            kn_common_blocks[block][spelling] = (void *)(bias + symbol->st_value);
            found = true;
        }
    }
    return found;
}

static void search(const char *file, size_t bytes)
{
    struct symbols dynamic = symbols_of(file, bytes, SHT_DYNSYM);
    struct symbols all = symbols_of(file, bytes, SHT_SYMTAB);
    bool searched[KN_SPELLINGS] = {[KN_ONE_UNDERSCORE] = true};
    for (const ElfW(Sym) *symbol = dynamic.first; symbol < dynamic.end; symbol++) {
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        const char *call = dynamic.names + symbol->st_name;
        enum kn_spelling spelling = spelling_beside(call);
        if (searched[spelling] || !is_mpi_procedure(call))
            continue;
        searched[spelling] = true;
        if (!find_blocks(all.first ? all : dynamic, spelling) && !all.first)
            kn_f_fatal("the program spells Fortran's names as in %s and has been stripped, so its "
                       "MPI_IN_PLACE and the like cannot be found; do not strip it, or link it "
                       "with -rdynamic",
                       call);
    }
}

void kn_f_find_programs_blocks(void)
{
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct stat status;
    size_t bytes = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    char *file = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (file == MAP_FAILED)
        return;
    search(file, bytes);
    munmap(file, bytes);
}

#endif
