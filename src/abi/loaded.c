#include "abi/loaded.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"

const char *kn_loaded_name(const struct dl_phdr_info *object)
{
    return *object->dlpi_name ? basename(object->dlpi_name) : program_invocation_short_name;
}

static const Elf64_Phdr *segment_of_type(const struct dl_phdr_info *object, Elf64_Word type)
{
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type)
            return &object->dlpi_phdr[i];
    return NULL;
}

static const Elf64_Dyn *dynamic_section(const struct dl_phdr_info *object)
{
    static const Elf64_Dyn empty = {.d_tag = DT_NULL};
    const Elf64_Phdr *segment = segment_of_type(object, PT_DYNAMIC);
    return segment ? (const Elf64_Dyn *)(object->dlpi_addr + segment->p_vaddr) : &empty;
}

static size_t value_of(const struct dl_phdr_info *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = dynamic_section(object); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has added the base, unless the section is read-only. */
static const void *address_of(const struct dl_phdr_info *object, Elf64_Sxword tag)
{
    size_t value = value_of(object, tag);
    return (const void *)(value < object->dlpi_addr ? object->dlpi_addr + value : value);
}

const char *kn_loaded_soname(const struct dl_phdr_info *object)
{
    size_t offset = value_of(object, DT_SONAME);
    return offset ? (const char *)address_of(object, DT_STRTAB) + offset : kn_loaded_name(object);
}

const char *kn_loaded_next_need(const struct dl_phdr_info *object, size_t *cursor)
{
    for (const Elf64_Dyn *entries = dynamic_section(object); entries[*cursor].d_tag != DT_NULL;) {
        const Elf64_Dyn *entry = &entries[(*cursor)++];
        if (entry->d_tag == DT_NEEDED)
            return (const char *)address_of(object, DT_STRTAB) + entry->d_un.d_val;
    }
    return NULL;
}

static bool is_in_writable_segment(const struct dl_phdr_info *object, Elf64_Addr offset)
{
    for (const Elf64_Phdr *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return segment->p_flags & PF_W;
    return false;
}

/* The loader has made the whole pages of the RELRO segment read-only. */
static void store(const struct dl_phdr_info *object, Elf64_Addr offset, void (*function)(void))
{
    size_t page_bytes = (size_t)getpagesize(), page = offset & -page_bytes;
    const Elf64_Phdr *relro = segment_of_type(object, PT_GNU_RELRO);
    bool is_protected = relro && page >= (relro->p_vaddr & -page_bytes) &&
                        page + page_bytes <= relro->p_vaddr + relro->p_memsz;
    void *start = (void *)(object->dlpi_addr + page);
    if (is_protected && mprotect(start, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return;
    memcpy((void *)(object->dlpi_addr + offset), &function, sizeof function);
    if (is_protected)
        mprotect(start, page_bytes, PROT_READ);
}

void kn_loaded_rebind(const struct dl_phdr_info *object, bool (*is_chosen)(const char *symbol),
                      void (*replacement)(void))
{
    static const struct {
        Elf64_Sxword start, bytes;
    } tables[] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const Elf64_Sym *symbols = address_of(object, DT_SYMTAB);
    const char *names = address_of(object, DT_STRTAB);
    for (size_t table = 0; table < KN_LENGTH(tables); table++) {
        const Elf64_Rela *relocations = address_of(object, tables[table].start);
        size_t count = value_of(object, tables[table].bytes) / sizeof *relocations;
        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
            if (symbol->st_shndx == SHN_UNDEF && is_chosen(names + symbol->st_name) &&
                is_in_writable_segment(object, relocations[i].r_offset))
                store(object, relocations[i].r_offset, replacement);
        }
    }
}
