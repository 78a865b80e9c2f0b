/* For programs that count a NIC's atomics through standins/atomics.c, where that is loaded. */
#pragma once

#include <dlfcn.h>

#include "check.h"
#include "fabric/standins/atomics.h"

/* NULL if it is not. */
static inline struct standin_atomics *find_standin(void)
{
    const char *path = getenv("KOINE_UCX_LIBRARY");
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return library ? dlsym(library, "standin_atomics") : NULL;
}

struct test_case {
    const char *name;
    void (*run)(void);
    bool needs_standin;
};

/* Runs those that the arguments name; without any, all that need no stand-in. */
static inline void run_cases(const struct test_case *cases, size_t count, int argc, char **argv)
{
    int ran = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_wanted = argc == 1 && !cases[i].needs_standin;
        for (int word = 1; word < argc; word++)
            is_wanted |= strcmp(argv[word], cases[i].name) == 0;
        if (!is_wanted)
            continue;
        CHECK(!cases[i].needs_standin || find_standin());
        cases[i].run();
        ran++;
    }
    CHECK(ran && ran >= argc - 1);
}

/* Zeroed words on every rank, with up to one hint. */
static inline int64_t *open_words(int count, const char *hint, const char *value, MPI_Win *win)
{
    MPI_Info info;
    MPI_Info_create(&info);
    if (hint)
        MPI_Info_set(info, hint, value);
    int64_t *words;
    MPI_Win_allocate(count * (MPI_Aint)sizeof *words, sizeof *words, info, MPI_COMM_WORLD, &words,
                     win);
    MPI_Info_free(&info);
    memset(words, 0, count * sizeof *words);
    MPI_Barrier(MPI_COMM_WORLD);
    return words;
}
