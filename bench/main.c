/*
 * Usage: bench [--threads] SECONDS KIND:BYTES...
 *        bench [--threads] PIPE
 *
 * Times each case for about SECONDS, and prints "result CASE MICROSECONDS" or
 * "result CASE unsupported". In the second form each rank sleeps until it can read a request,
 * "SECONDS KIND:BYTES", from the named pipe; an empty one ends the job. With no arguments it is
 * the job that does nothing.
 */
#include "bench.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 10, MAX_BATCHES = 4 * BATCHES, PAGE = 4096, MAX_BYTES = 256 << 20 };
enum { REQUEST_BYTES = 64 };

static const char *current_case = "usage";

void fail(const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "bench: %s: %s\n", current_case, message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static char *allocate(size_t bytes)
{
    size_t rounded = (bytes / PAGE + 1) * PAGE;
    char *buffer = aligned_alloc(PAGE, rounded);
    if (!buffer)
        fail("no memory for %zu bytes", bytes);
    return memset(buffer, 0, rounded);
}

void allocate_buffers(struct trial *trial, size_t bytes)
{
    trial->out = allocate(bytes);
    trial->in = allocate(bytes);
}

bool open_plain(struct trial *trial)
{
    allocate_buffers(trial, trial->bytes);
    return true;
}

bool has_threads(void)
{
    int level;
    MPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void compute(double seconds)
{
    for (const double end = now() + seconds; now() < end;)
        continue;
}

/* The slowest rank's times. All ranks get the same, so they agree on when to stop. */
struct timing {
    double batch, since_start;
    double reported; /* the whole batch, or the part that the case has timed itself */
};

static struct timing run_batch(const struct kind *kind, struct trial *trial, long repeats,
                               double start)
{
    MPI_Barrier(MPI_COMM_WORLD);
    trial->timed_seconds = 0;
    double before = now();
    for (long i = 0; i < repeats; i++) {
        trial->serial++;
        kind->repeat(trial);
    }
    double after = now();
    double times[] = {after - before, after - start, trial->timed_seconds};
    MPI_Allreduce(MPI_IN_PLACE, times, 3, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return (struct timing){
        .batch = times[0], .since_start = times[1], .reported = times[2] > 0 ? times[2] : times[0]};
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Seconds for one repeat, in the median batch. Batches too short to trust only warm up. */
static double measure(const struct kind *kind, struct trial *trial, double seconds)
{
    /* The first repeat pays for connections and page faults. */
    run_batch(kind, trial, 1, now());

    double samples[MAX_BATCHES], start = now(), wanted = seconds / BATCHES;
    size_t count = 0;
    for (long repeats = 1; count < MAX_BATCHES;) {
        struct timing timing = run_batch(kind, trial, repeats, start);
        bool long_enough = timing.batch >= wanted / 2, last = timing.since_start >= seconds;
        if (long_enough || (last && count == 0))
            samples[count++] = timing.reported / (double)repeats;
        if (last)
            break;
        if (!long_enough)
            repeats *= timing.batch < wanted / 8 ? 8 : 2;
    }
    qsort(samples, count, sizeof *samples, compare_doubles);
    return samples[(count - 1) / 2];
}

static const struct kind *find_kind(const char *name, size_t length)
{
    const struct kind *const tables[] = {
        p2p_kinds,     collective_kinds, storage_kinds,  floor_kinds,  call_kinds, waiting_kinds,
        overlap_kinds, pattern_kinds,    datatype_kinds, window_kinds, NULL};
    for (const struct kind *const *table = tables; *table; table++)
        for (const struct kind *kind = *table; kind->name; kind++)
            if (strlen(kind->name) == length && strncmp(kind->name, name, length) == 0)
                return kind;
    fail("no such case");
}

/* Reads what follows the kind: nothing, or a colon and a number with K or M for KiB or MiB. */
static size_t parse_bytes(const char *text)
{
    if (!*text)
        return 0;
    char *end;
    unsigned long number = strtoul(text + 1, &end, 10);
    unsigned shift = *end == 'K' ? 10 : *end == 'M' ? 20 : 0;
    if (end == text + 1 || end[shift > 0] || number > (unsigned)MAX_BYTES >> shift)
        fail("the size must be a number up to %dM, such as 8, 16K or 1M", MAX_BYTES >> 20);
    return number << shift;
}

static void run_case(const char *name, double seconds)
{
    current_case = name;
    size_t length = strcspn(name, ":");
    const struct kind *kind = find_kind(name, length);
    struct trial trial = {.comm = MPI_COMM_WORLD, .bytes = parse_bytes(name + length)};
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.size);
    if (kind->pair && trial.size != 2)
        fail("needs 2 ranks, not %d", trial.size);

    char result[32] = "unsupported";
    if (kind->open(&trial)) {
        double microseconds = measure(kind, &trial, seconds) * 1e6 / kind->operations;
        snprintf(result, sizeof result, "%.6g", microseconds);
        if (kind->close)
            kind->close(&trial);
    }
    free(trial.out);
    free(trial.in);
    /* The result lets the next entrant's turn begin. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (trial.rank == 0) {
        printf("result %s %s\n", name, result);
        fflush(stdout);
    }
}

static double parse_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0))
        fail("bench SECONDS KIND:BYTES...");
    return seconds;
}

/* No rank can take another's copy of a request, since it cannot finish a case alone. */
static void take_turns(const char *path)
{
    static char request[REQUEST_BYTES + 1];
    int turns = open(path, O_RDONLY);
    if (turns < 0)
        fail("bench SECONDS KIND:BYTES...");
    while (read(turns, request, REQUEST_BYTES) == REQUEST_BYTES && *request) {
        char *name = request;
        double seconds = parse_seconds(strsep(&name, " "));
        run_case(name ? name : "", seconds);
    }
    close(turns);
}

int main(int argc, char **argv)
{
    bool threads = argc > 1 && strcmp(argv[1], "--threads") == 0;
    if (threads)
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    int first = 1 + threads;
    if (argc == first + 1)
        take_turns(argv[first]);
    for (int i = first + 1; i < argc; i++)
        run_case(argv[i], parse_seconds(argv[first]));
    MPI_Finalize();
    return 0;
}
