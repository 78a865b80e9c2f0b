/* The loader's list of libraries only ever grows at its end. So an empty library of Koine's, the
 * marker, is loaded after all others, and a call need only see that nothing follows it. Once
 * something does, each call asks the loader, which takes 20 ns and a lock, until the marker has
 * been loaded anew. Holding on to the program's last library instead would keep it from being
 * unloaded.
 */
#include "gpu/loaded.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/fork.h"
#include "base/loaded_objects.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/prefix.h"
#include "base/settings.h"
#include "base/thread_sanitizer.h"

/* Moving the marker costs as much as some thousands of looks. */
enum { LOOKS_BEFORE_MARKER = 1024 };

const struct kn_gpu_driver *const kn_gpu_drivers[KN_GPU_VENDORS] = {
    [KN_CUDA] = &kn_driver_cuda,
    [KN_HIP] = &kn_driver_hip,
    [KN_LEVEL_ZERO] = &kn_driver_level_zero,
};

static void *const not_null = (void *)&not_null;

void *const volatile *_Atomic kn_gpu_watched = &not_null;
/* The marker's link to the next library, while no driver can be among those before it unseen. */
static void *const volatile *_Atomic after_marker = &not_null;

static atomic_uint usable, unusable, looks;
/* The loader's count of loads, when the list was last searched. */
static _Atomic unsigned long long searched_loads;

/* Guards binding and `problems`. The loader's lock may be held while it is taken, by a library's
 * constructor that calls MPI, so dlopen() is never called under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_reason problems[KN_GPU_VENDORS];

/* It allocates nothing, for the reason in base/loaded_objects.h. */
static int note_driver(struct dl_phdr_info *library, size_t size, void *state)
{
    char(*paths)[PATH_MAX] = state;
    const char *file = basename(library->dlpi_name);
    for (int vendor = 0; vendor < KN_GPU_VENDORS; vendor++) {
        const char *prefix = kn_gpu_drivers[vendor]->file_prefix;
        if (!((usable | unusable) >> vendor & 1) && !*paths[vendor] &&
            strncmp(file, prefix, strlen(prefix)) == 0)
            snprintf(paths[vendor], PATH_MAX, "%s", library->dlpi_name);
    }
    return 0;
}

/* The reference is kept, so the functions stay valid. */
static void bind_driver(int vendor, const char *path)
{
    kn_tsan_expect_other_threads();
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    pthread_mutex_lock(&mutex);
    if (!((usable | unusable) >> vendor & 1)) {
        if (kn_gpu_drivers[vendor]->bind(library, &problems[vendor])) {
            usable |= 1U << vendor;
        } else {
            unusable |= 1U << vendor;
            kn_warn("the memory of %s cannot be passed to MPI: %s", path, problems[vendor].text);
        }
    }
    pthread_mutex_unlock(&mutex);
}

static KN_NOINLINE void bind_new_drivers(void)
{
    char paths[KN_GPU_VENDORS][PATH_MAX];
    for (int vendor = 0; vendor < KN_GPU_VENDORS; vendor++)
        *paths[vendor] = '\0';
    dl_iterate_phdr(note_driver, paths);
    for (int vendor = 0; vendor < KN_GPU_VENDORS; vendor++)
        if (*paths[vendor] && kn_setting_switch(KOINE_GPU_BUFFERS))
            KN_UNLOCKED(bind_driver(vendor, paths[vendor]));
}

static void search_libraries(void)
{
    const unsigned long long loads = kn_loader_counts().loads;
    if (loads == searched_loads)
        return;
    bind_new_drivers();
    searched_loads = loads;
}

static void *load_marker(void)
{
    char path[PATH_MAX + 32];
    if (!kn_prefix())
        return NULL;
    snprintf(path, sizeof path, "%s/lib/koine/marker.so", kn_prefix());
    return dlopen(path, RTLD_LAZY);
}

/* The old marker's link was withdrawn all those looks ago. A thread that has stood between its two
 * loads ever since reads freed memory, but either answer is right for it: its buffer is older than
 * a search that has taken place. Without a marker, `looks` does not come round for long. */
static void move_marker(void)
{
    static void *marker;
    struct link_map *link;
    if (marker)
        dlclose(marker);
    marker = load_marker();
    if (!marker || dlinfo(marker, RTLD_DI_LINKMAP, &link) != 0)
        return;
    search_libraries();
    after_marker = (void *const *)&link->l_next;
    if (!usable)
        kn_gpu_watched = after_marker;
    looks = 0;
}

unsigned kn_gpu_find_drivers(void)
{
    if (!*after_marker)
        return usable;
    if (after_marker != &not_null)
        kn_gpu_watched = after_marker = &not_null;
    search_libraries();
    if (++looks == LOOKS_BEFORE_MARKER && !kn_is_forked_child)
        KN_UNLOCKED(move_marker());
    return usable;
}

unsigned kn_gpu_found_drivers(void)
{
    return usable;
}

bool kn_gpu_is_supported(enum kn_gpu_vendor vendor, struct kn_reason *why)
{
    if (!kn_setting_switch(KOINE_GPU_BUFFERS))
        return why && kn_decline(why, "KOINE_GPU_BUFFERS is off");
    search_libraries();
    if (!(unusable >> vendor & 1))
        return true;
    if (why)
        *why = problems[vendor];
    return false;
}
