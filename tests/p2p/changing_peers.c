/* Rank 0 spends its budget of buffers on many peers, and then uses only the last. The others'
 * buffers must go back to the node, and their links work again afterwards. */
#include "node_file.h"

enum { LONG = 32 << 10, SHORT = 2 << 10, BUDGET_KIB = 12 << 10 };

static int words[LONG];

static void pass(int from, int to, int count, int key)
{
    if (world_rank() == from) {
        for (int i = 0; i < count; i++)
            words[i] = key + i;
        MPI_Send(words, count, MPI_INT, to, 0, MPI_COMM_WORLD);
    } else if (world_rank() == to) {
        MPI_Recv(words, count, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(words[i], key + i);
    }
}

/* Some peers are left holding a bounce buffer, and rank 0 those of the others. */
static void use(int peer, int key)
{
    pass(0, peer, SHORT, key);
    pass(peer, 0, peer % 2 ? SHORT : 1, key + 1);
    pass(0, peer, LONG, key + 2);
    pass(peer, 0, 1, key + 3);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    const int last = world_size() - 1;
    CHECK(last * sizeof words > (size_t)BUDGET_KIB << 10);
    long most_kib = 0;
    for (int peer = 1; peer < last; peer++) {
        use(peer, peer);
        most_kib = world_rank() || node_file_kib() < most_kib ? most_kib : node_file_kib();
    }
    for (int turn = 0; turn < 3; turn++) {
        usleep(world_rank() ? 0 : 110000);
        use(last, turn);
    }
    CHECK(world_rank() || most_kib > BUDGET_KIB);
    CHECK_THAT(world_rank() || node_file_kib() < BUDGET_KIB, "%ld KiB of %ld are left",
               node_file_kib(), most_kib);
    for (int peer = 1; peer <= last; peer++)
        use(peer, -peer);
    MPI_Finalize();
}
