/* A library for another ABI does no harm until it calls MPI: a program may use only the serial part
 * of a parallel library, or have been linked with an MPI that it never calls. So the process is not
 * refused. As each of Koine's libraries is loaded, it points the calls that would reach the wrong
 * ABI to a function that ends the job and names the cause. */
#include "abi/other_abis.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/loaded.h"
#include "abi/types.h"
#include "base/error.h"
#include "base/loaded_objects.h"
#include "base/log.h"
#include "object/front_end.h"
#include "wireup/wireup.h"

enum abi { NO_ABI = -1, STANDARD, MPICH, OPEN_MPI, ABIS };

static const enum abi own_abi = KN_MPICH ? MPICH : KN_OPENMPI ? OPEN_MPI : STANDARD;

/* With FNM_EXTMATCH the patterns would be shorter, but matching would allocate under the loader's
 * lock. */
static const struct {
    const char *title, *c_libraries[3], *bindings[5];
} abis[ABIS] = {
    [STANDARD] = {"the standard ABI", {"libmpi_abi.so*"}, {"libmpifort_abi*.so*"}},
    [MPICH] = {"MPICH's ABI",
               {"libmpi.so.12*", "libmpich.so.12*"},
               {"libmpifort.so.12*", "libmpichfort.so.12*", "libmpicxx.so.12*",
                "libmpichcxx.so.12*"}},
    [OPEN_MPI] = {"Open MPI's ABI",
                  {"libmpi.so.40*"},
                  {"libmpi_cxx.so.40*", "libmpi_mpifh*.so.40*", "libmpi_usempi*.so.40*"}},
};

