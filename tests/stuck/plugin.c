/* Usage: plugin LIBRARY, which is this file built with -DPLUGIN. Its constructor runs with the
 * loader's lock. Rank 1 stays there until the file `release` exists, and only then calls MPI. */
#include <dlfcn.h>
#include <unistd.h>

#include "check.h"

#ifndef PLUGIN
int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    CHECK(dlopen(argv[1], RTLD_NOW));
    return MPI_Finalize();
}
#else
__attribute__((constructor)) static void load(void)
{
    const int rank = world_rank();
    puts("ready");
    fflush(stdout);
    while (rank == 1 && access("release", F_OK) != 0)
        usleep(10000);
#line 7 "/two\nlines\033.c"
    MPI_Barrier(MPI_COMM_WORLD);
}
#endif
