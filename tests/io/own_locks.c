/* own_locks [atomic]: MPI-IO on a file that the program locks itself. With "atomic", it only checks
 * the error of an atomic write under such a lock, for ranks on several nodes. */
#include <sys/file.h>

#include "io/files.h"

enum { WORDS = 200, AMODE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static const char name[] = "locked.dat";
static int rank, size;

static int open_plainly(void)
{
    int fd = open(name, O_RDWR | O_CREAT, 0600);
    CHECK(fd >= 0);
    return fd;
}

/* The last rank takes it, without waiting. The others get -1. */
static int take_lock(int command, struct flock range)
{
    MPI_Barrier(MPI_COMM_WORLD);
    int fd = rank == size - 1 ? open_plainly() : -1;
    CHECK(fd < 0 || (command ? fcntl(fd, command, &range) : flock(fd, LOCK_EX | LOCK_NB)) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    return fd;
}

static bool is_locked(int fd)
{
    struct flock whole = {.l_type = F_WRLCK};
    CHECK(fcntl(fd, F_OFD_GETLK, &whole) == 0);
    return whole.l_type != F_UNLCK;
}

static int count_descriptors(void)
{
    struct stat file, other;
    CHECK(stat(name, &file) == 0);
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count +=
            fstat(fd, &other) == 0 && other.st_dev == file.st_dev && other.st_ino == file.st_ino;
    return count;
}

static void write_in_every_way(MPI_File file)
{
    static int round;
    int words[WORDS], back[WORDS];
    set_view(file, rank * sizeof(int), MPI_INT, spaced(1, size + 1, MPI_INT), "native");
    for (int way = 0; way < 3; way++) {
        for (int i = 0; i < WORDS; i++)
            words[i] = ++round * size + rank;
        for (int i = 0; way == 0 && i < WORDS; i++)
            MPI_File_write_at(file, i, &words[i], 1, MPI_INT, MPI_STATUS_IGNORE);
        if (way)
            (way == 1 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, words, WORDS, MPI_INT,
                                                                   MPI_STATUS_IGNORE);
        MPI_File_sync(file);
        MPI_File_read_at(file, 0, back, WORDS, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(memcmp(words, back, sizeof words) == 0);
    }
}

static void a_lock_holds_nothing_up(int command, struct flock range, bool atomic)
{
    int fd = take_lock(command, range);
    MPI_File file = open_file(MPI_COMM_WORLD, name, AMODE, MPI_INFO_NULL);
    MPI_File_set_atomicity(file, atomic);
    write_in_every_way(file);
    MPI_File_close(&file);
    CHECK(fd < 0 || command != F_SETLK || is_locked(fd));
    close(fd);
}

static void an_open_file_can_be_locked(void)
{
    MPI_File file = open_file(MPI_COMM_WORLD, name, AMODE, MPI_INFO_NULL);
    for (int i = 0; i < WORDS; i++)
        MPI_File_write_at(file, rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    close(take_lock(F_SETLK, (struct flock){.l_type = F_WRLCK}));
    MPI_File_close(&file);
}

static void a_lock_outlasts_many_opens(void)
{
    int fd = take_lock(F_SETLK, (struct flock){.l_type = F_WRLCK});
    const int amodes[] = {AMODE, MPI_MODE_RDONLY, MPI_MODE_WRONLY};
    MPI_File file;
    for (int i = 0; i < 30; i++) {
        file = open_file(MPI_COMM_WORLD, name, amodes[i % 3], MPI_INFO_NULL);
        MPI_File_close(&file);
    }
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, name, AMODE | MPI_MODE_EXCL, MPI_INFO_NULL, &file),
                MPI_ERR_FILE_EXISTS, name);
    CHECK(fd < 0 || is_locked(fd));
    CHECK(count_descriptors() <= (fd < 0 ? 0 : 3));
    close(fd);
    file = open_file(MPI_COMM_WORLD, "other.dat", NEW_FILE, MPI_INFO_NULL);
    MPI_File_close(&file);
    CHECK_EQUAL(count_descriptors(), 0);
}

static void an_atomic_write_gives_up(void)
{
    int fd = take_lock(F_SETLK, (struct flock){.l_type = F_WRLCK});
    MPI_File file = open_file(MPI_COMM_WORLD, name, AMODE, MPI_INFO_NULL);
    MPI_File_set_atomicity(file, true);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_write_at(file, rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE),
                MPI_ERR_FILE_IN_USE, "keeps the whole file locked");
    MPI_File_close(&file);
    close(fd);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = world_rank();
    size = world_size();
    MPI_Comm node;
    int neighbours;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    if (argc > 1) {
        an_atomic_write_gives_up();
        return MPI_Finalize();
    }
    const int commands[] = {F_SETLK, F_OFD_SETLK, 0};
    for (int i = 0; i < 3; i++) {
        a_lock_holds_nothing_up(commands[i], (struct flock){.l_type = F_WRLCK}, false);
        a_lock_holds_nothing_up(commands[i], (struct flock){.l_type = F_RDLCK}, neighbours == size);
        a_lock_holds_nothing_up(commands[i], (struct flock){.l_type = F_WRLCK, .l_len = 64},
                                commands[i] || neighbours == size);
    }
    an_open_file_can_be_locked();
    a_lock_outlasts_many_opens();
    return MPI_Finalize();
}
