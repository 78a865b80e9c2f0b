/* Usage: stopped_sender [allocated]
 * Rank 0 starts long sends, of private memory or MPI_Alloc_mem's, and stops. Rank 1 receives them,
 * and only then lets it go on. */
#include "stopped.h"
#include "traffic.h"

enum { WHOLE, TRUNCATED, SCATTERED, LATE, SENDS };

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

/* The first lies across two of the views in which the node's file is read. */
static const char *allocated_copy(const char *data, int bytes)
{
    enum { VIEW = 64 << 20 };
    static char *memory;
    static size_t used = VIEW - LONGEST / 2;
    if (!memory)
        MPI_Alloc_mem(2 * (MPI_Aint)VIEW, MPI_INFO_NULL, &memory);
    used += bytes + 1;
    return memcpy(memory + used - bytes, data, bytes);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const struct ring ring = ring_of(WORLD);
    const int pid = pid_of(0);
    if (ring.rank == 0) {
        MPI_Request sends[SENDS];
        for (int tag = 0; tag < SENDS; tag++) {
            const int bytes = tag == WHOLE ? LONGEST : LONG;
            const char *data = payload(tag, bytes);
            MPI_Isend(argc > 1 ? allocated_copy(data, bytes) : data, bytes, MPI_BYTE, 1, tag, WORLD,
                      &sends[tag]);
        }
        raise(SIGSTOP);
        MPI_Waitall(SENDS, sends, MPI_STATUSES_IGNORE);
    } else {
        await_stop(pid);
        receive_all(ring);
        kill(pid, SIGCONT);
    }
    MPI_Finalize();
}
