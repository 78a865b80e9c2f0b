/* Leaves a file before MPI_Init and one after, and prints its process id and what a debugger has
 * stored in `mark`. With an argument, the job lasts until rank 0's input ends. */
#include <fcntl.h>
#include <unistd.h>

#include "check.h"

volatile int mark;

static void leave_file(const char *stage)
{
    char name[64];
    snprintf(name, sizeof name, "%s.%d", stage, getpid());
    CHECK(close(creat(name, 0600)) == 0);
}

__attribute__((noinline)) static void after_init(void)
{
    leave_file("initialized");
    printf("%d is %d\n", world_rank(), getpid());
    if (mark)
        printf("%d has the mark %d\n", world_rank(), mark);
}

int main(int argc, char **argv)
{
    leave_file("started");
    MPI_Init(&argc, &argv);
    after_init();
    if (argc > 1 && world_rank() == 0)
        CHECK(getchar() == EOF);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
