/* signals FOLDER NUMBER...: counts those signals. Each rank makes FOLDER/ready.RANK, then
 * FOLDER/signalled.RANK when it has had each, and prints its counts once FOLDER/stop exists. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "check.h"

static atomic_int counts[NSIG];

static void count(int number)
{
    counts[number]++;
}

static void touch(const char *what, int rank)
{
    char name[64];
    snprintf(name, sizeof name, "%s.%d", what, rank);
    CHECK(close(creat(name, 0644)) == 0);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = world_rank();
    CHECK(chdir(argv[1]) == 0);
    for (int i = 2; i < argc; i++)
        sigaction(atoi(argv[i]), &(struct sigaction){.sa_handler = count}, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    touch("ready", rank);
    for (bool has_all = false; access("stop", F_OK) != 0; usleep(5000)) {
        int missing = 0;
        for (int i = 2; i < argc; i++)
            missing += !counts[atoi(argv[i])];
        if (!missing && !has_all)
            touch("signalled", rank);
        has_all = !missing;
    }
    for (int i = 2; i < argc; i++)
        printf("%d%c", counts[atoi(argv[i])], i + 1 < argc ? ' ' : '\n');
    MPI_Finalize();
    return 0;
}
