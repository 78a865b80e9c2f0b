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

/* How many objects the loader has added, and removed, so far. */
struct kn_loader_counts {
    unsigned long long loads, unloads;
};

struct kn_loader_counts kn_loader_counts(void);
