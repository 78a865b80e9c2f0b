/* What a fabric does for windows itself: atomics under the hint, and puts and gets of every length.
 * The argument says whether the hint is to be taken. */
#include <stddef.h>
#include <sys/mman.h>

#include "check.h"

enum { TURNS = 40, LONGEST = (9 << 20) + 3 };

struct words {
    int64_t counter, owner, guarded;
    int32_t small, bits;
    double sum;
    int16_t narrow;
};

#define AT(member) offsetof(struct words, member)

/* A lock made of compare-and-swap guards a get and a put. */
static void add_under_lock(MPI_Win win, int target)
{
    int64_t nobody = 0, me = world_rank() + 1, seen, value;
    do {
        MPI_Compare_and_swap(&me, &nobody, &seen, MPI_INT64_T, target, AT(owner), win);
        MPI_Win_flush(target, win);
    } while (seen != nobody);
    MPI_Get(&value, 1, MPI_INT64_T, target, AT(guarded), 1, MPI_INT64_T, win);
    MPI_Win_flush(target, win);
    value++;
    MPI_Put(&value, 1, MPI_INT64_T, target, AT(guarded), 1, MPI_INT64_T, win);
    MPI_Win_flush(target, win);
    MPI_Fetch_and_op(&nobody, &seen, MPI_INT64_T, target, AT(owner), MPI_REPLACE, win);
    MPI_Win_flush(target, win);
    CHECK_EQUAL(seen, me);
}

static void update_words(MPI_Win win, int target)
{
    int64_t one = 1, earlier, later;
    int32_t minus = -3, bit = 1 << world_rank();
    int16_t two = 2;
    double half = 0.5;
    MPI_Fetch_and_op(&one, &earlier, MPI_INT64_T, target, AT(counter), MPI_SUM, win);
    MPI_Fetch_and_op(NULL, &later, MPI_INT64_T, target, AT(counter), MPI_NO_OP, win);
    MPI_Accumulate(&minus, 1, MPI_INT32_T, target, AT(small), 1, MPI_INT32_T, MPI_SUM, win);
    MPI_Accumulate(&bit, 1, MPI_INT32_T, target, AT(bits), 1, MPI_INT32_T, MPI_BOR, win);
    MPI_Accumulate(&half, 1, MPI_DOUBLE, target, AT(sum), 1, MPI_DOUBLE, MPI_SUM, win);
    MPI_Accumulate(&two, 1, MPI_INT16_T, target, AT(narrow), 1, MPI_INT16_T, MPI_SUM, win);
    MPI_Win_flush(target, win);
    CHECK(later > earlier);
}

static void test_atomics(const char *taken)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    struct words *words;
    MPI_Win win;
    MPI_Win_allocate(sizeof *words, 1, info, MPI_COMM_WORLD, &words, &win);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    CHECK_EQUAL(strcmp(info_value(info, "acc_single_intrinsic"), "true") == 0,
                strcmp(taken, "yes") == 0);
    MPI_Info_free(&info);
    memset(words, 0, sizeof *words);
    MPI_Barrier(MPI_COMM_WORLD);

    int size = world_size();
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < TURNS; turn++) {
        update_words(win, turn % 2);
        add_under_lock(win, turn % 2);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    int updates = world_rank() < 2 ? size * TURNS / 2 : 0;
    CHECK_EQUAL(words->counter, updates);
    CHECK_EQUAL(words->guarded, updates);
    CHECK_EQUAL(words->small, -3 * updates);
    CHECK_EQUAL(words->bits, updates ? (1 << size) - 1 : 0);
    CHECK_EQUAL(words->narrow, 2 * updates);
    CHECK(words->sum == 0.5 * updates);
    MPI_Win_free(&win);
}

static void fill(unsigned char *bytes, int count, int seed)
{
    for (int i = 0; i < count; i++)
        bytes[i] = (unsigned char)(i * 7 + i / 4093 + seed);
}

static void test_lengths(void)
{
    static const int lengths[] = {1, 16 << 10, (16 << 10) + 1, (64 << 10) + 1, LONGEST};
    static unsigned char memory[LONGEST + 2], sent[LONGEST], got[LONGEST];
    int rank = world_rank(), next = (rank + 1) % world_size();
    MPI_Win win;
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (size_t turn = 0; turn < sizeof lengths / sizeof *lengths; turn++) {
        int length = lengths[turn];
        fill(sent, length, next + length);
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
        MPI_Put(sent, length, MPI_BYTE, next, 1, length, MPI_BYTE, win);
        MPI_Win_flush(next, win);
        MPI_Rget(got, length, MPI_BYTE, next, 1, length, MPI_BYTE, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(memcmp(got, sent, length) == 0);
        MPI_Win_unlock(next, win);
        MPI_Barrier(MPI_COMM_WORLD);
        fill(got, length, rank + length);
        CHECK(memcmp(memory + 1, got, length) == 0 && !memory[0] && !memory[length + 1]);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&win);
}

/* Longer than one zcopy chunk, from and to memory with gaps, and behind it a message that must
 * wait. */
static void test_long_messages(void)
{
    static unsigned char sent[LONGEST], got[2 * LONGEST];
    int rank = world_rank(), size = world_size(), last = (rank + size - 1) % size, after = 0;
    MPI_Datatype blocks;
    MPI_Type_vector(3, LONGEST / 3, LONGEST / 3 + 1, MPI_BYTE, &blocks);
    MPI_Type_commit(&blocks);
    fill(sent, LONGEST, rank);
    MPI_Request requests[4];
    MPI_Irecv(got, 1, blocks, last, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&after, 1, MPI_INT, last, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(sent, LONGEST, MPI_BYTE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&size, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(after, size);
    fill(sent, LONGEST, last);
    for (size_t block = 0; block < 3; block++)
        CHECK(memcmp(got + block * (LONGEST / 3 + 1), sent + block * (LONGEST / 3), LONGEST / 3) ==
              0);
    MPI_Type_free(&blocks);
}

/* A NIC cannot be given such memory in the way that UCX asks. */
static void test_read_only_source(void)
{
    enum { BYTES = 200 << 10 };
    static unsigned char got[BYTES], put[BYTES];
    unsigned char *sent =
        mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fill(sent, BYTES, 1);
    CHECK_EQUAL(mprotect(sent, BYTES, PROT_READ), 0);
    int rank = world_rank(), size = world_size(), next = (rank + 1) % size;
    MPI_Sendrecv(sent, BYTES, MPI_BYTE, next, 0, got, BYTES, MPI_BYTE, (rank + size - 1) % size, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win win;
    MPI_Win_create(put, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    /* The first goes by messages, while the key is on its way. */
    for (int turn = 0; turn < 2; turn++) {
        memset(put, 0, BYTES);
        MPI_Win_fence(0, win);
        MPI_Put(sent, BYTES, MPI_BYTE, next, 0, BYTES, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(memcmp(put, sent, BYTES) == 0);
    }
    MPI_Win_free(&win);
    CHECK(memcmp(got, sent, BYTES) == 0);
    munmap(sent, BYTES);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    CHECK(argc == 2);
    test_atomics(argv[1]);
    test_lengths();
    test_long_messages();
    test_read_only_source();
    MPI_Finalize();
    return 0;
}
