/* Truncation, wrong arguments, error handlers, and the profiling interface. */
#include "traffic.h"

/* The call fails with that class, and its message names the function and holds the text. */
#define REFUSED(class, text, function, ...)                                                        \
    refused(__LINE__, #function, function(__VA_ARGS__), class, text)

static void refused(int line, const char *function, int code, int class, const char *text)
{
    check_error(__FILE__, line, function, code, class, function);
    check_error(__FILE__, line, function, code, class, text);
}

enum arrival { POSTED_FIRST, ARRIVED_FIRST, MATCHED_FIRST, BLOCKING, ARRIVALS };

static int receive_too_little(struct ring ring, enum arrival arrival, int bytes, char *inbox,
                              int count, MPI_Datatype type)
{
    MPI_Request receive, send;
    MPI_Message message;
    MPI_Status status;
    if (arrival == POSTED_FIRST)
        MPI_Irecv(inbox, count, type, ring.previous, 1, ring.comm, &receive);
    MPI_Barrier(ring.comm);
    send = send_next(ring, 1, bytes);
    if (arrival == ARRIVED_FIRST)
        MPI_Probe(ring.previous, 1, ring.comm, MPI_STATUS_IGNORE);
    if (arrival == MATCHED_FIRST)
        MPI_Mprobe(ring.previous, 1, ring.comm, &message, MPI_STATUS_IGNORE);
    const int code = arrival == POSTED_FIRST ? MPI_Wait(&receive, &status)
                     : arrival == MATCHED_FIRST
                         ? MPI_Mrecv(inbox, count, type, &message, &status)
                         : MPI_Recv(inbox, count, type, ring.previous, 1, ring.comm, &status);
    CHECK(status.MPI_SOURCE == ring.previous && status.MPI_TAG == 1);
    finish(&send);

    /* The rest of the message is gone, and the next one is whole. */
    send = send_next(ring, 2, SHORT);
    RECEIVE_PREVIOUS(ring, ring.previous, MPI_ANY_TAG, 2, SHORT);
    finish(&send);
    return code;
}

static void truncation_stays_in_the_buffer(struct ring ring)
{
    static const int sizes[] = {2, SHORT, 70, 1000, 20011, LONG};
    for (int i = 0; i < LENGTH(sizes); i++) {
        const int rooms[] = {0, 1, sizes[i] / 2, sizes[i] - 1};
        for (int turn = 0; turn < LENGTH(rooms) * ARRIVALS; turn++) {
            const int room = rooms[turn / ARRIVALS];
            char *inbox = new_inbox(sizes[i]), length[16];
            snprintf(length, sizeof length, "%d", sizes[i]);
            CHECK_ERROR(receive_too_little(ring, turn % ARRIVALS, sizes[i], inbox, room, MPI_BYTE),
                        MPI_ERR_TRUNCATE, length);
            CHECK_INBOX(inbox, sizes[i], 1, room);
        }
    }
}

static void truncation_spares_the_gaps(struct ring ring)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    for (int turn = 0; turn < 2 * ARRIVALS; turn++) {
        const int bytes = turn < ARRIVALS ? SHORT : LONG, room = bytes / 3;
        char *inbox = new_inbox(2 * bytes);
        CHECK_ERROR(receive_too_little(ring, turn % ARRIVALS, bytes, inbox, room, spaced),
                    MPI_ERR_TRUNCATE, "");
        const char *sent = payload(1, bytes);
        for (int i = 0; i < room; i++) {
            CHECK(inbox[2 * i] == sent[i]);
            inbox[2 * i] = (char)UNTOUCHED;
        }
        CHECK_INBOX(inbox, 2 * bytes, 0, 0);
    }
    MPI_Type_free(&spaced);
}

static void truncation_in_an_exchange(struct ring ring)
{
    char *inbox = new_inbox(LONG);
    REFUSED(MPI_ERR_TRUNCATE, "", MPI_Sendrecv, payload(1, LONG), LONG, MPI_BYTE, ring.next, 1,
            inbox, SHORT, MPI_BYTE, ring.previous, 1, ring.comm, MPI_STATUS_IGNORE);
    MPI_Request request;
    MPI_Isendrecv(payload(1, LONG), LONG, MPI_BYTE, ring.next, 1, inbox, SHORT, MPI_BYTE,
                  ring.previous, 1, ring.comm, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "");
    CHECK_INBOX(inbox, LONG, 1, SHORT);
}

