/* Ranks 0 and 1 share a node. Rank 1 sends to rank 2 from rank 0's part of one shared window after
 * another. Rank 0 frees the pages between them, and the next may come at the same address. */
#include "check.h"

enum { WINDOW = 32 << 20, MESSAGE = 1 << 20 };

static char got[MESSAGE];

static unsigned long long misses_in_sending(const char *from)
{
    int index;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_pvar_get_index("registration_cache_misses", MPI_T_PVAR_CLASS_COUNTER, &index);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
    MPI_T_pvar_start(session, handle);
    MPI_Send(from, MESSAGE, MPI_CHAR, 2, 0, MPI_COMM_WORLD);
    unsigned long long misses;
    MPI_T_pvar_read(session, handle, &misses);
    MPI_T_pvar_session_free(&session);
    return misses;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    const int rank = world_rank();
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    for (char round = 1; round <= 3; round++) {
        char *base;
        MPI_Win win;
        MPI_Win_allocate_shared(rank ? 0 : WINDOW, 1, MPI_INFO_NULL, node, &base, &win);
        MPI_Win_shared_query(win, 0, &(MPI_Aint){0}, &(int){0}, &base);
        if (rank == 0)
            memset(base, round, MESSAGE);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1)
            CHECK_EQUAL(misses_in_sending(base), 1);
        if (rank == 2) {
            MPI_Recv(got, MESSAGE, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(got[0] == round && got[MESSAGE - 1] == round);
        }
        MPI_Win_free(&win);
    }
    MPI_Comm_free(&node);
    MPI_T_finalize();
    MPI_Finalize();
}
