/* With an audit module, the loader treats the thread-local storage of the program's libraries like
 * that of ones which are loaded later: __tls_get_addr() calls malloc() when a thread first uses it,
 * and realloc() or free() after a dlopen() or dlclose(). So a library whose own versions of those
 * use such storage, as heaptrack's do, would recurse without end.
 *
 * The relocations of such a library are therefore changed before the loader reads them. An
 * initial-exec one gets it static storage, and its calls of __tls_get_addr() come here. The same
 * goes for the libraries that come after it at the start, since it may call them. */
#include "abi/redirect/allocators.h"

#if defined(__x86_64__)

/* The argument of __tls_get_addr(). */
struct tls_index {
    uintptr_t module, offset;
};

/* The loader fills these in. An offset is from the thread pointer. */
static struct tls_index changed[64];
static size_t changed_count;
static void *(*loaders_get_address)(const struct tls_index *index);

static void *get_address(const struct tls_index *index)
{
    char *thread;
    __asm__("mov %%fs:0, %0" : "=r"(thread));
    for (size_t i = 0; i < changed_count; i++)
        if (changed[i].module == index->module)
            return thread + (intptr_t)(changed[i].offset + index->offset);
    return loaders_get_address(index);
}

static __typeof__(get_address) *resolve_get_address(void)
{
    return get_address;
}

/* That of "malloc", by the function of DT_GNU_HASH. */
enum { MALLOC_HASH = 0x0d39ad3d };

static bool is_named(const struct link_map *library, size_t symbol, const char *name)
{
    const ElfW(Sym) *symbols = table_at(library, DT_SYMTAB);
    const char *names = table_at(library, DT_STRTAB);
    const char *rest = after(names + symbols[symbol].st_name, name);
    return rest && !*rest;
}

static bool defines_malloc(const struct link_map *library)
{
    const struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
        uintptr_t filter[];
    } *table = table_at(library, DT_GNU_HASH);
    const ElfW(Sym) *symbols = table_at(library, DT_SYMTAB);
    if (!table || !table->buckets || !symbols || !table_at(library, DT_STRTAB))
        return false;
    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    for (uint32_t i = buckets[MALLOC_HASH % table->buckets]; i; i++) {
        const uint32_t hash = buckets[table->buckets + i - table->first_symbol];
        if ((hash | 1) == (MALLOC_HASH | 1) && is_named(library, i, "malloc"))
            return symbols[i].st_shndx != SHN_UNDEF;
        if (hash & 1)
            break;
    }
    return false;
}

bool kn_may_serve_malloc(const struct link_map *library)
{
    return changed_count < KN_LENGTH(changed) && (changed_count || defines_malloc(library));
}

/* Returns the symbol of __tls_get_addr() if one of them was for that, and otherwise 0. */
static size_t copy_relocations(const struct link_map *library, ElfW(Rela) * to,
                               const ElfW(Rela) * from, size_t count)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        to[i] = from[i];
        const size_t type = ELF64_R_TYPE(to[i].r_info), symbol = ELF64_R_SYM(to[i].r_info);
        if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
            is_named(library, symbol, "__tls_get_addr")) {
            to[i].r_info = ELF64_R_INFO(0, R_X86_64_IRELATIVE);
            to[i].r_addend = (intptr_t)((uintptr_t)resolve_get_address - library->l_addr);
            found = symbol;
        }
    }
    return found;
}

void kn_ask_for_static_storage(const struct link_map *library)
{
    const ElfW(Rela) *eager = table_at(library, DT_RELA), *lazy = table_at(library, DT_JMPREL);
    ElfW(Dyn) *size = dynamic_entry(library, DT_RELASZ);
    const ElfW(Dyn) *lazy_size = dynamic_entry(library, DT_PLTRELSZ);
    if (!eager || !size)
        return;
    const size_t lazy_count = lazy && lazy_size ? lazy_size->d_un.d_val / sizeof *lazy : 0;
    size_t count = size->d_un.d_val / sizeof *eager;
    /* Some linkers count the lazy ones too. */
    if (lazy >= eager && lazy < eager + count)
        count = (size_t)(lazy - eager);

    enum { ADDED = 3 };
    ElfW(Rela) *new_eager = map_memory((count + ADDED + lazy_count) * sizeof *eager);
    if (!new_eager)
        return;
    ElfW(Rela) *added = new_eager + count, *new_lazy = added + ADDED;
    size_t symbol = copy_relocations(library, new_eager, eager, count);
    symbol = copy_relocations(library, new_lazy, lazy, lazy_count) ?: symbol;
    /* One that does not call it uses descriptors, for which the loader tries static storage. */
    if (!symbol)
        return;

    /* Symbol 0 stands for the library's own storage. */
    struct tls_index *own = &changed[changed_count++];
    const uintptr_t base = library->l_addr;
    added[0] = (ElfW(Rela)){(uintptr_t)&own->module - base, ELF64_R_INFO(0, R_X86_64_DTPMOD64), 0};
    added[1] = (ElfW(Rela)){(uintptr_t)&own->offset - base, ELF64_R_INFO(0, R_X86_64_TPOFF64), 0};
    added[2] = (ElfW(Rela)){(uintptr_t)&loaders_get_address - base,
                            ELF64_R_INFO(symbol, R_X86_64_GLOB_DAT), 0};
    dynamic_entry(library, DT_RELA)->d_un.d_ptr = (uintptr_t)new_eager;
    size->d_un.d_val = (count + ADDED) * sizeof *eager;
    if (lazy_count)
        dynamic_entry(library, DT_JMPREL)->d_un.d_ptr = (uintptr_t)new_lazy;
}

#else

/* Compilers for other processors use descriptors. */
bool kn_may_serve_malloc(const struct link_map *library)
{
    return false;
}

void kn_ask_for_static_storage(const struct link_map *library)
{
}

#endif
