/* A library that is opened with RTLD_DEEPBIND allocates and frees past a preloaded module. This is
 * that library, and the program that opens it. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

#ifdef LIBRARY
/* The block grows within what glibc had set aside for it. */
void *grow(void *block);
void *grow(void *block)
{
    return realloc(block, 24);
}
#else
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    void *library = dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND);
    void *block = ((void *(*)(void *))dlsym(library, "grow"))(calloc(1, 1));
    MPI_Bcast(block, 24, MPI_BYTE, 0, MPI_COMM_WORLD);
    free(block);
    MPI_Finalize();
}
#endif
