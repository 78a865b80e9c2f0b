/* Usage: many_busy COMMUNICATORS
 *
 * Runs long collectives on that many communicators, first one by one and then all at once, which is
 * more than a rank has buffers for. Rank 0 prints the KiB of the node's shared memory for each
 * rank, and those that it maps: with one communicator, with all in turn, and with all at once. */
#include "node_file.h"

enum { MOST_COMMS = 40, WORDS = 90000, KINDS = 4 };

static int rank, size;
static struct busy {
    MPI_Comm comm;
    int out[WORDS], in[WORDS];
} busy[MOST_COMMS];

static long mapped_kib(void)
{
    long bytes = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512], *end; fgets(line, sizeof line, maps);) {
        const long first = strtol(line, &end, 16);
        bytes += strstr(line, "memfd:") ? strtol(end + 1, NULL, 16) - first : 0;
    }
    fclose(maps);
    return bytes >> 10;
}

static void print_memory(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld %ld\n", node_file_kib() / size, mapped_kib());
    MPI_Barrier(MPI_COMM_WORLD);
}

static void start(int index, int kind, MPI_Request *request)
{
    struct busy *own = &busy[index];
    const int each = WORDS / size;
    for (int i = 0; i < WORDS; i++)
        own->in[i] = own->out[i] = index + i + rank;
    if (kind == 0)
        MPI_Iallreduce(own->out, own->in, WORDS, MPI_INT, MPI_SUM, own->comm, request);
    else if (kind == 1)
        MPI_Ibcast(own->in, WORDS, MPI_INT, 0, own->comm, request);
    else if (kind == 2)
        MPI_Ialltoall(own->out, each, MPI_INT, own->in, each, MPI_INT, own->comm, request);
    else
        MPI_Iallgather(own->out, each, MPI_INT, own->in, each, MPI_INT, own->comm, request);
}

static void verify(int index, int kind)
{
    const int each = WORDS / size;
    for (int block = 0; block < size; block++) {
        const int *in = busy[index].in + block * each, step = kind == 0 ? size : 1;
        const int first[KINDS] = {size * (index + block * each) + size * (size - 1) / 2,
                                  index + block * each, index + rank * each + block, index + block};
        for (int i = 0; i < each; i++)
            CHECK_EQUAL(in[i], first[kind] + i * step);
    }
}

static void use_alone(int index)
{
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &busy[index].comm);
    for (int call = 0; call < 17 + KINDS; call++) {
        if (call < 17)
            MPI_Ibarrier(busy[index].comm, &request);
        else
            start(index, call - 17, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (call >= 17)
            verify(index, call - 17);
    }
}

/* The ranks start them in different orders, so a buffer for one may be waiting in another. */
static void use_together(int count, int round)
{
    MPI_Request requests[MOST_COMMS];
    for (int turn = 0; turn < count; turn++) {
        const int index = (turn + 3 * rank) % count;
        start(index, (index + round) % KINDS, &requests[index]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int index = 0; index < count; index++)
        verify(index, (index + round) % KINDS);
}

int main(int argc, char **argv)
{
    const int count = (int)strtol(argv[1], NULL, 10);
    MPI_Init(NULL, NULL);
    CHECK(count <= MOST_COMMS);
    rank = world_rank();
    size = world_size();
    for (int index = 0; index < count; index++) {
        use_alone(index);
        if (index == 0)
            print_memory();
    }
    print_memory();
    for (int round = 0; round < KINDS; round++)
        use_together(count, round);
    print_memory();
    for (int index = 0; index < count; index++)
        MPI_Comm_free(&busy[index].comm);
    MPI_Finalize();
}
