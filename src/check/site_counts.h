/* A number for each call site, which any thread may add to. */
#pragma once

#include "base/map.h"
#include "check/mutex.h"

struct kn_site_counts {
    pthread_mutex_t mutex;
    struct kn_map by_site;
};

/* Returns the sum. */
static inline uintptr_t kn_site_count(struct kn_site_counts *counts, const char *site,
                                      uintptr_t more)
{
    KN_HOLD_MUTEX(&counts->mutex);
    const uintptr_t count = (uintptr_t)kn_map_get(&counts->by_site, (uintptr_t)site) + more;
    if (more)
        kn_map_put(&counts->by_site, (uintptr_t)site, (void *)count);
    return count;
}
