/* Without an audit module, every library that is loaded at the start gets static thread-local
 * storage. With one, the loader calls malloc() for a library's storage when a thread first uses it.
 * So a library whose own malloc() uses such storage, as heaptrack's does, would recurse without
 * end.
 *
 * The loader does give static storage to a library with an initial-exec relocation. So one is added
 * to such a library's table, before the loader reads that. */
#include "abi/redirect/allocators.h"

#if defined(__x86_64__)
#define INITIAL_EXEC R_X86_64_TPOFF64
#else
#define INITIAL_EXEC R_AARCH64_TLS_TPREL
#endif

/* That of "malloc", by the function of DT_GNU_HASH. */
enum { MALLOC_HASH = 0x0d39ad3d };

/* The loader has relocated the entry, unless the section is read-only, as the vDSO's is. */
static const void *table_at(const struct link_map *library, long tag)
{
    const ElfW(Dyn) *entry = dynamic_entry(library, tag);
    return entry && entry->d_un.d_ptr >= library->l_addr ? (const void *)entry->d_un.d_ptr : NULL;
}

bool kn_defines_malloc(const struct link_map *library)
{
    const struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
        uintptr_t filter[];
    } *table = table_at(library, DT_GNU_HASH);
    const ElfW(Sym) *symbols = table_at(library, DT_SYMTAB);
    const char *names = table_at(library, DT_STRTAB);
    if (!table || !table->buckets || !symbols || !names)
        return false;
    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    for (uint32_t i = buckets[MALLOC_HASH % table->buckets]; i; i++) {
        const uint32_t hash = buckets[table->buckets + i - table->first_symbol];
        const char *rest =
            (hash | 1) == (MALLOC_HASH | 1) ? after(names + symbols[i].st_name, "malloc") : NULL;
        if (rest && !*rest)
            return symbols[i].st_shndx != SHN_UNDEF;
        if (hash & 1)
            break;
    }
    return false;
}

void kn_ask_for_static_storage(const struct link_map *library)
{
    ElfW(Dyn) *table = dynamic_entry(library, DT_RELA), *size = dynamic_entry(library, DT_RELASZ);
    const ElfW(Rela) *old = table_at(library, DT_RELA), *lazy = table_at(library, DT_JMPREL);
    if (!old || !size)
        return;
    size_t count = size->d_un.d_val / sizeof *old;
    /* Some linkers count the lazy ones too. */
    if (lazy >= old && lazy < old + count)
        count = (size_t)(lazy - old);
    const size_t bytes = (count + 1) * sizeof *old;
    ElfW(Rela) *new = map_memory(bytes);
    if (!new)
        return;
    for (size_t i = 0; i < count; i++)
        new[i] = old[i];
    /* Symbol 0 stands for the library's own storage. */
    static uintptr_t unused_result;
    new[count] = (ElfW(Rela)){.r_offset = (uintptr_t)&unused_result - library->l_addr,
                              .r_info = ELF64_R_INFO(0, INITIAL_EXEC)};
    table->d_un.d_ptr = (uintptr_t) new;
    size->d_un.d_val = bytes;
}
