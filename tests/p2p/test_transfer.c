/* Every way to send, at every size and in every layout, delivers the right bytes. */
#include "traffic.h"

#include <unistd.h>

enum { TAG = 7, SLACK = 40 };

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* One of the two functions is set. */
struct mode {
    blocking_send *blocking;
    request_send *starting;
    bool persistent, needs_receive;
};

/* Gives a large-count function the signature of the ordinary one. */
#define BLOCKING_C(name)                                                                           \
    static int name##_large(const void *data, int count, MPI_Datatype type, int dest, int tag,     \
                            MPI_Comm comm)                                                         \
    {                                                                                              \
        return MPI_##name##_c(data, count, type, dest, tag, comm);                                 \
    }
#define STARTING_C(name)                                                                           \
    static int name##_large(const void *data, int count, MPI_Datatype type, int dest, int tag,     \
                            MPI_Comm comm, MPI_Request *request)                                   \
    {                                                                                              \
        return MPI_##name##_c(data, count, type, dest, tag, comm, request);                        \
    }
#define LARGE_FORMS(blocking, nonblocking)                                                         \
    BLOCKING_C(blocking) STARTING_C(nonblocking) STARTING_C(blocking##_init)
#define MODES(plain, nonblocking, ready)                                                           \
    {MPI_##plain, NULL, false, true}, {plain##_large, NULL, false, true},                          \
        {NULL, MPI_##nonblocking, false, ready}, {NULL, nonblocking##_large, false, ready},        \
        {NULL, MPI_##plain##_init, true, ready}, {NULL, plain##_init_large, true, ready},

LARGE_FORMS(Send, Isend)
LARGE_FORMS(Ssend, Issend)
LARGE_FORMS(Bsend, Ibsend)
LARGE_FORMS(Rsend, Irsend)

static const struct mode modes[] = {MODES(Send, Isend, false) MODES(Ssend, Issend, false)
                                        MODES(Bsend, Ibsend, false) MODES(Rsend, Irsend, true)};
static const struct mode send_mode = {.blocking = MPI_Send}, isend_mode = {.starting = MPI_Isend};

static MPI_Request begin_send(struct mode mode, const char *data, int bytes, int dest,
                              MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK(mode.blocking || mode.starting);
    if (mode.blocking)
        mode.blocking(data, bytes, MPI_BYTE, dest, TAG, comm);
    else
        mode.starting(data, bytes, MPI_BYTE, dest, TAG, comm, &request);
    if (mode.persistent)
        MPI_Start(&request);
    return request;
}

static void end_send(struct mode mode, MPI_Request request)
{
    finish(&request);
    if (mode.persistent)
        MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL);
}

static void receive_posted_first(struct ring ring, struct mode mode, int bytes)
{
    char *inbox = new_inbox(bytes + SLACK), *message = new_message(bytes + ring.rank, bytes);
    MPI_Request receive;
    MPI_Status status;
    MPI_Irecv(inbox, bytes + SLACK, MPI_BYTE, ring.previous, TAG, ring.comm, &receive);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, ring.previous, 0, NULL, 0, MPI_BYTE, ring.next, 0, ring.comm,
                 MPI_STATUS_IGNORE);
    end_send(mode, begin_send(mode, message, bytes, ring.next, ring.comm));
    discard(message, bytes);
    MPI_Wait(&receive, &status);
    CHECK_STATUS(&status, ring.previous, TAG, bytes);
    CHECK_INBOX(inbox, bytes + SLACK, bytes + ring.previous, bytes);
}

static void message_arrives_first(struct ring ring, struct mode mode, int bytes)
{
    char *inbox = new_inbox(bytes), *message = new_message(bytes + ring.rank, bytes);
    MPI_Status status;
    MPI_Request send = begin_send(mode, message, bytes, ring.next, ring.comm);
    MPI_Probe(ring.previous, TAG, ring.comm, &status);
    CHECK_STATUS(&status, ring.previous, TAG, bytes);
    MPI_Recv_c(inbox, bytes, MPI_BYTE, ring.previous, TAG, ring.comm, &status);
    CHECK_STATUS(&status, ring.previous, TAG, bytes);
    CHECK_INBOX(inbox, bytes, bytes + ring.previous, bytes);
    end_send(mode, send);
    discard(message, bytes);
}

/* Blocking calls on both sides, which may take a path with no request. */
static void there_and_back(struct ring ring, int bytes)
{
    char *inbox = new_inbox(bytes);
    if (ring.rank == 0)
        MPI_Send(payload(bytes, bytes), bytes, MPI_BYTE, ring.next, TAG, ring.comm);
    MPI_Recv(inbox, bytes, MPI_BYTE, ring.previous, TAG, ring.comm, MPI_STATUS_IGNORE);
    if (ring.rank != 0)
        MPI_Send(inbox, bytes, MPI_BYTE, ring.next, TAG, ring.comm);
    CHECK_INBOX(inbox, bytes, bytes, bytes);
}

static void try_size(struct ring ring, int bytes)
{
    receive_posted_first(ring, send_mode, bytes);
    message_arrives_first(ring, isend_mode, bytes);
    if (ring.size > 1)
        there_and_back(ring, bytes);
}

/* Protocols switch at powers of two, with or without room for a header. */
static void all_sizes(struct ring ring)
{
    static const int offsets[] = {-64, -33, -32, -31, -8, -1, 0, 1};
    for (int bytes = 0; bytes <= 130; bytes++)
        try_size(ring, bytes);
    for (int power = 256; power <= 256 << 10; power *= 2) {
        for (int i = 0; i < LENGTH(offsets); i++)
            try_size(ring, power + offsets[i]);
        try_size(ring, power / 2 * 3 + 5);
    }
    try_size(ring, 1 << 20);
    try_size(ring, (4 << 20) + 4099);
}

/* One way only, so that the sender runs out of bounce buffers. */
static void try_address(struct ring ring, int shift, int bytes)
{
    if (ring.rank == 0) {
        MPI_Send(payload(shift, bytes), bytes, MPI_BYTE, ring.next, TAG, ring.comm);
        return;
    }
    char *inbox = new_inbox(shift + bytes);
    MPI_Recv(inbox + shift, bytes, MPI_BYTE, 0, TAG, ring.comm, MPI_STATUS_IGNORE);
    CHECK(is_untouched(inbox, shift));
    memmove(inbox, inbox + shift, bytes);
    memset(inbox + bytes, UNTOUCHED, shift);
    CHECK_INBOX(inbox, shift + bytes, shift, bytes);
}

/* Copies go by whole cache lines, and the longest use non-temporal stores. */
static void odd_addresses(struct ring ring)
{
    static const int sizes[] = {33, 63, 64, 88, 89, 129, 4096 + 65, 20000};
    if (ring.size != 2)
        return;
    for (int shift = 0; shift < 64; shift++)
        for (int i = 0; i < LENGTH(sizes); i++)
            try_address(ring, shift, sizes[i]);
    try_address(ring, 5, LONGEST - 3);
}

static void try_modes(struct ring ring, int bytes)
{
    for (int i = 0; i < LENGTH(modes); i++) {
        receive_posted_first(ring, modes[i], bytes);
        if (!modes[i].needs_receive)
            message_arrives_first(ring, modes[i], bytes);
    }
}

static void all_modes_short(struct ring ring)
{
    try_modes(ring, 0);
    try_modes(ring, SHORT);
}

static void all_modes_longer(struct ring ring)
{
    try_modes(ring, 5003);
    try_modes(ring, LONG);
}

static void synchronous_send_waits_for_the_receive(struct ring ring)
{
    for (int bytes = 0; bytes <= SHORT; bytes += SHORT) {
        MPI_Request send;
        MPI_Issend(payload(TAG, bytes), bytes, MPI_BYTE, ring.next, TAG, ring.comm, &send);
        MPI_Probe(ring.previous, TAG, ring.comm, MPI_STATUS_IGNORE);
        MPI_Barrier(ring.comm);
        CHECK(!is_complete(send));
        MPI_Barrier(ring.comm);
        RECEIVE_PREVIOUS(ring, ring.previous, TAG, TAG, bytes);
        finish(&send);
    }
}

/* `bytes` in blocks, with `gap` bytes after each. */
struct layout {
    int block, gap;
};

static int span_of(struct layout layout, int bytes)
{
    return bytes / layout.block * (layout.block + layout.gap);
}

static MPI_Datatype type_of(struct layout layout, int bytes)
{
    MPI_Datatype type;
    MPI_Type_vector(bytes / layout.block, layout.block, layout.block + layout.gap, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static char *spread(struct layout layout, int seed, int bytes)
{
    char *data = new_inbox(span_of(layout, bytes));
    const char *packed = payload(seed, bytes);
    for (int at = 0; at < bytes; at += layout.block)
        memcpy(data + span_of(layout, at), packed + at, layout.block);
    return data;
}

static void try_layouts(struct ring ring, struct layout from, struct layout to, int bytes,
                        bool arrives_first)
{
    const int span = span_of(to, bytes);
    char *message = spread(from, ring.rank, bytes), *inbox = new_inbox(span);
    char *expected = spread(to, ring.previous, bytes);
    MPI_Datatype from_type = type_of(from, bytes), to_type = type_of(to, bytes);
    MPI_Request requests[2];
    if (!arrives_first)
        MPI_Irecv_c(inbox, 1, to_type, ring.previous, TAG, ring.comm, &requests[1]);
    MPI_Isend(message, 1, from_type, ring.next, TAG, ring.comm, &requests[0]);
    if (arrives_first) {
        MPI_Probe(ring.previous, TAG, ring.comm, MPI_STATUS_IGNORE);
        MPI_Irecv(inbox, 1, to_type, ring.previous, TAG, ring.comm, &requests[1]);
    }
    /* An operation keeps its datatype alive. */
    MPI_Type_free(&from_type);
    MPI_Type_free(&to_type);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_THAT(memcmp(inbox - GUARD, expected - GUARD, span + 2 * GUARD) == 0,
               "%d bytes from blocks of %d to blocks of %d", bytes, from.block, to.block);
    discard(message, 0);
    discard(inbox, 0);
    discard(expected, 0);
}

/* Odd blocks straddle the pieces in which a transport moves a long message. */
static void scattered_data(struct ring ring)
{
    static const struct layout layouts[] = {{24, 0}, {8, 8}, {3, 2}, {24, 41}};
    static const int sizes[] = {24, 24 * 3, 24 * 41, 24 * 701, 24 * 12007};
    int turn = 0;
    for (int size = 0; size < LENGTH(sizes); size++)
        for (int from = 0; from < LENGTH(layouts); from++, turn++)
            for (int to = 0; to < LENGTH(layouts); to++)
                try_layouts(ring, layouts[from], layouts[to], sizes[size], (turn + size + to) % 2);
}

static void absolute_addresses(struct ring ring)
{
    int first = ring.rank, second = -ring.rank, got[2];
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(&second, &addresses[0]);
    MPI_Get_address(&first, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv_c(MPI_BOTTOM, 1, type, ring.next, TAG, got, 2, MPI_INT, ring.previous, TAG,
                   ring.comm, MPI_STATUS_IGNORE);
    CHECK(got[0] == -ring.previous && got[1] == ring.previous);
    MPI_Type_free(&type);
}

static void swap_in_place(struct ring ring, int form, char *data, MPI_Datatype type)
{
    MPI_Request request;
    MPI_Status status;
    const int to = ring.next, from = ring.previous;
    if (form == 0)
        MPI_Sendrecv_replace(data, 1, type, to, TAG, from, TAG, ring.comm, &status);
    else if (form == 1)
        MPI_Sendrecv_replace_c(data, 1, type, to, TAG, from, MPI_ANY_TAG, ring.comm, &status);
    else if (form == 2)
        MPI_Isendrecv_replace(data, 1, type, to, TAG, from, TAG, ring.comm, &request);
    else
        MPI_Isendrecv_replace_c(data, 1, type, to, TAG, from, MPI_ANY_TAG, ring.comm, &request);
    if (form >= 2)
        MPI_Wait(&request, &status);
    int bytes;
    MPI_Type_size(type, &bytes);
    CHECK_STATUS(&status, from, TAG, bytes);
}

static void replace(struct ring ring)
{
    for (int i = 0; i < 16; i++) {
        const struct layout layout = {24, i & 4 ? 5 : 0};
        const int bytes = i & 8 ? 24 * 4001 : 24;
        char *data = spread(layout, ring.rank, bytes);
        char *expected = spread(layout, ring.previous, bytes);
        MPI_Datatype type = type_of(layout, bytes);
        swap_in_place(ring, i & 3, data, type);
        CHECK(memcmp(data, expected, span_of(layout, bytes) + GUARD) == 0);
        MPI_Type_free(&type);
        discard(data, 0);
        discard(expected, 0);
    }
}

/* Neighbours send different sizes, so the two halves of a call finish at different times. */
static void send_and_receive(struct ring ring)
{
    for (int form = 0; form < 3; form++) {
        const int out = (ring.rank + form) % 2 ? LONG : SHORT;
        const int in = (ring.previous + form) % 2 ? LONG : SHORT;
        char *message = new_message(ring.rank, out), *inbox = new_inbox(LONG);
        MPI_Request request;
        MPI_Status status;
        if (form == 0)
            MPI_Sendrecv(message, out, MPI_BYTE, ring.next, form, inbox, LONG, MPI_BYTE,
                         MPI_ANY_SOURCE, MPI_ANY_TAG, ring.comm, &status);
        else if (form == 1)
            MPI_Isendrecv(message, out, MPI_BYTE, ring.next, form, inbox, LONG, MPI_BYTE,
                          MPI_ANY_SOURCE, MPI_ANY_TAG, ring.comm, &request);
        else
            MPI_Isendrecv_c(message, out, MPI_BYTE, ring.next, form, inbox, LONG, MPI_BYTE,
                            ring.previous, form, ring.comm, &request);
        if (form > 0)
            MPI_Wait(&request, &status);
        discard(message, out);
        CHECK_STATUS(&status, ring.previous, form, in);
        CHECK_INBOX(inbox, LONG, ring.previous, in);
    }
}

static void null_process(struct ring ring)
{
    for (int i = 0; i < LENGTH(modes); i++)
        end_send(modes[i], begin_send(modes[i], payload(0, LONG), LONG, MPI_PROC_NULL, ring.comm));

    char *inbox = new_inbox(SHORT);
    MPI_Request requests[4];
    MPI_Status statuses[6];
    SPOIL(statuses);
    MPI_Irecv(inbox, SHORT, MPI_BYTE, MPI_PROC_NULL, TAG, ring.comm, &requests[0]);
    MPI_Recv_init(inbox, SHORT, MPI_BYTE, MPI_PROC_NULL, TAG, ring.comm, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Isendrecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, TAG, inbox, SHORT, MPI_BYTE, MPI_PROC_NULL, TAG,
                  ring.comm, &requests[2]);
    MPI_Isendrecv_replace(inbox, SHORT, MPI_BYTE, MPI_PROC_NULL, TAG, MPI_PROC_NULL, TAG, ring.comm,
                          &requests[3]);
    MPI_Waitall(4, requests, statuses);
    MPI_Request_free(&requests[1]);
    MPI_Recv(inbox, SHORT, MPI_BYTE, MPI_PROC_NULL, TAG, ring.comm, &statuses[4]);
    MPI_Sendrecv_replace(inbox, SHORT, MPI_BYTE, MPI_PROC_NULL, TAG, MPI_PROC_NULL, TAG, ring.comm,
                         &statuses[5]);
    for (int i = 0; i < LENGTH(statuses); i++)
        CHECK_FROM_NOBODY(&statuses[i]);
    CHECK_INBOX(inbox, SHORT, 0, 0);
    CHECK(!anything_waits(ring.comm));
}

static void to_self(struct ring ring)
{
    ring.next = ring.previous = ring.rank;
    all_modes_short(ring);
    message_arrives_first(ring, isend_mode, LONG);
    receive_posted_first(ring_of(MPI_COMM_SELF), send_mode, LONG);
}

/* Each pause outlasts the others' spinning, so they must be woken: by a message, by the answer to a
 * long or synchronous send, and by room in a full ring. */
static void sleepers_are_woken(struct ring ring)
{
    enum { PAUSE = 5000, BURST = 400, BYTES = 4000 };
    if (ring.rank == 0)
        usleep(PAUSE);
    if (ring.size == 1)
        return;
    there_and_back(ring, SHORT);
    if (ring.rank == 0) {
        MPI_Ssend(payload(TAG, LONG), LONG, MPI_BYTE, ring.next, TAG, ring.comm);
        for (int tag = 0; tag < BURST; tag++)
            MPI_Send(payload(tag, BYTES), BYTES, MPI_BYTE, ring.next, tag, ring.comm);
    } else if (ring.previous == 0) {
        usleep(PAUSE);
        RECEIVE_PREVIOUS(ring, 0, TAG, TAG, LONG);
        usleep(PAUSE);
        for (int tag = 0; tag < BURST; tag++)
            RECEIVE_PREVIOUS(ring, 0, MPI_ANY_TAG, tag, BYTES);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    RUN_ON_ALL(all_modes_short, synchronous_send_waits_for_the_receive, absolute_addresses,
               send_and_receive, null_process, to_self, sleepers_are_woken);
    RUN_ON_ENDS(all_sizes, odd_addresses, all_modes_longer, scattered_data, replace,
                sleepers_are_woken);
    MPI_Finalize();
    return 0;
}
