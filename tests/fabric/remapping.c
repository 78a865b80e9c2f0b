/* Two ranks move long messages between buffers, and put other pages behind those between messages.
 * Usage: remapping [-b BYTES] [hooked | WAY...]
 * The ways are those of remappings.h, alloc_mem, realloc and read_only. By default it takes all,
 * and with `hooked` those that a library's cache sees. It prints each, and how
 * often the new buffer overlapped the old. */
#include "fabric/remappings.h"

enum { ROUNDS = 2 };

static int rank, peer;
static uint64_t transfers;
static const char *doing;

static void fill(const struct buffer *buffer, uint64_t pattern)
{
    uint64_t *words = (uint64_t *)buffer->base;
    for (size_t i = 0; i < buffer->bytes / 8; i++)
        words[i] = pattern << 32 | i;
}

static void expect(const struct buffer *buffer, uint64_t pattern, const char *operation)
{
    const uint64_t *words = (const uint64_t *)buffer->base;
    for (size_t i = 0; i < buffer->bytes / 8; i++)
        CHECK_THAT(words[i] == (pattern << 32 | i), "%s, %s: byte %zu has %#llx in transfer %#llx",
                   doing, operation, 8 * i, (unsigned long long)words[i],
                   (unsigned long long)pattern);
}

static void send_message(const struct buffer *buffer, int sender)
{
    const int words = (int)(buffer->bytes / 8);
    transfers++;
    if (rank == sender) {
        fill(buffer, transfers);
        MPI_Send(buffer->base, words, MPI_UINT64_T, peer, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer->base, words, MPI_UINT64_T, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect(buffer, transfers, "receive");
    }
}

static MPI_Win window;
static struct buffer exposed;

static void send_forth(const struct buffer *buffer)
{
    send_message(buffer, 0);
}

static void send_back(const struct buffer *buffer)
{
    send_message(buffer, 1);
}

static void put(const struct buffer *buffer)
{
    const int words = (int)(buffer->bytes / 8);
    fill(buffer, ++transfers);
    MPI_Win_fence(0, window);
    MPI_Put(buffer->base, words, MPI_UINT64_T, peer, 0, words, MPI_UINT64_T, window);
    MPI_Win_fence(0, window);
    expect(&exposed, transfers, "put");
}

static void get(const struct buffer *buffer)
{
    const int words = (int)(buffer->bytes / 8);
    fill(&exposed, ++transfers);
    MPI_Win_fence(0, window);
    MPI_Get(buffer->base, words, MPI_UINT64_T, peer, 0, words, MPI_UINT64_T, window);
    MPI_Win_fence(0, window);
    expect(buffer, transfers, "get");
}

/* Each kind of operation is in turn the first to meet the new pages. */
static void try_way(const struct remapping *way)
{
    static void (*const operations[])(const struct buffer *) = {send_forth, send_back, put, get};
    struct buffer buffer = {.bytes = exposed.bytes};
    int kept = 0;
    doing = way->name;
    way->create(&buffer);
    send_forth(&buffer);
    for (int i = 0; i < 4 * ROUNDS; i++) {
        const uintptr_t before = (uintptr_t)buffer.base;
        way->remap(&buffer);
        kept += (size_t)labs((long)((uintptr_t)buffer.base - before)) < buffer.bytes;
        operations[i % 4](&buffer);
    }
    way->destroy(&buffer);
    if (rank == 0)
        printf("%s %d\n", way->name, kept);
}

static void alloc_mem(struct buffer *buffer)
{
    MPI_Alloc_mem((MPI_Aint)buffer->bytes, MPI_INFO_NULL, &buffer->base);
}

static void free_mem(struct buffer *buffer)
{
    MPI_Free_mem(buffer->base);
}

/* So large a block is not kept for reuse. */
static void alloc_much_mem(struct buffer *buffer)
{
    MPI_Alloc_mem((MPI_Aint)buffer->bytes + (32 << 20), MPI_INFO_NULL, &buffer->base);
}

static void by_free_mem(struct buffer *buffer)
{
    free_mem(buffer);
    (transfers % 3 ? alloc_much_mem : alloc_mem)(buffer);
}

static void by_realloc(struct buffer *buffer)
{
    buffer->base = realloc(buffer->base, 64);
    CHECK(buffer->base);
    buffer->base = realloc(buffer->base, buffer->bytes);
    CHECK(buffer->base);
}

/* The pages are first sent while they are the kernel's page of zeros. */
static void by_first_write(struct buffer *buffer)
{
    const int words = (int)(buffer->bytes / 8);
    mapped(mmap(buffer->base, buffer->bytes, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0));
    MPI_Sendrecv(buffer->base, words, MPI_UINT64_T, peer, 0, exposed.base, words, MPI_UINT64_T,
                 peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_THAT(memcmp(buffer->base, exposed.base, buffer->bytes) == 0, "zeros did not arrive");
    CHECK(mprotect(buffer->base, buffer->bytes, READ_WRITE) == 0);
}

static const struct remapping with_mpi[] = {
    {"alloc_mem", alloc_much_mem, by_free_mem, free_mem, BOTH},
    {"realloc", allocate, by_realloc, release, BOTH},
    {"read_only", map_anonymous, by_first_write, unmap, HOOKS},
};

static bool is_wanted(const struct remapping *way, char **names)
{
    if (!*names)
        return true;
    if (strcmp(*names, "hooked") == 0)
        return way->watchers & HOOKS;
    while (*names && strcmp(*names, way->name) != 0)
        names++;
    return *names;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_EQUAL(world_size(), 2);
    rank = world_rank();
    peer = 1 - rank;
    char **names = argv + 1;
    exposed.bytes = 256 << 10;
    if (argc > 2 && strcmp(argv[1], "-b") == 0) {
        exposed.bytes = strtoul(argv[2], NULL, 0);
        names += 2;
    }
    map_anonymous(&exposed);
    MPI_Win_create(exposed.base, (MPI_Aint)exposed.bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    for (size_t i = 0; i < REMAPPINGS + sizeof with_mpi / sizeof *with_mpi; i++) {
        const struct remapping *way = i < REMAPPINGS ? &remappings[i] : &with_mpi[i - REMAPPINGS];
        if (is_wanted(way, names))
            try_way(way);
    }
    CHECK_THAT(transfers > 0, "no way has that name");
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