static void truncation_is_blamed_on_the_call_that_reports_it(struct ring ring)
{
    char inbox;
    MPI_Request request;
    MPI_Irecv(&inbox, 1, MPI_BYTE, ring.previous, 1, ring.comm, &request);
    MPI_Ssend(payload(1, SHORT), SHORT, MPI_BYTE, ring.next, 1, ring.comm);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, ring.next, 2, NULL, 0, MPI_BYTE, ring.previous, 2, ring.comm,
                 MPI_STATUS_IGNORE);
    REFUSED(MPI_ERR_TRUNCATE, "", MPI_Wait, &request, MPI_STATUS_IGNORE);
}

enum { RECEIVES = 3, FAILING = 1 };

/* The receives are complete, and the middle one was too short. */
static void complete_receives(struct ring ring, MPI_Request requests[RECEIVES])
{
    static char inboxes[RECEIVES][SHORT];
    for (int i = 0; i < RECEIVES; i++)
        MPI_Irecv(inboxes[i], i == FAILING ? 1 : SHORT, MPI_BYTE, ring.previous, i, ring.comm,
                  &requests[i]);
    for (int i = 0; i < RECEIVES; i++)
        MPI_Ssend(payload(i, SHORT), SHORT, MPI_BYTE, ring.next, i, ring.comm);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, ring.next, RECEIVES, NULL, 0, MPI_BYTE, ring.previous, RECEIVES,
                 ring.comm, MPI_STATUS_IGNORE);
}

static void errors_in_statuses(struct ring ring)
{
    for (int call = 0; call < 4; call++) {
        MPI_Request requests[RECEIVES];
        MPI_Status statuses[RECEIVES];
        int flag, count = RECEIVES, indices[RECEIVES] = {0, 1, 2};
        complete_receives(ring, requests);
        SPOIL(statuses);
        CHECK_ERROR(call == 0   ? MPI_Waitall(RECEIVES, requests, statuses)
                    : call == 1 ? MPI_Testall(RECEIVES, requests, &flag, statuses)
                    : call == 2 ? MPI_Waitsome(RECEIVES, requests, &count, indices, statuses)
                                : MPI_Testsome(RECEIVES, requests, &count, indices, statuses),
                    MPI_ERR_IN_STATUS, "");
        CHECK_EQUAL(count, RECEIVES);
        for (int i = 0; i < RECEIVES; i++) {
            MPI_Request *request = &requests[indices[i]];
            if (indices[i] == FAILING)
                CHECK_ERROR(statuses[i].MPI_ERROR, MPI_ERR_TRUNCATE, "");
            else if (statuses[i].MPI_ERROR == MPI_ERR_PENDING)
                finish(request);
            else
                CHECK_EQUAL(statuses[i].MPI_ERROR, MPI_SUCCESS);
            CHECK(*request == MPI_REQUEST_NULL);
        }
    }
}

static void one_error_is_returned_directly(struct ring ring)
{
    MPI_Request requests[RECEIVES];
    int index, flag;
    for (int blocking = 0; blocking < 2; blocking++) {
        complete_receives(ring, requests);
        finish(&requests[0]);
        finish(&requests[2]);
        CHECK_ERROR(blocking ? MPI_Waitany(RECEIVES, requests, &index, MPI_STATUS_IGNORE)
                             : MPI_Testany(RECEIVES, requests, &index, &flag, MPI_STATUS_IGNORE),
                    MPI_ERR_TRUNCATE, "");
        CHECK(index == FAILING && requests[FAILING] == MPI_REQUEST_NULL);
    }
}

static int handled, handled_code;
static MPI_Comm handled_comm;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    handled++;
    handled_comm = *comm;
    handled_code = *code;
}

