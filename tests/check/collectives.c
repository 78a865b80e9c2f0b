/* Collective calls that differ between ranks. */
#include "check/cases.h"

static _Alignas(8) char out[256], in[256];

static MPI_Comm groups_of_two_and_one(void)
{
    MPI_Comm local, both;
    MPI_Comm_split(WORLD, rank == 2, 0, &local);
    MPI_Intercomm_create(local, 0, WORLD, rank == 2 ? 0 : 2, 0, &both);
    MPI_Comm_free(&local);
    return both;
}

CASE(root, "collective", "the root of MPI_Bcast is 0 in rank 0, but 1 in rank 2")
{
    MPI_Bcast(in, 1, MPI_INT, faulty && rank == 2, WORLD); /* SIDE */
}

CASE(operation, "collective", "MPI_Allreduce is MPI_SUM in rank 0, but MPI_MAX in rank 1")
{
    MPI_Allreduce(out, in, 1, MPI_INT, faulty && rank == 1 ? MPI_MAX : MPI_SUM, WORLD); /* SIDE */
}

CASE(count, "collective", "MPI_Reduce has 2 MPI_INT in rank 0, but 1 MPI_INT in rank 1")
{
    MPI_Reduce(out, in, faulty && rank == 1 ? 1 : 2, MPI_INT, MPI_SUM, 0, WORLD); /* SIDE */
}

CASE(type, "type", "has 2 MPI_INT in rank 0, but 2 MPI_FLOAT in rank 1")
{
    MPI_Datatype odd = faulty ? MPI_FLOAT : MPI_2INT;
    MPI_Request request;
    if (rank == 1)
        MPI_Ibcast(in, faulty ? 2 : 1, odd, 0, WORLD, &request); /* SIDE */
    else
        MPI_Ibcast_c(in, 2, MPI_INT, 0, WORLD, &request); /* SIDE */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(own_block, "type", "rank 0 sends 1 MPI_INT to rank 0, which receives 1 MPI_FLOAT")
{
    MPI_Datatype received = faulty ? MPI_FLOAT : MPI_INT;
    MPI_Gather(out, 1, rank ? received : MPI_INT, in, 1, received, 0, WORLD); /* SIDE */
}

CASE(order, "collective", "rank 0 calls MPI_Barrier where rank 2 calls MPI_Allreduce")
{
    if (rank < 2 || !faulty)
        MPI_Barrier(WORLD);                             /* SIDE */
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD); /* SIDE */
}

CASE(other_form, "collective", "rank 0 calls MPI_Barrier where rank 1 calls MPI_Ibarrier")
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (faulty && rank == 1)
        MPI_Ibarrier(WORLD, &request); /* SIDE */
    else
        MPI_Barrier(WORLD); /* SIDE */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(left_out, "collective", "rank 0 calls MPI_Finalize where rank 1 calls MPI_Reduce")
{
    if (rank == 1 || !faulty)
        MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 0, WORLD); /* SIDE */
}

CASE(constructor, "collective", "rank 0 calls MPI_Comm_dup where rank 1 calls MPI_Comm_split")
{
    MPI_Comm comm;
    if (faulty && rank == 1)
        MPI_Comm_split(WORLD, 0, 0, &comm); /* SIDE */
    else
        MPI_Comm_dup(WORLD, &comm); /* SIDE */
    MPI_Comm_free(&comm);
}

CASE(on_a_file, "collective", "rank 0 calls MPI_File_sync where rank 1 calls MPI_File_close")
{
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank != 1 || !faulty)
        MPI_File_sync(file); /* SIDE */
    MPI_File_close(&file);   /* SIDE */
}

CASE(varying_count, "collective", "rank 2 sends 1 MPI_INT to rank 0, which receives 3 MPI_INT")
{
    const int counts[] = {1, 2, 3}, places[] = {0, 1, 3}, own = faulty && rank == 2 ? 1 : rank + 1;
    const void *from = rank ? out : MPI_IN_PLACE;
    MPI_Gatherv(from, own, MPI_INT, in, counts, places, MPI_INT, 0, WORLD); /* SIDE */
}

CASE(varying_type, "type", "rank 1 sends 1 MPI_FLOAT to rank 2, which receives 1 MPI_INT")
{
    const int ones[] = {1, 1, 1}, places[] = {0, 4, 8};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
    const MPI_Datatype sent[] = {MPI_INT, MPI_INT, faulty && rank == 1 ? MPI_FLOAT : MPI_INT};
    MPI_Alltoallw(out, ones, places, sent, in, ones, places, ints, WORLD); /* SIDE */
}

CASE(other_counts, "collective", "recvcounts of MPI_Reduce_scatter differs between ranks 0 and 1")
{
    const int counts[2][RANKS] = {{1, 2, 3}, {3, 2, 1}};
    MPI_Reduce_scatter(out, in, counts[faulty && rank == 1], MPI_INT, MPI_SUM, WORLD); /* SIDE */
}

/* In a periodic grid of one, each block comes back from the other side. */
CASE(neighbors, "type", "sends 1 MPI_INT to rank")
{
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){1}, 0, &ring);
    const int ones[] = {1, 1};
    const MPI_Aint at[] = {0, 4};
    const MPI_Datatype types[] = {MPI_INT, MPI_FLOAT, MPI_INT}, *received = types + !faulty;
    MPI_Neighbor_alltoallw(out, ones, at, types, in, ones, at, received, ring); /* SIDE */
    MPI_Comm_free(&ring);
}

CASE(between_groups, "type", "rank 0 sends 1 MPI_INT to rank 2, which receives 1 MPI_FLOAT")
{
    MPI_Comm both = groups_of_two_and_one();
    const int root = rank == 0 ? MPI_ROOT : rank == 1 ? MPI_PROC_NULL : 0;
    MPI_Bcast(in, 1, faulty && rank == 2 ? MPI_FLOAT : MPI_INT, root, both); /* SIDE */
    MPI_Allgather(out, 1 + rank / 2, MPI_INT, in, 2 - rank / 2, MPI_INT, both);
    MPI_Comm_free(&both);
}

CASE(root_runs_ahead, "buffering", "that a collective returns before all members have called it")
{
    if (rank == 0 && !faulty)
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
    MPI_Bcast(in, 1, MPI_INT, 0, WORLD);                          /* SIDE */
    if (rank == 0 && faulty)
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
}

CASE(gathered_type, "type", "MPI_Allgatherv has 6 MPI_INT in rank 0, but 6 MPI_FLOAT in rank 2")
{
    const int counts[] = {1, 2, 3}, places[] = {0, 1, 3};
    MPI_Datatype type = faulty && rank == 2 ? MPI_FLOAT : MPI_INT;
    MPI_Allgatherv(out, rank + 1, type, in, counts, places, type, WORLD); /* SIDE */
}
