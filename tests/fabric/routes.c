/* Each rank talks to each other, and rank 0 prints a line for each: the transports to all ranks.
 * Then it prints the network libraries that it has loaded. MPI must leave the process as it was.
 * With an argument, the job lasts long enough for its nodes to watch each other. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabric/counters.h"

enum { MOST_RANKS = 16, LINE = 128, CODE_BYTES = 16 };

struct process_state {
    void (*handlers[NSIG])(int);
    /* The libraries' memory hooks rewrite these functions. */
    char code[3][CODE_BYTES];
    size_t environment_bytes;
};

static bool is_crash_report(void *handler)
{
    Dl_info place;
    return dladdr(handler, &place) && strstr(place.dli_fname, "/libmpi");
}

static void observe(struct process_state *state)
{
    memset(state, 0, sizeof *state);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && !is_crash_report((void *)action.sa_handler))
            state->handlers[number] = action.sa_handler;
    }
    memcpy(state->code[0], (const void *)mmap, CODE_BYTES);
    memcpy(state->code[1], (const void *)munmap, CODE_BYTES);
    memcpy(state->code[2], (const void *)mremap, CODE_BYTES);
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "UCX_", 4) == 0 || strncmp(*entry, "FI_", 3) == 0)
            state->environment_bytes += strlen(*entry);
}

static void check_unchanged(const struct process_state *before)
{
    struct process_state now;
    observe(&now);
    for (int number = 1; number < NSIG; number++)
        CHECK_THAT(now.handlers[number] == before->handlers[number], "signal %d", number);
    if (getenv("EXPECT_NO_HOOKS"))
        CHECK(memcmp(now.code, before->code, sizeof now.code) == 0);
    if (getenv("EXPECT_NO_MREMAP_HOOK"))
        CHECK(memcmp(now.code[2], before->code[2], CODE_BYTES) == 0);
    CHECK_EQUAL(now.environment_bytes, before->environment_bytes);
}

static const char *exchange_and_see(int to, int from)
{
    int rank = world_rank(), got;
    struct counters counters = start_counting();
    MPI_Request request;
    MPI_Issend(&rank, 1, MPI_INT, to, 0, MPI_COMM_WORLD, &request);
    MPI_Recv(&got, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(got, from);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return stop_counting(counters);
}

static void print_libraries(void)
{
    bool has_ucx = false, has_ofi = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        has_ucx |= strstr(line, "/libucp.") != NULL;
        has_ofi |= strstr(line, "/libfabric.") != NULL;
    }
    fclose(maps);
    printf("loaded:%s%s\n", has_ucx ? " ucx" : "", has_ofi ? " ofi" : "");
}

/* A port opens TCP, even if the job's own ranks do without it. */
static void linger(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Open_port(MPI_INFO_NULL, port);
    for (double end = MPI_Wtime() + 2.3; MPI_Wtime() < end; usleep(10000))
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Close_port(port);
}

int main(int argc, char **argv)
{
    struct process_state before;
    observe(&before);
    MPI_Init(NULL, NULL);
    int size = world_size(), used = 0;
    CHECK(size <= MOST_RANKS);

    char line[LINE], lines[MOST_RANKS][LINE];
    const char *routes[MOST_RANKS];
    for (int step = 0, rank = world_rank(); step < size; step++)
        routes[(rank + step) % size] =
            exchange_and_see((rank + step) % size, (rank + size - step) % size);
    for (int to = 0; to < size; to++)
        used += sprintf(line + used, "%s ", routes[to]);
    if (argc > 1)
        linger();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Gather(line, LINE, MPI_CHAR, lines, LINE, MPI_CHAR, 0, MPI_COMM_WORLD);
    for (int rank = 0; rank < size && world_rank() == 0; rank++)
        puts(lines[rank]);
    if (world_rank() == 0)
        print_libraries();

    check_unchanged(&before);
    MPI_Finalize();
    check_unchanged(&before);
    return 0;
}
