/* A program of cases for the checker. Each has a fault, and without it is a correct twin. With a
 * case's name as its argument the program runs that fault, and with none all the twins.
 *
 * cases.py reads the source: a case's kinds of finding and part of its text, and the lines that the
 * finding must name, which end in a comment of the one word SIDE. */
#pragma once

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { RANKS = 3, MOST_CASES = 100 };

static int rank;

static struct {
    const char *name;
    void (*run)(bool faulty);
} cases[MOST_CASES];
static int case_count;

#define CASE(function, kind, text)                                                                 \
    static void function(bool faulty);                                                             \
    __attribute__((constructor)) static void add_##function(void)                                  \
    {                                                                                              \
        cases[case_count].name = #function;                                                        \
        cases[case_count++].run = function;                                                        \
    }                                                                                              \
    static void function(bool faulty)

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_EQUAL(world_size(), RANKS);
    rank = world_rank();
    for (int i = 0; i < case_count; i++) {
        if (argc == 1) {
            cases[i].run(false);
            MPI_Barrier(WORLD);
        } else if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run(true);
        }
    }
    return MPI_Finalize();
}
