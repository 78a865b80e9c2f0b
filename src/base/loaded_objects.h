/* The program and its libraries, for work that may allocate. A callback of dl_iterate_phdr() must
 * not: it holds the loader's lock, which a heap profiler takes under its own when it unwinds. */
#pragma once

#include <link.h>

struct kn_loaded_objects {
    /* The caller frees them. They point into the objects, which dlclose() may unmap. */
    struct dl_phdr_info *items;
    size_t count;
};

struct kn_loaded_objects kn_loaded_objects(void);
