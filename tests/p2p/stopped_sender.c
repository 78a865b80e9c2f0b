/* Rank 0 starts long sends, and stops with all its threads. Rank 1 receives them, and only then
 * lets it go on. */
#include <signal.h>
#include <unistd.h>

#include "traffic.h"

enum { WHOLE, TRUNCATED, SCATTERED, LATE, SENDS };

static bool is_stopped(int pid)
{
    char path[64], state;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

static void receive_scattered(void)
{
    MPI_Datatype every_other;
    MPI_Type_vector(LONG, 1, 2, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);
    char *inbox = new_inbox(2 * (size_t)LONG);
    MPI_Recv(inbox, 1, every_other, 0, SCATTERED, WORLD, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < LONG; i++)
        CHECK(inbox[2 * i] == payload(SCATTERED, LONG)[i] && is_untouched(&inbox[2 * i + 1], 1));
    discard(inbox, 2 * (size_t)LONG);
    MPI_Type_free(&every_other);
}

static void receive_all(struct ring ring)
{
    RECEIVE_PREVIOUS(ring, 0, WHOLE, WHOLE, LONGEST);
    char *inbox = new_inbox(LONG - 1);
    CHECK_ERROR(MPI_Recv(inbox, LONG - 1, MPI_BYTE, 0, TRUNCATED, WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE, "");
    CHECK_INBOX(inbox, LONG - 1, TRUNCATED, LONG - 1);
    MPI_Probe(0, LATE, WORLD, MPI_STATUS_IGNORE);
    receive_scattered();
    RECEIVE_PREVIOUS(ring, 0, LATE, LATE, LONG);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const struct ring ring = ring_of(WORLD);
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    if (ring.rank == 0) {
        MPI_Request sends[SENDS];
        for (int tag = 0; tag < SENDS; tag++)
            sends[tag] = send_next(ring, tag, tag == WHOLE ? LONGEST : LONG);
        raise(SIGSTOP);
        MPI_Waitall(SENDS, sends, MPI_STATUSES_IGNORE);
    } else {
        while (!is_stopped(pid))
            usleep(1000);
        receive_all(ring);
        kill(pid, SIGCONT);
    }
    MPI_Finalize();
}
