/* A program of cases for two ranks. With a case's name it makes that case's mistake, on the line
 * that is marked FAULT. With no argument it runs the correct twin of each. */
#pragma once

#include "check.h"

#define WORLD MPI_COMM_WORLD

static int rank;
static bool is_faulty;

static struct {
    const char *name;
    void (*run)(void);
} cases[64];
static int case_count;

#define CASE(function)                                                                             \
    static void function(void);                                                                    \
    __attribute__((constructor)) static void add_##function(void)                                  \
    {                                                                                              \
        cases[case_count].name = #function;                                                        \
        cases[case_count++].run = function;                                                        \
    }                                                                                              \
    static void function(void)

static inline int run_cases(char **names, int thread_level)
{
    MPI_Init_thread(NULL, NULL, thread_level, &(int){0});
    rank = world_rank();
    is_faulty = *names;
    for (int i = 0; i < case_count; i++) {
        bool is_wanted = !is_faulty;
        for (char **name = names; *name; name++)
            is_wanted |= strcmp(*name, cases[i].name) == 0;
        if (is_wanted)
            cases[i].run();
        MPI_Barrier(WORLD);
    }
    return MPI_Finalize();
}
