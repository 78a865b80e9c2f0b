/* departed [abruptly]
 *
 * Rank 0 ends its session and leaves by _exit, which does not end the job. Whatever rank 1 has with
 * it then, or starts later, must fail, except that messages which have arrived can be received.
 * Rank 1's operations with rank 2 go on.
 *
 * Ending a session finishes its sends. To leave in the middle of some, rank 0 `abruptly` only tells
 * mpiexec what the end of a session would. */
#include <unistd.h>

#include "p2p/traffic.h"

enum { BURST = 60, EAGER = 200000 };
enum tag { GO, IN_BURST, DELIVERED, ANNOUNCED, NEVER_SENT, NEVER_RECEIVED, FROM_ANOTHER };

#define CHECK_ABORTED(call) CHECK_ERROR(call, MPI_ERR_PROC_ABORTED, "rank 0 ")

static MPI_Session session;
static MPI_Comm comm;
static bool is_abrupt;
static int launcher;

static int bytes_in_burst(int place)
{
    return place ? EAGER : LONGEST;
}

static void end_session(void)
{
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static void leave(void)
{
    MPI_Request request;
    MPI_Recv(NULL, 0, MPI_BYTE, 1, GO, comm, MPI_STATUS_IGNORE);
    MPI_Send(payload(1, SHORT), SHORT, MPI_BYTE, 1, DELIVERED, comm);
    MPI_Psend_init(payload(0, 0), 2, SHORT, MPI_BYTE, 1, ANNOUNCED, comm, MPI_INFO_NULL, &request);
    MPI_Request_free(&request);
    if (is_abrupt)
        MPI_Isend(payload(2, LONGEST), LONGEST, MPI_BYTE, 1, ANNOUNCED, comm, &request);
    MPI_Ssend(NULL, 0, MPI_BYTE, 1, GO, comm);
    if (!is_abrupt) {
        end_session();
        _exit(0);
    }
    dprintf(launcher, "cmd=set_state state=inactive\n");
    CHECK(read(launcher, (char[100]){0}, 100) > 0);
    for (int i = 0; i < BURST; i++)
        MPI_Isend(payload(i, 0), bytes_in_burst(i), MPI_BYTE, 1, IN_BURST, comm, &request);
    _exit(0);
}

/* Each has come whole, or fails. */
static void check_burst(MPI_Request *requests, char **inboxes)
{
    for (int i = 0; i < BURST; i++) {
        if (i >= BURST / 4)
            MPI_Irecv(inboxes[i] = new_inbox(EAGER), EAGER, MPI_BYTE, 0, IN_BURST, comm,
                      &requests[i]);
        int rc = MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        if (rc == MPI_SUCCESS && is_abrupt)
            CHECK_INBOX(inboxes[i], bytes_in_burst(i), i, bytes_in_burst(i));
        else
            CHECK_ABORTED(rc);
    }
}

/* Its send halves fail, though their receives succeed. */
static void check_exchanges(char *inbox)
{
    MPI_Request request;
    CHECK_ABORTED(MPI_Sendrecv(inbox, SHORT, MPI_BYTE, 0, NEVER_RECEIVED, NULL, 0, MPI_BYTE,
                               MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE));
    CHECK_ABORTED(MPI_Sendrecv_replace(inbox, SHORT, MPI_BYTE, 0, NEVER_RECEIVED, MPI_PROC_NULL, 0,
                                       comm, MPI_STATUS_IGNORE));
    MPI_Psend_init(inbox, 1, SHORT, MPI_BYTE, 0, NEVER_RECEIVED, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Pready(0, request);
    CHECK_ABORTED(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Request_free(&request);
}

/* One whose handshake came before the rank left, and one whose handshake never comes. */
static void check_partitioned_receives(char *inbox)
{
    static const enum tag tags[] = {ANNOUNCED, NEVER_SENT};
    for (int i = 0; i < LENGTH(tags); i++) {
        MPI_Request request;
        MPI_Precv_init(inbox, 2, SHORT, MPI_BYTE, 0, tags[i], comm, MPI_INFO_NULL, &request);
        for (int round = 0; round < 2; round++) {
            MPI_Start(&request);
            int rc = MPI_SUCCESS;
            for (int flag = 0; !flag && rc == MPI_SUCCESS;)
                rc = MPI_Parrived(request, 0, &flag);
            CHECK_ABORTED(rc);
            CHECK_ABORTED(MPI_Wait(&request, MPI_STATUS_IGNORE));
        }
        MPI_Request_free(&request);
    }
}

static void check_later_calls(char *inbox)
{
    MPI_Status status;
    MPI_Message message;
    MPI_Request request;
    int flag;
    CHECK_ABORTED(MPI_Recv(inbox, SHORT, MPI_BYTE, 0, NEVER_SENT, comm, &status));
    CHECK_ABORTED(MPI_Probe(0, NEVER_SENT, comm, &status));
    CHECK_ABORTED(MPI_Iprobe(0, NEVER_SENT, comm, &flag, &status));
    CHECK_ABORTED(MPI_Mprobe(0, NEVER_SENT, comm, &message, &status));
    CHECK_ABORTED(MPI_Send(inbox, SHORT, MPI_BYTE, 0, NEVER_RECEIVED, comm));
    CHECK_ABORTED(MPI_Ssend(inbox, SHORT, MPI_BYTE, 0, NEVER_RECEIVED, comm));
    CHECK_ABORTED(MPI_Send(inbox, LONG, MPI_BYTE, 0, NEVER_RECEIVED, comm));
    if (is_abrupt)
        CHECK_ABORTED(MPI_Recv(inbox, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, ANNOUNCED, comm, &status));
    CHECK_EQUAL(MPI_Recv_init(inbox, SHORT, MPI_BYTE, 0, NEVER_SENT, comm, &request), MPI_SUCCESS);
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(MPI_Start(&request), MPI_SUCCESS);
        CHECK_ABORTED(MPI_Wait(&request, &status));
    }
    MPI_Request_free(&request);
}

/* A network library notices the loss only by an operation that fails, so this keeps sending. */
static void await_failure(MPI_Request *request)
{
    for (int flag = 0, rc; !flag; usleep(1000)) {
        MPI_Request probe;
        MPI_Isend(NULL, 0, MPI_BYTE, 0, NEVER_RECEIVED, comm, &probe);
        MPI_Request_free(&probe);
        rc = MPI_Test(request, &flag, MPI_STATUS_IGNORE);
        if (flag || rc != MPI_SUCCESS)
            CHECK_ABORTED(rc);
    }
}

static void stay(void)
{
    char *inbox = new_inbox(LONGEST), *other = new_inbox(SHORT);
    MPI_Request receive, sends[2], wild, burst[BURST];
    char *inboxes[BURST];
    for (int i = 0; i < BURST / 4; i++)
        MPI_Irecv(inboxes[i] = new_inbox(bytes_in_burst(i)), bytes_in_burst(i), MPI_BYTE, 0,
                  IN_BURST, comm, &burst[i]);
    MPI_Irecv(inbox, SHORT, MPI_BYTE, 0, NEVER_SENT, comm, &receive);
    MPI_Irecv(other, SHORT, MPI_BYTE, MPI_ANY_SOURCE, FROM_ANOTHER, comm, &wild);
    MPI_Send(NULL, 0, MPI_BYTE, 0, GO, comm);
    MPI_Issend(payload(0, SHORT), SHORT, MPI_BYTE, 0, NEVER_RECEIVED, comm, &sends[0]);
    MPI_Isend(payload(0, LONG), LONG, MPI_BYTE, 0, NEVER_RECEIVED, comm, &sends[1]);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, GO, comm, MPI_STATUS_IGNORE);
    await_failure(&receive);
    for (int i = 0; i < 2; i++)
        CHECK_ABORTED(MPI_Wait(&sends[i], MPI_STATUS_IGNORE));
    check_burst(burst, inboxes);
    check_later_calls(inbox);
    check_exchanges(inbox);
    check_partitioned_receives(inbox);
    CHECK_EQUAL(MPI_Probe(0, DELIVERED, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Recv(inbox, SHORT, MPI_BYTE, 0, DELIVERED, comm, MPI_STATUS_IGNORE),
                MPI_SUCCESS);
    CHECK_INBOX(inbox, LONGEST, 1, SHORT);
    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_BYTE, 2, GO, comm), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Wait(&wild, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_INBOX(other, SHORT, 3, SHORT);
}

int main(int argc, char **argv)
{
    is_abrupt = argc > 1;
    const char *fd = getenv("PMI_FD");
    CHECK(fd);
    launcher = atoi(fd);
    payload(0, LONGEST);
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "departed", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    int rank = ring_of(comm).rank;
    if (rank == 0)
        leave();
    if (rank == 1) {
        stay();
    } else {
        CHECK_EQUAL(MPI_Recv(NULL, 0, MPI_BYTE, 1, GO, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_EQUAL(MPI_Send(payload(3, SHORT), SHORT, MPI_BYTE, 1, FROM_ANOTHER, comm),
                    MPI_SUCCESS);
    }
    end_session();
    puts("done");
    return 0;
}
