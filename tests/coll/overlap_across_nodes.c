/* On two nodes of two ranks. Rank 0 must send its messages for several sums while the other node
 * has not begun the first of them. */
#include "check.h"

enum { SUMS = 8 };

int main(void)
{
    int provided, index, count, values[SUMS] = {0};
    MPI_T_pvar_session session;
    MPI_T_pvar_handle messages;
    MPI_Request requests[SUMS];
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(world_size(), 4);
    const int rank = world_rank();
    for (int call = 0; call < 20; call++) {
        MPI_Ibarrier(MPI_COMM_WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    CHECK_EQUAL(MPI_T_pvar_get_index("tcp_messages_sent", MPI_T_PVAR_CLASS_COUNTER, &index),
                MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &messages, &count);
    MPI_T_pvar_start(session, messages);
    unsigned long long before, sent = 0;
    MPI_T_pvar_read(session, messages, &before);

    if (rank == 2)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < SUMS; i++) {
        values[i] = i;
        MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
    }
    for (const double start = MPI_Wtime(); rank == 0 && sent < before + SUMS;) {
        CHECK(MPI_Wtime() < start + 30);
        MPI_Test(requests, &count, MPI_STATUS_IGNORE);
        MPI_T_pvar_read(session, messages, &sent);
    }
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD);
    MPI_Waitall(SUMS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < SUMS; i++)
        CHECK_EQUAL(values[i], 4 * i);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
}
