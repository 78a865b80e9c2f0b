/* Buffers that are too short or have been freed. Rank 1 makes each mistake. */
#include "memory_tools/cases.h"
#include "memory_tools/values.h"

enum { FEW = 6, SOME = 1000, MANY = 100000 };

static int *numbers(size_t count)
{
    return calloc(count, sizeof(int));
}

static int *too_few(size_t count)
{
    return numbers(count - (is_faulty && rank == 1));
}

/* Returns what is still to be freed. */
static void *free_early(void *buffer)
{
    if (!is_faulty || rank != 1)
        return buffer;
    free(buffer);
    return NULL;
}

static MPI_Datatype every_other(int count)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

CASE(short_receive)
{
    int *data = too_few(FEW);
    if (rank == 0)
        MPI_Send(data, FEW, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(data, FEW, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* FAULT */
    free(data);
}

CASE(long_nonblocking_receive)
{
    int *data = too_few(MANY);
    MPI_Request request;
    if (rank == 0)
        MPI_Isend(data, MANY, MPI_INT, 1, 0, WORLD, &request);
    else
        MPI_Irecv(data, MANY, MPI_INT, 0, 0, WORLD, &request); /* FAULT */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(data);
}

CASE(send_with_gaps)
{
    int *data = too_few(2 * SOME - 1);
    MPI_Datatype type = every_other(SOME);
    if (rank == 0)
        MPI_Recv(data, 1, type, 1, 0, WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(data, 1, type, 0, 0, WORLD); /* FAULT */
    MPI_Type_free(&type);
    free(data);
}

/* What lies between two blocks is not the program's. */
CASE(send_of_separate_blocks)
{
    int *first = numbers(FEW), *second = too_few(FEW);
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, FEW, (MPI_Aint[]){(MPI_Aint)first, (MPI_Aint)second}, MPI_INT,
                                   &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 1, WORLD); /* FAULT */
    MPI_Type_free(&type);
    free(first);
    free(second);
}

CASE(freed_before_wait)
{
    int *data = numbers(FEW), in[FEW];
    MPI_Request request;
    MPI_Isend(data, FEW, MPI_INT, !rank, 0, WORLD, &request);
    MPI_Recv(in, FEW, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    data = free_early(data);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* FAULT */
    free(data);
}

CASE(freed_before_start)
{
    int *data = numbers(FEW), in[FEW];
    MPI_Request request;
    MPI_Send_init(data, FEW, MPI_INT, !rank, 0, WORLD, &request);
    data = free_early(data);
    MPI_Start(&request); /* FAULT */
    MPI_Recv(in, FEW, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    free(data);
}

CASE(reduction)
{
    int *in = numbers(MANY), *out = too_few(MANY);
    MPI_Allreduce(in, out, MANY, MPI_INT, MPI_SUM, WORLD); /* FAULT */
    free(in);
    free(out);
}

CASE(last_block)
{
    int *out = numbers(SOME), *in = too_few(2 * SOME);
    const int counts[] = {SOME, SOME}, places[] = {0, SOME};
    MPI_Gatherv(out, SOME, MPI_INT, in, counts, places, MPI_INT, 1, WORLD); /* FAULT */
    free(in);
    free(out);
}

CASE(packing)
{
    int *in = numbers(2 * FEW), *out = too_few(FEW);
    MPI_Datatype type = every_other(FEW);
    MPI_Pack(in, 1, type, out, FEW * sizeof *out, &(int){0}, WORLD); /* FAULT */
    MPI_Type_free(&type);
    free(in);
    free(out);
}

CASE(allocated_by_mpi)
{
    int *data;
    MPI_Alloc_mem((SOME - (is_faulty && rank == 1)) * (MPI_Aint)sizeof *data, MPI_INFO_NULL, &data);
    if (rank == 0)
        memset(data, 0, SOME * sizeof *data);
    MPI_Bcast(data, SOME, MPI_INT, 0, WORLD); /* FAULT */
    MPI_Free_mem(data);
}

CASE(short_window)
{
    int *part = too_few(SOME);
    MPI_Win win;
    MPI_Win_create(part, SOME * sizeof *part, 1, MPI_INFO_NULL, WORLD, &win); /* FAULT */
    MPI_Win_free(&win);
    free(part);
}

CASE(freed_window)
{
    int *part = numbers(SOME);
    MPI_Win win;
    MPI_Win_create(part, SOME * sizeof *part, 1, MPI_INFO_NULL, WORLD, &win);
    part = free_early(part);
    MPI_Win_fence(0, win); /* FAULT */
    MPI_Win_free(&win);
    free(part);
}

CASE(window_of_all_static_data)
{
    extern char data_start[], end[];
    MPI_Win win;
    MPI_Win_create(data_start, end - data_start, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_free(&win);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, data_start, end - data_start);
    MPI_Win_detach(win, data_start);
    MPI_Win_free(&win);
}

static MPI_Win open_window(void)
{
    int *part;
    MPI_Win win;
    MPI_Win_allocate(SOME * sizeof *part, sizeof *part, MPI_INFO_NULL, WORLD, &part, &win);
    memset(part, 0, SOME * sizeof *part);
    MPI_Win_fence(0, win);
    return win;
}

CASE(allocated_window_is_shared_as_without_a_tool)
{
    MPI_Win win = open_window();
    MPI_Aint size;
    int *other;
    MPI_Win_shared_query(win, !rank, &size, &(int){0}, &other);
    if (getenv("OVER_SHARED_MEMORY"))
        CHECK(size == SOME * sizeof *other && other[SOME - 1] == 0);
    MPI_Win_free(&win);
}

CASE(short_get)
{
    int *data = too_few(FEW);
    MPI_Win win = open_window();
    MPI_Get(data, FEW, MPI_INT, !rank, 0, FEW, MPI_INT, win); /* FAULT */
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    free(data);
}

CASE(freed_before_fence)
{
    int *data = numbers(FEW);
    MPI_Win win = open_window();
    MPI_Accumulate(data, FEW, MPI_INT, !rank, 0, FEW, MPI_INT, MPI_SUM, win);
    data = free_early(data);
    MPI_Win_fence(0, win); /* FAULT */
    MPI_Win_free(&win);
    free(data);
}

CASE(file)
{
    int *out = numbers(SOME), *in = too_few(SOME);
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    const MPI_Offset place = (MPI_Offset)sizeof *out * rank * SOME;
    MPI_File_write_at_all(file, place, out, SOME, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, place, in, SOME, MPI_INT, MPI_STATUS_IGNORE); /* FAULT */
    MPI_File_close(&file);
    free(in);
    free(out);
}

int main(int argc, char **argv)
{
    return run_cases(argv + 1, MPI_THREAD_SINGLE);
}
