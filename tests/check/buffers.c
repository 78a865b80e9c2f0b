/* Buffers that are touched while MPI uses them. */
#include <sys/mman.h>

#include "check/cases.h"

static int data[64], other[64];

static void send_to_1(int count, int tag)
{
    if (rank == 0)
        MPI_Send(data, count, MPI_INT, 1, tag, WORLD);
}

static MPI_Datatype every_other(int count)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

CASE(send_buffer_changed, "in-use", "buf of MPI_Isend was changed before MPI_Wait completed")
{
    MPI_Datatype type = every_other(4);
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(data, 1, type, 1, 0, WORLD, &request); /* SIDE */
        data[faulty ? 6 : 5]++;
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* SIDE */
    } else if (rank == 1) {
        MPI_Recv(data, 4, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&type);
}

CASE(signs_changed, "in-use", "buf of MPI_Isend was changed before MPI_Wait completed")
{
    enum { COUNT = 1024 };
    static double values[COUNT], copy[COUNT];
    MPI_Request request;
    MPI_Isend(values, COUNT, MPI_DOUBLE, rank, 0, WORLD, &request); /* SIDE */
    MPI_Recv(copy, COUNT, MPI_DOUBLE, rank, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        (faulty ? values : copy)[i] = -values[i];
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* SIDE */
}

CASE(send_buffer_unmapped, "in-use", "buf of MPI_Isend was freed before MPI_Waitall completed")
{
    enum { BYTES = 1 << 17 };
    char *memory = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *copy = malloc(BYTES);
    MPI_Request request;
    MPI_Isend(memory, BYTES, MPI_BYTE, rank, 0, WORLD, &request); /* SIDE */
    MPI_Recv(copy, BYTES, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (faulty)
        munmap(memory, BYTES);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE); /* SIDE */
    if (!faulty)
        munmap(memory, BYTES);
    free(copy);
}

CASE(receive_buffer_changed, "in-use", "buf of MPI_Irecv was changed before MPI_Wait completed")
{
    MPI_Request request = MPI_REQUEST_NULL;
    data[0] = rank == 0 ? 7 : 0;
    data[1] = 1;
    if (rank == 1)
        MPI_Irecv(data, 2, MPI_INT, 0, 0, WORLD, &request); /* SIDE */
    data[faulty ? 0 : 2] += rank;
    MPI_Barrier(WORLD);
    send_to_1(1, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* SIDE */
    CHECK(rank != 1 || (data[0] == 7 && data[1] == 1));
}

/* The twin's two receives interleave. */
CASE(receives_overlap, "in-use", "buf of MPI_Irecv overlaps buf of an unfinished MPI_Irecv")
{
    MPI_Datatype type = every_other(4);
    MPI_Request requests[2];
    if (rank == 1) {
        MPI_Irecv(data, 1, type, 0, 0, WORLD, &requests[0]);                    /* SIDE */
        MPI_Irecv(data + (faulty ? 6 : 1), 1, type, 0, 1, WORLD, &requests[1]); /* SIDE */
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    send_to_1(4, 0);
    send_to_1(4, 1);
    MPI_Type_free(&type);
}

/* Two operations may read one buffer. */
CASE(collective_overwrites, "in-use", "recvbuf of MPI_Allreduce overlaps buffer of an unfinished")
{
    MPI_Request request;
    MPI_Ibcast(data, 4, MPI_INT, 0, MPI_COMM_SELF, &request);                   /* SIDE */
    MPI_Allreduce(data, faulty ? data + 1 : other, 1, MPI_INT, MPI_SUM, WORLD); /* SIDE */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(persistent_started_twice, "in-use", "overlaps buf of an unfinished MPI_Recv_init")
{
    MPI_Request requests[2];
    send_to_1(1, 0);
    send_to_1(1, 1);
    if (rank != 1)
        return;
    MPI_Recv_init(data, 1, MPI_INT, 0, 0, WORLD, &requests[0]); /* SIDE */
    MPI_Recv_init(data, 1, MPI_INT, 0, 1, WORLD, &requests[1]); /* SIDE */
    MPI_Start(&requests[0]);
    if (!faulty)
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* After the reply, the program knows that the freed request is done with its buffer. */
CASE(reused_after_a_reply, "in-use", "buf of MPI_Recv overlaps buf of an unfinished MPI_Isend")
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(data, 1, MPI_INT, 1, 0, WORLD, &request); /* SIDE */
        if (!faulty)
            MPI_Request_free(&request);
        MPI_Recv(data, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
    }
}

CASE(one_buffer_for_both, "in-use", "recvbuf of MPI_Sendrecv overlaps its sendbuf")
{
    int *in = faulty ? data + 1 : data + 2;
    MPI_Status status;
    MPI_Sendrecv(data, 2, MPI_INT, rank, 0, in, 2, MPI_INT, rank, 0, WORLD, &status); /* SIDE */
}

CASE(blocks_overlap, "in-use", "recvbuf of MPI_Allgatherv overlaps itself")
{
    const int counts[] = {2, 2, 2}, places[] = {4, faulty ? 1 : 2, 0};
    MPI_Allgatherv(data, 2, MPI_INT, other, counts, places, MPI_INT, WORLD); /* SIDE */
}

/* Such a type may be sent. */
CASE(entries_overlap, "in-use", "is written through a datatype whose entries overlap")
{
    MPI_Datatype type;
    MPI_Type_vector(2, 2, 1, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (rank == 0)
        MPI_Send(data, 1, type, 1, 0, WORLD);
    MPI_Datatype received = faulty ? type : MPI_INT;
    if (rank == 1)
        MPI_Recv(data, faulty ? 1 : 4, received, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
    MPI_Type_free(&type);
}

CASE(file_buffer_changed, "in-use", "buf of MPI_File_iwrite was changed")
{
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite(file, data, 2, MPI_INT, &request); /* SIDE */
    data[faulty ? 1 : 2]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* SIDE */
    MPI_File_close(&file);
}
