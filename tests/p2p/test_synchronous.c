/* A synchronous send completes once its message has matched, and not before, whether it travels
 * whole or not. Each rank sends to the next. */
#include "check.h"

enum { LONGEST = 40000, GAP = -1 };
enum receipt { POSTED, UNEXPECTED, MATCHED_PROBE, SCATTERED, TRUNCATED, CANCELLED, RECEIPTS };

static int out[LONGEST], in[2 * LONGEST + 1];

static void check_incomplete(MPI_Request *send)
{
    int is_done;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Test(send, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    MPI_Barrier(MPI_COMM_WORLD);
}

static int receive(enum receipt receipt, int count, int from)
{
    if (receipt == MATCHED_PROBE) {
        MPI_Message message;
        MPI_Mprobe(from, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        return MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
    MPI_Datatype type;
    MPI_Type_vector(count, 1, receipt == SCATTERED ? 2 : 1, MPI_INT, &type);
    MPI_Type_commit(&type);
    const int error = MPI_Recv(in, 1, type, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    return error;
}

static void pass_on(enum receipt receipt, int count, int key)
{
    const int rank = world_rank(), size = world_size(), from = (rank + size - 1) % size;
    const int taken = receipt == CANCELLED ? 0 : receipt == TRUNCATED ? count / 2 : count;
    for (int i = 0; i < count; i++)
        out[i] = key + rank + i;
    memset(in, GAP, (2 * (size_t)count + 1) * sizeof *in);
    MPI_Request send, posted;
    if (receipt == POSTED)
        MPI_Irecv(in, count, MPI_INT, from, 0, MPI_COMM_WORLD, &posted);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Issend(out, count, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &send);
    if (receipt == POSTED)
        MPI_Wait(&posted, MPI_STATUS_IGNORE);
    else
        check_incomplete(&send);
    if (receipt == CANCELLED)
        MPI_Cancel(&send);
    else if (receipt != POSTED)
        CHECK_EQUAL(receive(receipt, taken, from) != MPI_SUCCESS, taken < count);
    MPI_Status status;
    int flag;
    CHECK_EQUAL(MPI_Wait(&send, &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &flag);
    CHECK_EQUAL(flag, receipt == CANCELLED);
    const size_t stride = receipt == SCATTERED ? 2 : 1;
    for (int i = 0; i <= taken; i++)
        CHECK_EQUAL(in[i * stride], i < taken ? key + from + i : GAP);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(from, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
}

int main(void)
{
    static const int counts[] = {0, 2, 9, 1500, 4096, 4097, LONGEST};
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int trial = 0; trial < 7 * RECEIPTS; trial++)
        pass_on((enum receipt)(trial % RECEIPTS), counts[trial / RECEIPTS], 100 * trial);
    MPI_Finalize();
}
