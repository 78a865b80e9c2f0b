/* Messages with known content, and a ring to pass them round. A ring of one rank sends to itself.
 */
#pragma once

#include "check.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define WORLD MPI_COMM_WORLD

/* SHORT is sent before its receive is posted, by any MPI; LONG is not. */
enum { SHORT = 24, LONG = 300007, LONGEST = 9 << 20, SEEDS = 65521, GUARD = 64, UNTOUCHED = 0xa5 };

/* Each seed gives other bytes, at another alignment. Not for several threads until it has grown. */
static inline const char *payload(int seed, size_t bytes)
{
    static uint32_t pool[(LONGEST + SEEDS) / sizeof(uint32_t) + 1];
    static uint64_t state;
    static size_t filled;
    CHECK(bytes <= LONGEST);
    for (; filled * sizeof *pool < bytes + SEEDS; filled++)
        pool[filled] = (uint32_t)random_below(&state, INT32_MAX);
    return (const char *)pool + (unsigned)seed % SEEDS;
}

/* Room for a message, between guard bytes. */
static inline char *new_inbox(size_t bytes)
{
    char *block = malloc(bytes + 2 * GUARD);
    CHECK(block);
    return (char *)memset(block, UNTOUCHED, bytes + 2 * GUARD) + GUARD;
}

static inline char *new_message(int seed, size_t bytes)
{
    return memcpy(new_inbox(bytes), payload(seed, bytes), bytes);
}

/* Overwrites the message first, so that a send which still reads it delivers wrong bytes. */
static inline void discard(char *message, size_t bytes)
{
    explicit_bzero(message, bytes);
    free(message - GUARD);
}

static inline bool is_untouched(const char *data, size_t bytes)
{
    return bytes == 0 || (data[0] == (char)UNTOUCHED && memcmp(data, data + 1, bytes - 1) == 0);
}

/* An inbox of `room` bytes holds that message and nothing else. Frees the inbox. */
#define CHECK_INBOX(inbox, room, seed, bytes)                                                      \
    check_inbox(__FILE__, __LINE__, inbox, room, seed, bytes)

static inline void check_inbox(const char *file, int line, char *inbox, size_t room, int seed,
                               size_t bytes)
{
    if (memcmp(inbox, payload(seed, bytes), bytes) != 0)
        check_failed(file, line, "a message of %zu bytes has the wrong content", bytes);
    if (!is_untouched(inbox - GUARD, GUARD) || !is_untouched(inbox + bytes, room - bytes + GUARD))
        check_failed(file, line, "bytes outside a message of %zu bytes were written", bytes);
    free(inbox - GUARD);
}

#define CHECK_STATUS(status, source, tag, bytes)                                                   \
    check_status(__FILE__, __LINE__, status, source, tag, bytes)
#define CHECK_EMPTY(status) CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0)
#define CHECK_FROM_NOBODY(status) CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0)

static inline void check_status(const char *file, int line, const MPI_Status *status, int source,
                                int tag, int bytes)
{
    int count, cancelled;
    MPI_Get_count(status, MPI_BYTE, &count);
    MPI_Test_cancelled(status, &cancelled);
    check_equal(file, line, "the source", status->MPI_SOURCE, source);
    check_equal(file, line, "the tag", status->MPI_TAG, tag);
    check_equal(file, line, "the count of bytes", count, bytes);
    check_equal(file, line, "the cancelled flag", cancelled, 0);
}

/* Fills statuses with rubbish, so that a field which a call fails to set is noticed. */
#define SPOIL(statuses) memset(&(statuses), 0x55, sizeof(statuses))

/* The same bytes as a contiguous type has, but with its halves swapped. */
static inline MPI_Datatype swapped_halves(int bytes)
{
    MPI_Datatype type;
    int half = bytes / 2;
    MPI_Type_indexed(2, (int[]){bytes - half, half}, (int[]){half, 0}, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

struct ring {
    MPI_Comm comm;
    int rank, size, next, previous;
};

static inline struct ring ring_of(MPI_Comm comm)
{
    struct ring ring = {.comm = comm};
    MPI_Comm_rank(comm, &ring.rank);
    MPI_Comm_size(comm, &ring.size);
    ring.next = (ring.rank + 1) % ring.size;
    ring.previous = (ring.rank + ring.size - 1) % ring.size;
    return ring;
}

typedef void ring_case(struct ring ring);

/* Runs cases in turn. The barrier keeps one case's wildcards from the messages of the next. */
static inline void run_cases(MPI_Comm comm, ring_case *const cases[])
{
    for (; *cases; cases++) {
        (*cases)(ring_of(comm));
        MPI_Barrier(comm);
    }
}

#define RUN_ON_ALL(...) run_cases(WORLD, (ring_case *const[]){__VA_ARGS__, NULL})

/* Costly cases run on the first and the last rank alone, which are on different nodes if any are.
 */
#define RUN_ON_ENDS(...) run_on_ends((ring_case *const[]){__VA_ARGS__, NULL})

static inline void run_on_ends(ring_case *const cases[])
{
    MPI_Comm ends;
    bool member = world_rank() == 0 || world_rank() == world_size() - 1;
    MPI_Comm_split(WORLD, member ? 0 : MPI_UNDEFINED, 0, &ends);
    if (member) {
        run_cases(ends, cases);
        MPI_Comm_free(&ends);
    }
    MPI_Barrier(WORLD);
}

/* Sends the next rank a message whose seed is its tag. */
static inline MPI_Request send_next(struct ring ring, int tag, int bytes)
{
    MPI_Request request;
    MPI_Isend(payload(tag, bytes), bytes, MPI_BYTE, ring.next, tag, ring.comm, &request);
    return request;
}

/* Receives with those wildcards, and expects what send_next() sent with that tag. */
#define RECEIVE_PREVIOUS(ring, source, pattern, tag, bytes)                                        \
    receive_previous(__FILE__, __LINE__, ring, source, pattern, tag, bytes)

static inline void receive_previous(const char *file, int line, struct ring ring, int source,
                                    int pattern, int tag, int bytes)
{
    char *inbox = new_inbox(bytes);
    MPI_Status status;
    SPOIL(status);
    MPI_Recv(inbox, bytes, MPI_BYTE, source, pattern, ring.comm, &status);
    check_status(file, line, &status, ring.previous, tag, bytes);
    check_inbox(file, line, inbox, bytes, tag, bytes);
}

static inline void finish(MPI_Request *request)
{
    CHECK_EQUAL(MPI_Wait(request, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static inline bool is_complete(MPI_Request request)
{
    int flag;
    MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    return flag;
}

static inline bool anything_waits(MPI_Comm comm)
{
    int flag;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &flag, MPI_STATUS_IGNORE);
    return flag;
}
