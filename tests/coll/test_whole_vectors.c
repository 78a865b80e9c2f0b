/* A user's operation gets the whole vector in every reduction, form and size, long after blocking
 * calls have moved to shared memory. This one keeps the vector that has the greater first word. */
#include "calls.h"

static int rank, size, expected_count;

static void keep_greater(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK_EQUAL(*count, expected_count);
    if (*(uint32_t *)in > *(uint32_t *)inout)
        memcpy(inout, in, (size_t)*count * sizeof(uint32_t));
    memset(in, 0xff, (size_t)*count * sizeof(uint32_t));
}

static uint32_t word_of(int owner, int word)
{
    return word ? (uint32_t)(word * 1000 - owner) : (uint32_t)((owner + 2) % size);
}

/* Among the first so many ranks. */
static int winner(int ranks)
{
    int best = 0;
    for (int other = 1; other < ranks; other++)
        best = word_of(other, 0) > word_of(best, 0) ? other : best;
    return best;
}

static void try(enum kind kind, enum form form, bool in_place, int share, MPI_Op op)
{
    static struct call call;
    const bool scatters = kind == Reduce_scatter || kind == Reduce_scatter_block;
    const int count = expected_count = share * size, root = size / 2;
    uint32_t *out = malloc((size_t)count * sizeof *out), *in = malloc((size_t)count * sizeof *in);
    for (int word = 0; word < count; word++)
        in[word] = out[word] = word_of(rank, word);
    call = (struct call){kind,
                         form,
                         MPI_COMM_WORLD,
                         root,
                         op,
                         .in_place = in_place && (kind != Reduce || rank == root),
                         .out.base = out,
                         .in.base = in,
                         .type = MPI_UINT32_T};
    for (int i = 0; i < size; i++)
        call.counts[i] = scatters ? share : count;
    invoke(&call);
    if (form == PERSISTENT)
        MPI_Start(&call.request);
    if (form != BLOCKING)
        MPI_Wait(&call.request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(&call.request);

    const int ranks = kind == Scan ? rank + 1 : kind == Exscan ? rank : size, best = winner(ranks);
    for (int word = 0; word < count; word++)
        CHECK_EQUAL(out[word], word_of(rank, word));
    for (int word = 0; ranks && (kind != Reduce || rank == root) && word < call.counts[0]; word++)
        CHECK_EQUAL(in[word], word_of(best, word + (scatters ? rank * share : 0)));
    free(out);
    free(in);
}

int main(void)
{
    static const int words[] = {1, 100, 1000, 1100, 9000, 150000};
    MPI_Op op;
    MPI_Init(NULL, NULL);
    rank = world_rank();
    size = world_size();
    CHECK(size <= MOST_BLOCKS);
    MPI_Op_create(keep_greater, true, &op);
    for (int call = 0; call < 20; call++)
        MPI_Barrier(MPI_COMM_WORLD);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        for (enum kind kind = Reduce; kind <= Exscan; kind++) {
            const int share = words[i] < size ? 1 : words[i] / size;
            try(kind, BLOCKING, false, share, op);
            try(kind, BLOCKING, true, share, op);
            try(kind, (i + kind) % 2 ? NONBLOCKING : PERSISTENT, i % 3 == 0, share, op);
        }
    MPI_Op_free(&op);
    MPI_Finalize();
}
