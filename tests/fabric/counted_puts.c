/* Each rank is on a node of its own, and puts to the next. Only its first put may be a message. */
#include "counted_atomics.h"

enum { TURNS = 5 };

int main(void)
{
    MPI_Init(NULL, NULL);
    const struct standin_atomics *nic = find_standin();
    CHECK(nic);
    MPI_Win win;
    const int64_t *word = open_words(1, NULL, NULL, &win);
    for (int64_t turn = 1; turn <= TURNS; turn++) {
        MPI_Win_fence(0, win);
        const int before = nic->puts;
        MPI_Put(&turn, 1, MPI_INT64_T, (world_rank() + 1) % world_size(), 0, 1, MPI_INT64_T, win);
        CHECK(turn == 1 || nic->puts == before + 1);
        MPI_Win_fence(0, win);
        CHECK_EQUAL(*word, turn);
    }
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
