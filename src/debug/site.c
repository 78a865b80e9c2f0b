/* From addresses to sites. source.c goes on from there. */
#include "debug/site.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "debug/objects.h"
#include "debug/python.h"
#include "debug/stack.h"

#define UNKNOWN "?"

enum { MOST_MPI_FRAMES = 256 };

struct frame {
    const char *site;
    bool is_mpi;
    /* The path of mpi4py's extension module, for a frame in that. */
    const char *mpi4py;
    /* The interpreter seems to call MPI itself where mpi4py makes a tail call. */
    bool is_python;
};

/* Never held during a call of the loader, whose own lock a constructor that calls MPI has. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_map sites;  /* by their text's hash, or the next free key */
static struct kn_map frames; /* by return address */

const char *kn_site_intern(const char *text)
{
    size_t length = strnlen(text, KN_SITE_BYTES - 1);
    uint64_t key = 0;
    for (size_t i = 0; i < length; i++)
        key = kn_hash_number(key, (unsigned char)text[i]);
    pthread_mutex_lock(&mutex);
    char *site;
    while ((site = kn_map_get(&sites, key)) && strncmp(site, text, KN_SITE_BYTES - 1) != 0)
        key++;
    if (!site) {
        site = memcpy(kn_allocate(length + 1, 1), text, length);
        kn_map_put(&sites, key, site);
    }
    pthread_mutex_unlock(&mutex);
    return site;
}

/* A path that is too long loses its start, which says least. A stack has a site on each line. */
static void join(const char *path, const char *suffix, char site[KN_SITE_BYTES])
{
    size_t length = strlen(path), room = KN_SITE_BYTES - 1 - strlen(suffix);
    if (length > room) {
        site = stpcpy(site, "...");
        path += length - room + 3;
    }
    stpcpy(stpcpy(site, path), suffix);
    while ((site = strchr(site, '\n')))
        *site = '?';
}

void kn_site_write_script(const char *file, int line, const char *function,
                          char site[KN_SITE_BYTES])
{
    char suffix[KN_SITE_BYTES / 2];
    snprintf(suffix, sizeof suffix, ":%d in %s", line, function);
    join(file, suffix, site);
}

const char *kn_site_of_script(const char *file, int line, const char *function)
{
    char site[KN_SITE_BYTES];
    kn_site_write_script(file, line, function, site);
    return kn_site_intern(site);
}

/* A return address may lie just past the end of its function, so a site is of the byte before. */
static bool locate(void *return_address, struct kn_place *place, char site[KN_SITE_BYTES])
{
    uintptr_t call = (uintptr_t)return_address - 1;
    bool found = kn_object_at((void *)call, place);
    char suffix[32];
    snprintf(suffix, sizeof suffix, "%s0x%zx", found ? "+" : "",
             (size_t)(found ? call - place->bias : call));
    join(found ? place->path : "", suffix, site);
    return found;
}

void kn_site_write(void *return_address, char site[KN_SITE_BYTES])
{
    struct kn_place place;
    locate(return_address, &place, site);
}

bool kn_site_is_in_libc(const char *site)
{
    static const char *const prefixes[] = {"libc.so", "libc-2.", "libpthread", "linux-vdso"};
    for (size_t i = 0; i < KN_LENGTH(prefixes); i++)
        if (strncmp(basename(site), prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool holds(const struct kn_place *place, const void *address)
{
    struct kn_place other;
    return kn_object_at(address, &other) && other.bias == place->bias;
}

/* A wrapper has one of MPI's names. A program's own mpi_setup() has no twin that begins with p. */
static bool is_wrapper(const char *symbol)
{
    if (strncmp(symbol, "_ZN3MPI", 7) == 0 || strncmp(symbol, "_ZNK3MPI", 8) == 0)
        return true;
    if (strncasecmp(symbol, "mpi_", 4) != 0)
        return false;
    char twin[128];
    snprintf(twin, sizeof twin, "%c%.100s", *symbol == 'M' ? 'P' : 'p', symbol);
    return dlsym(RTLD_DEFAULT, twin);
}

static bool is_mpi(const struct kn_place *place, void *return_address)
{
    /* The language bindings are libraries of their own, and so is a tool, as a rule. */
    if (!place->is_program &&
        (holds(place, &mutex) || strncmp(basename(place->path), "libmpi", 6) == 0 ||
         holds(place, dlsym(RTLD_DEFAULT, "MPI_Finalize"))))
        return true;
    char symbol[128];
    return kn_object_symbol(place->path, (uintptr_t)return_address - 1 - place->bias, symbol,
                            sizeof symbol) &&
           is_wrapper(symbol);
}

static KN_NOINLINE struct frame *add_frame(void *return_address)
{
    struct kn_place place;
    char site[KN_SITE_BYTES];
    struct frame *fresh = KN_NEW(struct frame);
    const bool is_located = locate(return_address, &place, site);
    if (is_located && strstr(place.path, "/mpi4py/MPI.") && kn_python_find())
        fresh->mpi4py = kn_site_intern(place.path);
    fresh->is_python = is_located && strstr(basename(place.path), "python") && kn_python_find() &&
                       kn_python_is_interpreter((uintptr_t)return_address);
    fresh->is_mpi = fresh->mpi4py || (is_located && is_mpi(&place, return_address));
    fresh->site = kn_site_intern(site);

    pthread_mutex_lock(&mutex);
    struct frame *known = kn_map_get(&frames, (uintptr_t)return_address);
    if (known)
        free(fresh);
    else
        kn_map_put(&frames, (uintptr_t)return_address, known = fresh);
    pthread_mutex_unlock(&mutex);
    return known;
}

static const struct frame *frame_at(void *return_address)
{
    pthread_mutex_lock(&mutex);
    const struct frame *frame = kn_map_get(&frames, (uintptr_t)return_address);
    pthread_mutex_unlock(&mutex);
    return frame ? frame : add_frame(return_address);
}

const char *kn_site_of_frame(void *return_address)
{
    return frame_at(return_address)->site;
}

bool kn_frame_is_mpi(void *return_address)
{
    return frame_at(return_address)->is_mpi;
}

struct search {
    int mpi_frames;
    const char *site, *mpi4py;
};

/* The caller is the first frame outside MPI that follows one inside. */
static bool seek_caller(void *return_address, void *argument)
{
    struct search *search = argument;
    const struct frame *frame = frame_at(return_address);
    search->mpi4py = frame->mpi4py ?: search->mpi4py;
    if (frame->is_python && !search->mpi4py)
        search->mpi4py = "";
    if (frame->is_mpi)
        search->mpi_frames++;
    else if (search->mpi_frames)
        search->site = frame->site;
    return !search->site && search->mpi_frames < MOST_MPI_FRAMES;
}

/* No script is running when mpi4py finalizes MPI at exit. */
static const char *script_site(const char *mpi4py)
{
    struct kn_python_frame frame;
    return kn_python_caller(mpi4py, &frame)
               ? kn_site_of_script(frame.file, frame.line, frame.function)
               : kn_site_intern("Python at exit");
}

const char *kn_site_here(void *return_address)
{
    const struct frame *frame = return_address ? frame_at(return_address) : NULL;
    if (frame && !frame->is_mpi && !frame->is_python)
        return frame->site;
    if (frame && frame->mpi4py)
        return script_site(frame->mpi4py);
    struct search search = {0};
    kn_stack_walk(seek_caller, &search);
    if (search.mpi4py)
        return script_site(search.mpi4py);
    return search.site ? search.site : kn_site_intern(UNKNOWN);
}
