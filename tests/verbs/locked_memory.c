/* Two ranks, without CAP_IPC_LOCK, leave themselves little memory to lock. Then they move more than
 * that: from many buffers, which a cache cannot all keep, and from one that cannot be registered.
 */
#include <sys/resource.h>

#include "check.h"

enum { MIB = 1 << 20, ROOM = 8 * MIB, BUFFERS = 12, LONGEST = 12 * MIB };

static int rank, peer;

static uint64_t *new_words(int bytes, uint64_t pattern)
{
    uint64_t *words = malloc(bytes);
    CHECK(words);
    for (int i = 0; i < bytes / 8; i++)
        words[i] = pattern << 32 | i;
    return words;
}

static void expect(const uint64_t *words, int bytes, uint64_t pattern)
{
    for (int i = 0; i < bytes / 8; i++)
        CHECK_THAT(words[i] == (pattern << 32 | i), "byte %d of %d is wrong", 8 * i, bytes);
}

/* Returns the buffer, so that the caller decides how long it stays mapped. */
static uint64_t *send_from(int sender, int bytes)
{
    static uint64_t transfers;
    transfers++;
    uint64_t *words = new_words(bytes, rank == sender ? transfers : 0);
    if (rank == sender)
        MPI_Send(words, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(words, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(words, bytes, transfers);
    return words;
}

static void put_into_a_window(int bytes)
{
    uint64_t *exposed = new_words(bytes, 0), *words = new_words(bytes, 1);
    MPI_Win window;
    MPI_Win_create(exposed, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0)
        MPI_Put(words, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    expect(exposed, bytes, rank);
    MPI_Win_free(&window);
    free(words);
    free(exposed);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(world_size(), 2);
    rank = world_rank();
    peer = 1 - rank;
    /* The library registers its own buffers at their first use. */
    for (int sender = 0; sender < 2; sender++)
        free(send_from(sender, MIB));
    long pinned = process_status("VmPin") << 10;
    CHECK_THAT(pinned > 0, "no memory is registered");
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){pinned + ROOM, pinned + ROOM}) == 0);

    uint64_t *buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = send_from(i % 2, MIB);
    free(send_from(0, LONGEST));
    put_into_a_window(MIB);
    put_into_a_window(LONGEST);
    CHECK_THAT(process_status("VmPin") << 10 <= pinned + ROOM, "the limit does not hold");
    for (int i = 0; i < BUFFERS; i++)
        free(buffers[i]);
    MPI_Finalize();
    return 0;
}
