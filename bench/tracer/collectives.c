/* Usage: collectives LOCATION... KIND:BYTES...
 * Runs each case under the tracer, and prints the counts of one call in the steady state. Each rank
 * has a location, CACHE,NUMA_NODE,SOCKET. BYTES is what a rank gives, or gives to each other. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracer.h"

enum {
    /* Shared memory is set up after some calls, and short ones then go round a ring of headers. */
    SETUP_CALLS = 64,
    SHORT_BYTES = 4 << 10,
    SHORT_CALLS = 64,
    /* Each takes long, and a buffer has been reused by then. */
    LONG_CALLS = 4,
};

static int rank, size;

struct call {
    const char *kind;
    int count, root;
    int64_t *in, *out;
};

static _Noreturn void fail(const char *text, const char *detail)
{
    fprintf(stderr, "%s: %s\n", text, detail);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static bool is(const struct call *call, const char *kind)
{
    return strcmp(call->kind, kind) == 0;
}

/* Every element that a rank gives is its rank. Returns what the last that it gets must be. */
static int64_t run(const struct call *call)
{
    const int count = call->count, root = call->root;
    MPI_Datatype type = MPI_INT64_T;
    MPI_Comm comm = MPI_COMM_WORLD;
    const int64_t sum = (int64_t)size * (size - 1) / 2;
    if (is(call, "barrier")) {
        MPI_Barrier(comm);
    } else if (is(call, "bcast")) {
        MPI_Bcast(rank == root ? call->in : call->out, count, type, root, comm);
        return rank == root ? -1 : root;
    } else if (is(call, "reduce")) {
        MPI_Reduce(call->in, call->out, count, type, MPI_SUM, root, comm);
        return rank == root ? sum : -1;
    } else if (is(call, "allreduce")) {
        MPI_Allreduce(call->in, call->out, count, type, MPI_SUM, comm);
        return sum;
    } else if (is(call, "scatter")) {
        MPI_Scatter(call->in, count, type, call->out, count, type, root, comm);
        return root;
    } else if (is(call, "gather")) {
        MPI_Gather(call->in, count, type, call->out, count, type, root, comm);
        return rank == root ? 0 : -1;
    } else if (is(call, "allgather")) {
        MPI_Allgather(call->in, count, type, call->out, count, type, comm);
    } else if (is(call, "alltoall")) {
        MPI_Alltoall(call->in, count, type, call->out, count, type, comm);
    } else {
        fail("no such collective", call->kind);
    }
    return 0;
}

static struct tracer_counts trace(const struct call *call)
{
    const int last = call->count ? call->count - 1 : 0;
    call->out[last] = call->count ? -1 : 0;
    tracer_begin_call();
    const int64_t expected = run(call);
    const struct tracer_counts counts = tracer_end_call();
    if (call->out[last] != expected)
        fail("wrong result", call->kind);
    return counts;
}

/* Transfers, crossings and the longest chain are the mean of the calls. */
static void print(const char *name, int calls, const struct tracer_counts *counts)
{
    uint64_t sums[DISTANCES + 2] = {0}, most[SHORT_CALLS + 1] = {0};
    for (int i = 0; i < calls; i++) {
        for (int distance = 0; distance < DISTANCES; distance++)
            sums[distance] += counts[i].transfers[distance];
        sums[DISTANCES] += counts[i].data_crossings;
        most[i] = counts[i].chain;
        most[calls] = counts[i].most_readers > most[calls] ? counts[i].most_readers : most[calls];
    }
    MPI_Allreduce(MPI_IN_PLACE, sums, DISTANCES + 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, most, calls + 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    if (rank)
        return;
    for (int i = 0; i < calls; i++)
        sums[DISTANCES + 1] += most[i];
    printf("result %s", name);
    for (int i = 0; i < DISTANCES + 2; i++)
        printf(" %.2f", (double)sums[i] / calls);
    printf(" %d\n", (int)most[calls]);
}

static void measure(const char *name)
{
    char kind[16];
    int bytes;
    if (sscanf(name, "%15[a-z]:%d", kind, &bytes) != 2 || bytes < 0 || bytes % sizeof(int64_t))
        fail("a case is KIND:BYTES, in whole words of 8", name);
    struct call call = {kind, .count = bytes / (int)sizeof(int64_t), .root = size / 3};
    const bool has_blocks = !is(&call, "bcast") && !strstr(kind, "reduce");
    const size_t elements = (size_t)call.count * (has_blocks ? size : 1) + 1;
    call.in = malloc(elements * sizeof *call.in);
    call.out = malloc(elements * sizeof *call.out);
    for (size_t i = 0; i < elements; i++)
        call.in[i] = rank;

    const int calls = elements * sizeof *call.in <= SHORT_BYTES ? SHORT_CALLS : LONG_CALLS;
    struct tracer_counts counts[SHORT_CALLS];
    /* The first half reaches the steady state. */
    for (int i = 0; i < 2 * calls; i++)
        counts[i % calls] = trace(&call);
    print(name, calls, counts);
    free(call.in);
    free(call.out);
}

static void join_tracer(char **words)
{
    struct location locations[TRACER_MOST_RANKS];
    for (int i = 0; i < size; i++) {
        int *domains = locations[i].domains;
        if (sscanf(words[i], "%d,%d,%d", domains, domains + 1, domains + 2) != OTHER_SOCKET)
            fail("a location is CACHE,NUMA_NODE,SOCKET", words[i]);
    }
    char path[64];
    if (!rank)
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), tracer_create_file());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (!tracer_join(open(path, O_RDWR), rank, size, locations))
        fail("cannot map the tracer's file", path);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > TRACER_MOST_RANKS || argc <= size)
        fail(argv[0], "each rank needs a location, and there can be 256");
    join_tracer(argv + 1);
    for (int i = 0; i < SETUP_CALLS; i++)
        trace(&(struct call){.kind = "barrier", .out = &(int64_t){0}});
    for (int i = 1 + size; i < argc; i++)
        measure(argv[i]);
    MPI_Finalize();
}
