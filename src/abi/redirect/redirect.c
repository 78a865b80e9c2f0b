/* An audit module for the dynamic loader (see rtld-audit(7)). Whenever a process asks for another
 * MPI's library, by whatever path, it answers with Koine's.
 *
 * Every process of a job loads it, in a namespace of its own. So it does without the C library, a
 * second copy of which would slow their start.
 *
 * With any audit module, an old loader resolves each call between libraries anew. So there a
 * program that links an MPI library starts again without this one, if LD_LIBRARY_PATH can take its
 * place. */
#include "abi/redirect/freeres.h"
#include "abi/redirect/restart.h"

/* From the folder of this module. */
static const char *const libraries[] = {
    "../libmpi_abi.so.1",
    "mpich/libmpi.so.12",
    "mpich/libmpifort.so.12",
    "mpich/libmpicxx.so.12",
    "mpich/libmpich.so.12",
    "mpich/libmpichfort.so.12",
    "mpich/libmpichcxx.so.12",
    "openmpi/libmpi.so.40",
    "openmpi/libmpi_mpifh.so.40",
    "openmpi/libmpi_usempi_ignore_tkr.so.40",
    "openmpi/libmpi_usempif08.so.40",
    "openmpi/libmpi_cxx.so.40",
};

/* The loader asks one question at a time, and copies the answer. `folder_end` is within it. */
static char answer[PATH_MAX], *folder_end;

bool kn_loader_is_old;
static bool has_started;
/* The first of `libraries` that was asked for. */
static const char *first_library;
/* Something comes before LD_LIBRARY_PATH in the search, such as an RPATH or a name with a slash; or
 * Valgrind runs the program, and a new start would take it long. */
static bool must_stay;

/* The library for a file such as libmpi.so.40 or libmpi.so.40.30.4, or NULL. */
static const char *library_for(const char *path)
{
    for (size_t i = 0; i < KN_LENGTH(libraries); i++) {
        const char *rest = after(file_name(path), file_name(libraries[i]));
        if (rest && (!*rest || *rest == '.'))
            return libraries[i];
    }
    return NULL;
}

/* A name with no version, such as libmpi.so, tells its ABI only by where its links lead. */
static const char *library_behind_links(const char *path)
{
    static char target[PATH_MAX];
    long fd = system_call(SYS_openat, AT_FDCWD, (long)path, O_PATH | O_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    static char link[] = "/proc/self/fd/0123456789";
    char *digit = link + sizeof "/proc/self/fd/" - 1;
    for (long rest = fd; rest >= 10; rest /= 10)
        digit++;
    digit[1] = '\0';
    for (long rest = fd; *digit != '/'; rest /= 10)
        *digit-- = (char)('0' + rest % 10);
    long length = system_call(SYS_readlinkat, AT_FDCWD, (long)link, (long)target, PATH_MAX - 1);
    system_call(SYS_close, fd, 0, 0, 0);
    target[KN_MAX(length, 0)] = '\0';
    return library_for(target);
}

/* Finds this module in LD_AUDIT, a list of paths with colons between. */
__attribute__((constructor)) static void find_folder(int argc, char **argv, char **environment)
{
    const char *list = NULL;
    while (*environment && !list)
        list = after(*environment++, "LD_AUDIT=");
    for (char *end = answer; list && *list && end < answer + PATH_MAX - NAME_MAX; list++) {
        const char *rest = after(list, "/koine/redirect.so");
        if (rest && (!*rest || *rest == ':')) {
            folder_end = end;
            return;
        }
        *end++ = *list;
        if (*list == ':')
            end = answer;
    }
}

EXPORT unsigned la_version(unsigned version)
{
    /* The loader's interface reached version 2 with the corrections. */
    kn_loader_is_old = version < 2;
    return KN_MIN(version, LAV_CURRENT);
}

/* The loader calls this with the name that was asked for, and then with each path that it tries. */
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    if (!folder_end || !after(file_name(name), "libmpi"))
        return (char *)name;
    const char *library = library_for(name);
    if (!library && file_name(name) != name)
        library = library_behind_links(name);
    if (!library)
        return (char *)name;
    first_library = first_library ?: library;
    must_stay |= flag == LA_SER_ORIG && file_name(name) != name;
    append(append(folder_end, "/koine/"), library);
    return system_call(SYS_faccessat, AT_FDCWD, (long)answer, R_OK, 0) == 0 ? answer : (char *)name;
}

/* LD_AUDIT=, and the other modules of that list. */
static void list_other_modules(char *end, const char *list)
{
    char *entry = end = append(end, "LD_AUDIT=");
    for (; *list; list++) {
        const char *rest = after(list, "/koine/redirect.so");
        if (rest && (!*rest || *rest == ':')) {
            end = entry;
            list = *rest ? rest : rest - 1;
            continue;
        }
        *end++ = *list;
        if (*list == ':')
            entry = end;
    }
    *end = '\0';
}

void kn_restart_without_module(void)
{
    if (!folder_end)
        return;
    const char *modules = kn_variable("LD_AUDIT="), *others = kn_variable("LD_LIBRARY_PATH=");
    char audit[length_of(modules) + NAME_MAX];
    list_other_modules(audit, modules);

    *folder_end = '\0';
    char path[3 * length_of(answer) + length_of(others) + NAME_MAX];
    /* Not lib itself, which may be /usr/lib and would hide the user's other libraries. Both foreign
     * folders have a libmpi.so, so the program's own comes first. */
    const bool is_open_mpi = first_library && after(first_library, "openmpi/");
    char *end = append(append(path, "LD_LIBRARY_PATH="), answer);
    end = append(append(end, is_open_mpi ? "/koine/openmpi:" : "/koine/mpich:"), answer);
    end = append(append(end, is_open_mpi ? "/koine/mpich:" : "/koine/openmpi:"), answer);
    end = append(end, "/koine/standard");
    if (*others)
        append(append(end, ":"), others);
    kn_restart((char *[]){audit, path, NULL});
}

/* The program itself has no name here, and its thread-local storage is already counted. */
EXPORT unsigned la_objopen(struct link_map *object, Lmid_t namespace, uintptr_t *cookie)
{
    if (has_started || namespace != LM_ID_BASE)
        return 0;
    must_stay |= (dynamic_entry(object, DT_RPATH) && !dynamic_entry(object, DT_RUNPATH)) ||
                 after(file_name(object->l_name), "vgpreload_");
    if (*object->l_name) {
        kn_make_room_for(object);
        kn_look_for_freeres(object);
    }
    return 0;
}

EXPORT void la_activity(uintptr_t *cookie, unsigned flag)
{
    if (has_started || flag != LA_ACT_CONSISTENT)
        return;
    has_started = true;
    kn_prepare_for_freeres();
    if (kn_loader_is_old && first_library && !must_stay)
        kn_restart_without_module();
}
