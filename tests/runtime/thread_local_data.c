/* On two ranks. The program has more thread-local data than a thread's usual stack holds, and rank
 * 0 stays outside MPI while the library's threads move its message and write its file. */
#include <unistd.h>

#include "check.h"

enum { WORDS = 1 << 20 };

static _Thread_local volatile char large[12 << 20];

int main(void)
{
    static int words[WORDS];
    MPI_Request requests[2];
    MPI_File file;
    large[0] = 1;
    MPI_Init(NULL, NULL);
    if (world_rank() == 0) {
        words[WORDS - 1] = 7;
        MPI_File_open(MPI_COMM_SELF, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                      &file);
        MPI_File_iwrite(file, words, WORDS, MPI_INT, &requests[0]);
        MPI_Isend(words, WORDS, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[1]);
        while (access("received", F_OK) != 0)
            usleep(1000);
        CHECK_EQUAL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
        MPI_File_close(&file);
    } else {
        MPI_Recv(words, WORDS, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(words[WORDS - 1], 7);
        fclose(fopen("received", "w"));
    }
    MPI_Finalize();
    return !large[0];
}
