/* Waiting may move an oversubscribed rank to another CPU, but never changes where it is allowed to
 * run. */
#include "check.h"

#include <sched.h>

enum { BARRIERS = 5 };

static void wait_on(const cpu_set_t *cpus)
{
    CHECK(sched_setaffinity(0, sizeof *cpus, cpus) == 0);
    for (int i = 0; i < BARRIERS; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    cpu_set_t after;
    CHECK(sched_getaffinity(0, sizeof after, &after) == 0);
    CHECK(CPU_EQUAL(&after, cpus));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    cpu_set_t all, one;
    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    wait_on(&all);

    int first = 0;
    while (!CPU_ISSET(first, &all))
        first++;
    CPU_ZERO(&one);
    CPU_SET(first, &one);
    wait_on(&one);
    wait_on(&all);
    MPI_Finalize();
    return 0;
}