static bool matches_any(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

static bool may_be_mpi(const char *name)
{
    return strncmp(name, "libmpi", strlen("libmpi")) == 0;
}

static enum abi abi_of_library(const char *path)
{
    const char *name = basename(path);
    if (may_be_mpi(name))
        for (enum abi abi = STANDARD; abi < ABIS; abi++)
            if (matches_any(abis[abi].c_libraries, name) || matches_any(abis[abi].bindings, name))
                return abi;
    return NO_ABI;
}

/* A library that was opened as libmpi.so tells its ABI only by its soname. */
static enum abi abi_provided_by(const struct dl_phdr_info *object)
{
    return may_be_mpi(kn_loaded_name(object)) ? abi_of_library(kn_loaded_soname(object)) : NO_ABI;
}

/* A set, with a bit for each ABI. */
static unsigned abis_needed_by(const struct dl_phdr_info *object)
{
    unsigned set = 0;
    size_t cursor = 0;
    for (const char *need; (need = kn_loaded_next_need(object, &cursor));) {
        enum abi abi = abi_of_library(need);
        if (abi != NO_ABI)
            set |= 1U << abi;
    }
    return set;
}

static int is_of_other_abi(struct dl_phdr_info *object, size_t size, void *unused)
{
    enum abi abi = abi_provided_by(object);
    return abi != NO_ABI && abi != own_abi;
}

/* The description has to fit an error string, so it names only the first users of each ABI. */
enum { NAMED_USERS = 2 };

struct use {
    char library[64], users[NAMED_USERS][64];
    int user_count;
};

static int note_use(struct dl_phdr_info *object, size_t size, void *state)
{
    struct use *uses = state;
    const char *name = kn_loaded_name(object);
    enum abi provided = abi_provided_by(object);
    if (provided != NO_ABI) {
        if (matches_any(abis[provided].c_libraries, kn_loaded_soname(object)))
            snprintf(uses[provided].library, sizeof uses->library, "%s", name);
        return 0;
    }
    unsigned needed = abis_needed_by(object);
    for (enum abi abi = STANDARD; abi < ABIS; abi++)
        if (needed >> abi & 1 && uses[abi].user_count++ < NAMED_USERS)
            snprintf(uses[abi].users[uses[abi].user_count - 1], sizeof *uses->users, "%s", name);
    return 0;
}

static void describe_use(const struct use *use, const char *title)
{
    kn_describe_fault("%s %s has %s, %s%s", kn_fault(), use->library, title,
                      use->user_count ? "for " : "loaded by dlopen or LD_PRELOAD", use->users[0]);
    if (use->user_count > 1)
        kn_describe_fault("%s, %s", kn_fault(), use->users[1]);
    if (use->user_count > NAMED_USERS)
        kn_describe_fault("%s and %d more", kn_fault(), use->user_count - NAMED_USERS);
    kn_describe_fault("%s;", kn_fault());
}

int kn_blame_other_abis(int class)
{
    if (!dl_iterate_phdr(is_of_other_abi, NULL))
        return class;
    struct use uses[ABIS] = {0};
    dl_iterate_phdr(note_use, uses);
    kn_describe_fault("%s. This process has more than one MPI ABI:", kn_fault());
    for (enum abi abi = STANDARD; abi < ABIS; abi++)
        if (*uses[abi].library)
            describe_use(&uses[abi], abis[abi].title);
    return kn_fail(class, "%s build them for one, as with KOINE_ABI", kn_fault());
}

const char *kn_abi_with_world(uintptr_t handle)
{
    enum { MPICH_WORLD = 0x44000000 };
    if (own_abi != STANDARD && handle == (uintptr_t)MPI_COMM_WORLD)
        return abis[STANDARD].title;
    return own_abi != MPICH && handle == MPICH_WORLD ? abis[MPICH].title : NULL;
}

static _Noreturn void end_job(const char *event)
{
    kn_blame_other_abis(kn_fail(MPI_ERR_ABI, "%s", event));
    kn_fatal("%s", kn_fault());
}

static _Noreturn void refuse_call(void)
{
    end_job("code that was compiled for one ABI has called the MPI of another");
}

/* A name that only looks like MPI's has no twin in the profiling interface. */
static bool depends_on_abi(const char *symbol)
{
    const char *name = symbol + (*symbol == 'P' || *symbol == 'p');
    if (strncasecmp(name, "mpi_", strlen("mpi_")) != 0 ||
        fnmatch("mpi_@(init|initialized|finalize|finalized|is_thread_main|get_version|"
                "get_processor_name|pcontrol|wtime|wtick)*(_)",
                name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        return false;
    char twin[128];
    snprintf(twin, sizeof twin, "%c%s", isupper(*name) ? 'P' : 'p', name);
    return dlsym(RTLD_DEFAULT, twin);
}

static bool needs(const struct dl_phdr_info *object, const struct dl_phdr_info *library)
{
    enum abi abi = abi_provided_by(library);
    if (abi != NO_ABI)
        return abis_needed_by(object) >> abi & 1;
    size_t cursor = 0;
    for (const char *need; (need = kn_loaded_next_need(object, &cursor));)
        if (strcmp(basename(need), kn_loaded_name(library)) == 0)
            return true;
    return false;
}

/* The index of the object that holds `address`, or their count. */
static size_t find_object(struct kn_loaded_objects objects, const void *address)
{
    Dl_info holder;
    size_t i = dladdr(address, &holder) ? 0 : objects.count;
    while (i < objects.count && strcmp(objects.items[i].dlpi_name, holder.dli_fname) != 0)
        i++;
    return i;
}

/* The program, or what dlopen() was asked for, if that led to this library. It and all that follow
 * it look names up as this library does. An object comes after the one for which it was loaded. */
static size_t first_loaded_with_this_library(struct kn_loaded_objects objects)
{
    size_t first = find_object(objects, &own_abi);
    for (size_t i = first; i-- > 0 && first < objects.count;)
        if (needs(&objects.items[i], &objects.items[first]))
            first = i;
    return first;
}

/* dlsym() searches as the loader does for its caller, also under RTLD_LOCAL or RTLD_DEEPBIND. */
static enum abi abi_that_gets_the_calls(struct kn_loaded_objects objects)
{
    size_t i = find_object(objects, dlsym(RTLD_DEFAULT, "PMPI_Get_version"));
    return i < objects.count ? abi_provided_by(&objects.items[i]) : NO_ABI;
}

static void guard_calls(void)
{
    struct kn_loaded_objects objects = kn_loaded_objects();
    enum abi serving = abi_that_gets_the_calls(objects);
    for (size_t i = first_loaded_with_this_library(objects); i < objects.count && serving != NO_ABI;
         i++) {
        unsigned needed = abis_needed_by(&objects.items[i]);
        if (needed && !(needed >> serving & 1))
            kn_loaded_rebind(&objects.items[i], depends_on_abi, refuse_call);
    }
    free(objects.items);
}

/* For the libraries of the other ABIs. It is 0 before this one has joined a job. */
KN_EXPORT int KOINE_job_size(void);

int KOINE_job_size(void)
{
    return kn_job.size;
}

/* Under RTLD_LOCAL each part of a program calls its own library. The second to start would take
 * itself for a child of the rank, and run alone. */
static void refuse_second_start(void)
{
    if (!dl_iterate_phdr(is_of_other_abi, NULL))
        return;
    struct kn_loaded_objects objects = kn_loaded_objects();
    for (size_t i = 0; i < objects.count; i++) {
        void *library = is_of_other_abi(&objects.items[i], 0, NULL)
                            ? dlopen(objects.items[i].dlpi_name, RTLD_LAZY | RTLD_NOLOAD)
                            : NULL;
        if (!library)
            continue;
        int (*job_size)(void) = (int (*)(void))dlsym(library, "KOINE_job_size");
        if (job_size && job_size() > 1)
            end_job("MPI cannot start, because the library of another ABI already has this rank");
        dlclose(library);
    }
    free(objects.items);
}

KN_AT_LOAD void watch_for_other_abis(void)
{
    kn_front_end.before_start = refuse_second_start;
    if (dl_iterate_phdr(is_of_other_abi, NULL))
        guard_calls();
}
