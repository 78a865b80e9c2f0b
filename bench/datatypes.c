/* Two ranks exchange data that a derived datatype selects. Each type takes some of the words of
 * every cache line, and among them the first, which stamp() writes. */
#include "bench.h"

#include <stdlib.h>

enum { WORDS_IN_LINE = LINE / sizeof(double) };

static MPI_Datatype type;
/* The bytes from the first that the type takes to the last. */
static size_t span;

/* The type takes that many bytes of each line, on average. */
static int count_lines(const struct trial *trial, size_t taken)
{
    if (trial->bytes % taken)
        fail("the size must be a multiple of %zu", taken);
    span = trial->bytes / taken * LINE;
    return (int)(span / LINE);
}

static bool commit(struct trial *trial)
{
    MPI_Type_commit(&type);
    allocate_buffers(trial, span);
    return true;
}

static bool open_strided(struct trial *trial)
{
    if (trial->bytes % sizeof(double))
        fail("the size must be a multiple of %zu", sizeof(double));
    span = 2 * trial->bytes;
    MPI_Type_vector((int)(trial->bytes / sizeof(double)), 1, 2, MPI_DOUBLE, &type);
    return commit(trial);
}

/* Blocks of 1 to 7 words in no regular order, as at the edge of an unstructured mesh. */
static bool open_indexed(struct trial *trial)
{
    const int lines = count_lines(trial, LINE / 2);
    int *lengths = calloc((size_t)lines + 1, sizeof *lengths);
    int *starts = calloc((size_t)lines + 1, sizeof *starts);
    for (int i = 0; i < lines; i++) {
        lengths[i] = i % 2 ? WORDS_IN_LINE - lengths[i - 1] : 1 + (int)(i * 2654435761U >> 16) % 7;
        starts[i] = i * WORDS_IN_LINE;
    }
    MPI_Type_indexed(lines, lengths, starts, MPI_DOUBLE, &type);
    free(lengths);
    free(starts);
    return commit(trial);
}

/* The position and two numbers of each particle, but not its velocity. */
static bool open_struct(struct trial *trial)
{
    MPI_Datatype fields, particle;
    MPI_Type_create_struct(2, (int[]){3, 2}, (MPI_Aint[]){0, 6 * sizeof(double)},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, LINE, &particle);
    MPI_Type_contiguous(count_lines(trial, LINE / 2), particle, &type);
    MPI_Type_free(&fields);
    MPI_Type_free(&particle);
    return commit(trial);
}

/* A face of a grid, two cells deep. */
static bool open_subarray(struct trial *trial)
{
    enum { ROWS = 32, DEPTH = 2 };
    const int planes = count_lines(trial, DEPTH * sizeof(double)) / ROWS;
    if (!planes || span % ((size_t)ROWS * LINE))
        fail("the size must be a multiple of %zu", sizeof(double) * DEPTH * ROWS);
    MPI_Type_create_subarray(3, (int[]){planes, ROWS, WORDS_IN_LINE}, (int[]){planes, ROWS, DEPTH},
                             (int[]){0, 0, 0}, MPI_ORDER_C, MPI_DOUBLE, &type);
    return commit(trial);
}

static void exchange(struct trial *trial)
{
    exchange_span(trial, span, 1, type);
}

static void free_type(struct trial *trial)
{
    (void)trial;
    MPI_Type_free(&type);
}

const struct kind datatype_kinds[] = {
    {"strided", true, 1, open_strided, exchange, free_type},
    {"indexed", true, 1, open_indexed, exchange, free_type},
    {"struct", true, 1, open_struct, exchange, free_type},
    {"subarray", true, 1, open_subarray, exchange, free_type},
    {0},
};