/* A request's failure goes, once, to the handler of its own communicator. */
static void handler_of_the_request(struct ring ring)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Request requests[RECEIVES];
    MPI_Comm_dup(ring.comm, &comm);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    complete_receives(ring_of(comm), requests);
    CHECK_ERROR(MPI_Wait(&requests[FAILING], MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "");
    MPI_Waitall(RECEIVES, requests, MPI_STATUSES_IGNORE);
    CHECK(handled == 1 && handled_comm == comm);
    CHECK_ERROR(handled_code, MPI_ERR_TRUNCATE, "");

    complete_receives(ring_of(comm), requests);
    CHECK_ERROR(MPI_Waitall(RECEIVES, requests, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS, "");
    CHECK(handled == 2 && handled_comm == comm);
    CHECK_ERROR(handled_code, MPI_ERR_TRUNCATE, "");
    MPI_Waitall(RECEIVES, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&comm);
}

static void wrong_envelopes(struct ring ring)
{
    int x = 0, flag;
    MPI_Request request;
    MPI_Message message;
    MPI_Status s;
    char beyond[32];
    snprintf(beyond, sizeof beyond, "dest is %d", ring.size);
    REFUSED(MPI_ERR_RANK, beyond, MPI_Send, &x, 1, MPI_INT, ring.size, 0, WORLD);
    REFUSED(MPI_ERR_RANK, "dest is -77", MPI_Issend, &x, 1, MPI_INT, -77, 0, WORLD, &request);
    REFUSED(MPI_ERR_RANK, "dest is", MPI_Ssend, &x, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD);
    REFUSED(MPI_ERR_RANK, "source is 99", MPI_Recv, &x, 1, MPI_INT, 99, 0, WORLD, &s);
    REFUSED(MPI_ERR_RANK, "source is 99", MPI_Iprobe, 99, 0, WORLD, &flag, &s);
    REFUSED(MPI_ERR_RANK, "source is 1", MPI_Mprobe, 1, 0, MPI_COMM_SELF, &message, &s);
    REFUSED(MPI_ERR_TAG, "tag is -9", MPI_Send_init, &x, 1, MPI_INT, 0, -9, WORLD, &request);
    REFUSED(MPI_ERR_TAG, "tag is", MPI_Send, &x, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD);
    REFUSED(MPI_ERR_TAG, "tag is -9", MPI_Probe, 0, -9, WORLD, &s);
    REFUSED(MPI_ERR_TAG, "recvtag is -9", MPI_Sendrecv, &x, 1, MPI_INT, 0, 0, &flag, 1, MPI_INT, 0,
            -9, WORLD, &s);
    REFUSED(MPI_ERR_COMM, "comm is MPI_COMM_NULL", MPI_Send, &x, 1, MPI_INT, 0, 0, MPI_COMM_NULL);

    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    REFUSED(MPI_ERR_COMM, "comm is 0x", MPI_Recv, &x, 1, MPI_INT, 0, 0, stale, &s);
    MPI_Barrier(WORLD);
    CHECK(!anything_waits(WORLD));
}

static void wrong_data(struct ring ring)
{
    int x = 0;
    MPI_Request request;
    MPI_Datatype raw;
    MPI_Type_contiguous(1, MPI_INT, &raw);
    REFUSED(MPI_ERR_COUNT, "count is -3", MPI_Send, &x, -3, MPI_INT, 0, 0, WORLD);
    REFUSED(MPI_ERR_COUNT, "count is -5000000000", MPI_Irecv_c, &x, -5000000000, MPI_INT, 0, 0,
            WORLD, &request);
    REFUSED(MPI_ERR_COUNT, "4611686018427387904", MPI_Send_c, &x, (MPI_Count)1 << 62, MPI_INT, 0, 0,
            WORLD);
    CHECK(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, 0, 0, NULL, 0, MPI_DATATYPE_NULL, 0, 0,
                       MPI_COMM_SELF, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    REFUSED(MPI_ERR_TYPE, "datatype is MPI_DATATYPE_NULL", MPI_Rsend, &x, 1, MPI_DATATYPE_NULL, 0,
            0, WORLD);
    REFUSED(MPI_ERR_TYPE, "datatype is not committed", MPI_Isend, &x, 1, raw, 0, 0, WORLD,
            &request);
    REFUSED(MPI_ERR_BUFFER, "buf is NULL", MPI_Send, NULL, 1, MPI_INT, 0, 0, WORLD);
    REFUSED(MPI_ERR_BUFFER, "buf is MPI_IN_PLACE", MPI_Irecv, MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD,
            &request);
    REFUSED(MPI_ERR_ARG, "request is NULL", MPI_Irecv, &x, 1, MPI_INT, 0, 0, WORLD, NULL);
    REFUSED(MPI_ERR_ARG, "size is -1", MPI_Buffer_attach, &x, -1);
    MPI_Type_free(&raw);
}

static void wrong_requests(struct ring ring)
{
    int x = 0;
    MPI_Status s;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    REFUSED(MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL", MPI_Start, &request);
    REFUSED(MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL", MPI_Cancel, &request);
    REFUSED(MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL", MPI_Request_free, &request);
    REFUSED(MPI_ERR_REQUEST, "message is MPI_MESSAGE_NULL", MPI_Mrecv, &x, 1, MPI_INT, &message,
            &s);
    REFUSED(MPI_ERR_COUNT, "count is -1", MPI_Waitall, -1, &request, &s);
    REFUSED(MPI_ERR_ARG, "request is NULL", MPI_Wait, NULL, &s);
    REFUSED(MPI_ERR_ARG, "flag is NULL", MPI_Test, &request, NULL, &s);

    MPI_Recv_init(&x, 1, MPI_INT, ring.rank, 0, WORLD, &request);
    MPI_Start(&request);
    REFUSED(MPI_ERR_REQUEST, "active", MPI_Start, &request);
    MPI_Cancel(&request);
    finish(&request);
    MPI_Request_free(&request);

    MPI_Irecv(&x, 1, MPI_INT, ring.rank, 0, WORLD, &request);
    REFUSED(MPI_ERR_REQUEST, "persistent", MPI_Start, &request);
    REFUSED(MPI_ERR_REQUEST, "request", MPI_Grequest_complete, request);
    MPI_Request stale[] = {MPI_REQUEST_NULL, request};
    MPI_Cancel(&request);
    finish(&request);
    REFUSED(MPI_ERR_REQUEST, "request is 0x", MPI_Wait, &stale[1], &s);
    REFUSED(MPI_ERR_REQUEST, "array_of_requests[1] is 0x", MPI_Waitall, 2, stale,
            MPI_STATUSES_IGNORE);
}

static void one_request_given_twice(struct ring ring)
{
    for (int call = 0; call < 3; call++) {
        int x = 0, count, indices[2];
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(&x, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
        requests[1] = requests[0];
        CHECK_ERROR(call == 0   ? MPI_Waitall(2, requests, statuses)
                    : call == 1 ? MPI_Testall(2, requests, &count, statuses)
                                : MPI_Waitsome(2, requests, &count, indices, statuses),
                    MPI_ERR_IN_STATUS, "");
        CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_REQUEST, "twice");
        for (int i = 0; i < 2; i++)
            MPI_Irecv(&x, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[i]);
        CHECK(requests[0] != requests[1]);
        MPI_Waitall(2, requests, statuses);
    }
}

static int intercepted;

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    intercepted++;
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

/* A profiler sees the program's own calls, and none that the library makes on its behalf. */
static void interception(struct ring ring)
{
    int x = ring.rank;
    MPI_Request request;
    intercepted = 0;
    MPI_Isendrecv_replace(&x, 1, MPI_INT, ring.next, 0, ring.previous, 0, WORLD, &request);
    finish(&request);
    MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_INT, MPI_MAX, WORLD);
    request = send_next(ring, 1, SHORT);
    RECEIVE_PREVIOUS(ring, ring.previous, 1, 1, SHORT);
    PMPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(intercepted == 1 && x == ring.size - 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    RUN_ON_ENDS(truncation_stays_in_the_buffer, truncation_spares_the_gaps,
                truncation_in_an_exchange, one_error_is_returned_directly, handler_of_the_request);
    RUN_ON_ALL(truncation_is_blamed_on_the_call_that_reports_it, errors_in_statuses, interception);
    /* Only now, so that an error above which went to the wrong handler was fatal. */
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    RUN_ON_ALL(wrong_envelopes, wrong_data, wrong_requests, one_request_given_twice);
    MPI_Finalize();
    return 0;
}
