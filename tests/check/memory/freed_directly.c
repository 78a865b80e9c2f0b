/* Frees as Python's ctypes may, past a preloaded module. The blocks' places then become parts of
 * larger blocks, and of a mapping. */
#include <dlfcn.h>
#include <malloc.h>
#include <mpi.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { SMALL = 2000, LARGE = 30000, HUGE = 40 << 20 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    void (*free_directly)(void *) = (void (*)(void *))dlsym(dlopen("libc.so.6", RTLD_NOW), "free");
    char *blocks[200];
    for (int i = 0; i < 200; i++)
        blocks[i] = malloc(SMALL);
    for (int i = 0; i < 200; i++)
        free_directly(blocks[i]);
    for (int i = 0; i < 10; i++) {
        blocks[i] = malloc(LARGE);
        if (malloc_usable_size(blocks[i]) < LARGE)
            abort();
    }
    for (int i = 0; i < 10; i++)
        for (int at = 0; at < LARGE; at += SMALL)
            MPI_Bcast(blocks[i] + at, LARGE - at, MPI_BYTE, 0, MPI_COMM_WORLD);

    char *block = malloc(HUGE);
    free_directly(block);
    char *memory = mmap(NULL, 2 * HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Bcast(memory + 3 * HUGE / 2, HUGE / 2, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Finalize();
}
