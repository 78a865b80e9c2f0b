#include "debug/elfutils.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "debug/objects.h"

enum { MOST_NESTING = 128 };

/* LeakSanitizer cannot find elfutils' thread-local data, and would say at exit that it has
 * suppressed a leak. */
// NOLINTBEGIN(bugprone-reserved-identifier): from sanitizer/lsan_interface.h.
KN_WEAK_IMPORT void __lsan_disable(void);
KN_WEAK_IMPORT void __lsan_enable(void);
// NOLINTEND(bugprone-reserved-identifier)

struct kn_elfutils kn_dw;

static Dwfl_Callbacks callbacks;
static bool is_loaded;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct opened {
    struct opened *next;
    char *path;
    Dwfl_Module *module;
} * opened;

static void load(void)
{
    void *library = dlopen(KN_ELFUTILS_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    /* Unlike dwfl_standard_find_debuginfo, this never asks a debuginfod server. */
    callbacks.find_debuginfo = dlsym(library, "dwfl_build_id_find_debuginfo");
    is_loaded = callbacks.find_debuginfo;
#define BIND(result, name, parameters)                                                             \
    is_loaded &= (*(void **)&kn_dw.name = dlsym(library, #name)) != NULL;
    KN_ELFUTILS_FUNCTIONS(BIND)
}

bool kn_elfutils_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}

/* Each object has a session of its own, since their files' addresses overlap. */
static Dwfl_Module *read_module(const char *path)
{
    int fd = kn_object_open(path);
    if (fd < 0)
        return NULL;
    Dwfl *session = kn_dw.dwfl_begin(&callbacks);
    Dwfl_Module *module = kn_dw.dwfl_report_elf(session, path, path, fd, 0, true);
    if (module) {
        kn_dw.dwfl_report_end(session, NULL, NULL);
    } else {
        close(fd);
        kn_dw.dwfl_end(session);
    }
    return module;
}

Dwfl_Module *kn_elfutils_open(const char *path)
{
    if (!kn_elfutils_load())
        return NULL;
    pthread_mutex_lock(&mutex);
    if (__lsan_disable)
        __lsan_disable();
    struct opened *object = opened;
    while (object && strcmp(object->path, path) != 0)
        object = object->next;
    if (!object) {
        object = KN_NEW(struct opened);
        *object = (struct opened){opened, kn_copy_string(path), read_module(path)};
        opened = object;
    }
    if (!object->module)
        kn_elfutils_close();
    return object->module;
}

void kn_elfutils_close(void)
{
    if (__lsan_enable)
        __lsan_enable();
    pthread_mutex_unlock(&mutex);
}

Dwarf_Die *kn_elfutils_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = kn_dw.dwfl_module_addrdie(module, address, bias);
    if (unit && kn_dw.dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    /* That index is .debug_aranges, which clang does not write. */
    for (unit = NULL; (unit = kn_dw.dwfl_module_nextcu(module, unit, bias));)
        if (kn_dw.dwarf_haspc(unit, address - *bias) > 0)
            return unit;
    return NULL;
}

struct search {
    Dwarf_Addr pc;
    Dwarf_Die *scopes;
    int count, most;
};

/* dwarf_getscopes() misses a function that is declared within another but has its code apart: a
 * contained procedure, a lambda, an OpenMP region. */
static bool search_in(Dwarf_Die *parent, struct search *search, int nesting)
{
    Dwarf_Die child;
    if (nesting == MOST_NESTING || kn_dw.dwarf_child(parent, &child) != 0)
        return false;
    do {
        int tag = kn_dw.dwarf_tag(&child);
        bool has_code = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
                        tag == DW_TAG_lexical_block;
        if (has_code && kn_dw.dwarf_haspc(&child, search->pc) > 0) {
            if (search->count < search->most)
                search->scopes[search->count++] = child;
            search_in(&child, search, nesting + 1);
            return true;
        }
        bool may_hold = has_code || tag == DW_TAG_namespace || tag == DW_TAG_module ||
                        tag == DW_TAG_class_type || tag == DW_TAG_structure_type;
        if (may_hold && !search->count && search_in(&child, search, nesting + 1))
            return true;
    } while (kn_dw.dwarf_siblingof(&child, &child) == 0);
    return false;
}

int kn_elfutils_scopes(Dwarf_Die *unit, Dwarf_Addr pc, Dwarf_Die *scopes, int most)
{
    struct search search = {.pc = pc, .scopes = scopes, .most = most};
    search_in(unit, &search, 0);
    return search.count;
}
