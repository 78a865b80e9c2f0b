/* Usage: FUNCTION [LIBRARY now|lazy]. Calls a function of mixed_library.c, with which it was linked
 * or which it loads. */
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    void *library = dlopen(argc > 2 ? argv[2] : NULL,
                           argc > 3 && strcmp(argv[3], "now") == 0 ? RTLD_NOW : RTLD_LAZY);
    CHECK(library);
    int (*function)(MPI_Comm) = (int (*)(MPI_Comm))dlsym(library, argv[1]);
    int code = function(MPI_COMM_WORLD), length;
    char text[MPI_MAX_ERROR_STRING] = "done";
    if (code)
        MPI_Error_string(code, text, &length);
    puts(text);
    return MPI_Finalize();
}
