/* What becomes of the memory that MPI allocates, in the way that the argument names. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { MIB = 1 << 20 };

static bool holds(const char *block, size_t bytes, char value)
{
    return block[0] == value && memcmp(block, block + 1, bytes - 1) == 0;
}

/* The child sees the memory as it was at the fork, and nothing that it does reaches the parent. */
static void fork_with(char *block, size_t bytes, bool child_frees)
{
    int go[2], status;
    CHECK(pipe(go) == 0);
    memset(block, 1, bytes);
    if (fork() == 0) {
        CHECK(read(go[0], &(char){0}, 1) == 1 && holds(block, bytes, 1));
        memset(block, 3, bytes);
        if (child_frees)
            MPI_Free_mem(block);
        _exit(0);
    }
    memset(block, 2, bytes);
    CHECK(write(go[1], "", 1) == 1 && wait(&status) > 0 && status == 0);
    CHECK(holds(block, bytes, 2));
}

static void forks(void)
{
    static const size_t sizes[] = {100, 100000, 20 * MIB};
    for (int i = 0; i < 3; i++) {
        char *block, seen;
        MPI_Win window;
        MPI_Alloc_mem((MPI_Aint)sizes[i], MPI_INFO_NULL, &block);
        fork_with(block, sizes[i], true);
        MPI_Free_mem(block);

        MPI_Win_allocate((MPI_Aint)sizes[i], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &block, &window);
        fork_with(block, sizes[i], false);
        MPI_Win_fence(0, window);
        MPI_Get(&seen, 1, MPI_CHAR, !world_rank(), 99, 1, MPI_CHAR, window);
        MPI_Win_fence(0, window);
        CHECK_EQUAL(seen, 2);
        MPI_Win_free(&window);
    }
}

/* For a node that has little memory to spare. The child must not get a copy, nor the parent's. */
static void fork_without_room(void)
{
    char *block;
    int status;
    MPI_Alloc_mem(64 * MIB, MPI_INFO_NULL, &block);
    memset(block, 1, 64 * MIB);
    if (fork() == 0) {
        CHECK(write(STDOUT_FILENO, block, 1) < 0);
        execlp("true", "true", NULL);
        _exit(1);
    }
    CHECK(wait(&status) > 0 && status == 0 && holds(block, 64 * MIB, 1));
    MPI_Free_mem(block);
}

/* Each size of block in turn takes 64 MiB, and gives it back. */
static void blocks(void)
{
    static char *all[64 * MIB / 1024];
    for (size_t bytes = 1024; bytes <= 128 << 10; bytes *= 2) {
        const size_t count = 64 * MIB / bytes;
        for (size_t i = 0; i < count; i++) {
            MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &all[i]);
            memset(all[i], (char)i, bytes);
        }
        for (size_t i = 0; i < count; i++) {
            const size_t block = i * 7 % count;
            CHECK(holds(all[block], bytes, (char)block));
            MPI_Free_mem(all[block]);
        }
    }
    CHECK(process_status("RssShmem") < 32 << 10);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Alloc_mem(100, MPI_INFO_NULL, &all[0]);
    MPI_Free_mem(all[0]);
    CHECK_ERROR(MPI_Free_mem(all[0]), MPI_ERR_BASE, "freed");
}

static void write_to_next(MPI_Win window, const char *own, size_t bytes, char value)
{
    const int next = (world_rank() + 1) % world_size();
    MPI_Win_fence(0, window);
    MPI_Put(&value, 1, MPI_CHAR, next, 0, 1, MPI_CHAR, window);
    MPI_Put(&value, 1, MPI_CHAR, next, (MPI_Aint)bytes - 1, 1, MPI_CHAR, window);
    MPI_Win_fence(0, window);
    CHECK(own[0] == value && own[bytes - 1] == value);
}

/* Windows and busy communicators come and go, and pass many gigabytes through the node's file. */
static void churn(void)
{
    enum { ALIVE = 3 };
    MPI_Win windows[ALIVE];
    char *bases[ALIVE];
    size_t sizes[ALIVE];
    uint64_t random = 1;
    for (int round = 0; round < 300 + ALIVE; round++) {
        const int i = round % ALIVE;
        if (round >= ALIVE) {
            for (int call = 0; call < 10; call++)
                write_to_next(windows[i], bases[i], sizes[i], (char)(round + call));
            MPI_Win_free(&windows[i]);
        }
        if (round >= 300)
            continue;
        sizes[i] = (size_t)(1 + random_below(&random, 30)) * MIB;
        (round % 2 ? MPI_Win_allocate : MPI_Win_allocate_shared)(
            (MPI_Aint)sizes[i], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &bases[i], &windows[i]);
        write_to_next(windows[i], bases[i], sizes[i], (char)round);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    if (strcmp(argv[1], "forks") == 0)
        forks();
    else if (strcmp(argv[1], "fork-without-room") == 0)
        fork_without_room();
    else if (strcmp(argv[1], "blocks") == 0)
        blocks();
    else
        churn();
    MPI_Finalize();
}
