/* Usage: spawned finalizes|dies [HOST]
 *
 * Spawns a child, exchanges short and long messages and a put with it, and prints the transport
 * between them. The child then disconnects and ends in that way, and the parent outlasts it. */
#include <signal.h>
#include <unistd.h>

#include "fabric/counters.h"

enum { LONGEST = 1 << 20 };

static int sent[LONGEST], got[LONGEST];

static void check_got(int count, int from)
{
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(got[i], 3 * i + from);
    memset(got, 0, sizeof got);
}

static const char *talk(MPI_Comm other_job, int own)
{
    for (int i = 0; i < LONGEST; i++)
        sent[i] = 3 * i + own;
    MPI_Comm both;
    MPI_Intercomm_merge(other_job, own, &both);
    struct counters counters = start_counting();
    for (int count = 1; count <= LONGEST; count *= 4) {
        MPI_Sendrecv(sent, count, MPI_INT, 0, 0, got, count, MPI_INT, 0, 0, other_job,
                     MPI_STATUS_IGNORE);
        check_got(count, !own);
    }
    const char *used = stop_counting(counters);
    MPI_Win win;
    MPI_Win_create(got, sizeof got, sizeof *got, MPI_INFO_NULL, both, &win);
    MPI_Win_fence(0, win);
    MPI_Put(sent, LONGEST, MPI_INT, !own, 0, LONGEST, MPI_INT, win);
    MPI_Win_fence(0, win);
    check_got(LONGEST, !own);
    MPI_Win_free(&win);
    MPI_Comm_disconnect(&both);
    return used;
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    CHECK(argc >= 2);
    MPI_Comm other_job;
    MPI_Comm_get_parent(&other_job);
    const int is_child = other_job != MPI_COMM_NULL;
    MPI_Info info;
    MPI_Info_create(&info);
    if (argc > 2)
        MPI_Info_set(info, "host", argv[2]);
    if (!is_child)
        MPI_Comm_spawn(argv[0], argv + 1, 1, info, 0, MPI_COMM_SELF, &other_job,
                       MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    const char *used = talk(other_job, is_child);
    MPI_Comm_disconnect(&other_job);
    if (is_child && strcmp(argv[1], "dies") == 0)
        raise(SIGKILL);
    for (double end = MPI_Wtime() + 2; !is_child && MPI_Wtime() < end; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
    if (!is_child)
        puts(used);
    MPI_Finalize();
}
