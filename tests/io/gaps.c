/* gaps FILE OPENERS WAY [KEY VALUE]...: in each of PIECES periods, rank r writes piece r, as bytes
 * of r + 1; the last piece of a period is nobody's. The file is opened by all ranks together
 * ("world"), by "pairs" or by each "self". Each rank prints how many writes it made.
 *
 * With POSE_AS_NFS in the environment, every file system claims to be NFS. */
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "io/files.h"

enum { PIECES = 300, PIECE = 24, BYTES = PIECES * PIECE };

__attribute__((visibility("default"))) int fstatfs(int fd, struct statfs *system)
{
    int result = (int)syscall(SYS_fstatfs, fd, system);
    if (getenv("POSE_AS_NFS"))
        system->f_type = NFS_SUPER_MAGIC;
    return result;
}

static void write_by(const char *way, MPI_File file, const char *data)
{
    if (strcmp(way, "collective") == 0)
        MPI_File_write_all(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    else if (strcmp(way, "strided") == 0)
        MPI_File_write(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    else
        for (int i = 0; i < PIECES; i++)
            MPI_File_write(file, data, PIECE, MPI_BYTE, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = world_rank();
    MPI_Comm openers;
    MPI_Comm_split(MPI_COMM_WORLD, *argv[2] == 'w' ? 0 : rank / (*argv[2] == 'p' ? 2 : 1), 0,
                   &openers);
    MPI_File file = open_file(openers, argv[1], MPI_MODE_RDWR, info_of((const char **)argv + 4));
    set_view(file, rank * PIECE, MPI_BYTE, spaced(PIECE, PIECE * (world_size() + 1), MPI_BYTE),
             "native");
    static char data[BYTES], back[BYTES];
    memset(data, rank + 1, BYTES);

    /* Every client caches the old contents before any rank writes. */
    MPI_Barrier(MPI_COMM_WORLD);
    int plain = open(argv[1], O_RDONLY);
    while (read(plain, back, BYTES) > 0)
        continue;
    MPI_Barrier(MPI_COMM_WORLD);
    long writes = calls("syscw:");
    write_by(argv[3], file, data);
    writes = calls("syscw:") - writes;
    if (strcmp(argv[3], "pieces-then-reserve") == 0)
        MPI_File_preallocate(file, BYTES * (world_size() + 1) + 5000);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(file, 0, back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK(memcmp(data, back, BYTES) == 0);

    /* After this a rank must see the others' bytes, even those of other opens. */
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(file, back, PIECE * world_size(), MPI_BYTE, MPI_STATUS_IGNORE);
    for (int i = 0; i < PIECE * world_size(); i++)
        CHECK_EQUAL(back[i], i / PIECE + 1);
    MPI_File_close(&file);
    close(plain);
    MPI_Comm_free(&openers);
    printf("%ld\n", writes);
    MPI_Finalize();
}
