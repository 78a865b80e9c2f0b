/* Some tools that track the heap, such as Valgrind, call __libc_freeres() at exit. It frees two
 * blocks that the loader made for this module, although they came from the loader's early allocator
 * and not from malloc(). So under such a tool the loader's pointers to them are cleared here.
 *
 * They lie in private structures, which are recognised by their contents. If a loader has other
 * structures, nothing matches and nothing is written. */
#include "abi/redirect/freeres.h"

#include "abi/redirect/restart.h"

/* glibc's dlfo_mappings_segment, from 2.35 on, with this module as its only object. */
struct mappings {
    uintptr_t previous, to_free, size, allocated;
    uintptr_t start, end, link_map;
};

/* It is aligned within the block that `to_free` points to. */
enum { MAPPINGS_ALIGNMENT = 128 };
/* More than the loader's whole struct link_map has. */
enum { LINK_MAP_WORDS = 192 };

static bool is_called;

static bool contains(const char *text, size_t bytes, const char *part)
{
    while (bytes--)
        if (after(text++, part))
            return true;
    return false;
}

void kn_look_for_freeres(const struct link_map *library)
{
    const char *preloaded = kn_variable("LD_PRELOAD=");
    if (!contains(preloaded, length_of(preloaded), file_name(library->l_name)))
        return;
    const char *names = table_at(library, DT_STRTAB);
    const ElfW(Dyn) *size = dynamic_entry(library, DT_STRSZ);
    is_called |= names && size && contains(names, size->d_un.d_val, "__libc_freeres");
}

/* Any word may be tried as an address, since the kernel does the reading. */
static bool peek(long memory, uintptr_t address, void *to, long bytes)
{
    return address > 4096 && address % sizeof address == 0 && read_at(memory, to, bytes, address);
}

static bool is_own_link_map(long memory, uintptr_t address)
{
    static struct link_map map;
    return peek(memory, address, &map, sizeof map) && map.l_ld == _DYNAMIC && !map.l_prev;
}

static void forget_mappings(long memory, uintptr_t address)
{
    static struct mappings found;
    if (peek(memory, address, &found, sizeof found) && !found.previous && found.size == 1 &&
        address - found.to_free < MAPPINGS_ALIGNMENT && is_own_link_map(memory, found.link_map))
        ((struct mappings *)address)->to_free = 0;
}

/* l_initfini, for which the loader takes NULL. Its block holds the one object to initialise, a
 * NULL, and the one object to search, to which an earlier member points. */
static void forget_dependencies(long memory, uintptr_t map)
{
    static uintptr_t word, first;
    uintptr_t search_list = 0;
    for (uintptr_t *at = (uintptr_t *)map; at < (uintptr_t *)map + LINK_MAP_WORDS; at++) {
        if (!peek(memory, (uintptr_t)at, &word, sizeof word) ||
            !peek(memory, word, &first, sizeof first) || first != map)
            continue;
        if (word + 2 * sizeof word == search_list) {
            *at = 0;
            return;
        }
        search_list = search_list ?: word;
    }
}

void kn_prepare_for_freeres(void)
{
    const ElfW(Ehdr) *loader = is_called ? (const void *)kn_loader_base() : NULL;
    if (!loader)
        return;
    long memory =
        system_call(SYS_openat, AT_FDCWD, (long)"/proc/self/mem", O_RDONLY | O_CLOEXEC, 0);
    if (memory < 0)
        return;
    uintptr_t map = 0;
    const ElfW(Phdr) *segments = (const void *)((const char *)loader + loader->e_phoff);
    for (const ElfW(Phdr) *data = segments; data < segments + loader->e_phnum; data++) {
        if (data->p_type != PT_LOAD || !(data->p_flags & PF_W))
            continue;
        const uintptr_t *words = (const void *)((const char *)loader + (data->p_vaddr & -8UL));
        for (size_t i = 0; i < data->p_memsz / sizeof *words; i++) {
            forget_mappings(memory, words[i]);
            if (!map && is_own_link_map(memory, words[i]))
                map = words[i];
        }
    }
    if (map)
        forget_dependencies(memory, map);
    system_call(SYS_close, memory, 0, 0, 0);
}
