/* other_jobs CASE [ARGUMENT]: windows and files whose ranks are of several jobs. */
#include "fault/fault.h"

/* In longs. A window's part is too large for a slab. */
enum { PART = 1 << 16 };

static char **arguments;

struct storage {
    MPI_Comm comm;
    MPI_Win win;
    long *part;
    MPI_File file;
};

static struct storage open_storage(MPI_Comm comm)
{
    struct storage storage = {.comm = comm};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    CHECK_OK(MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                           info, &storage.file));
    MPI_Info_free(&info);
    CHECK_OK(MPI_Win_allocate(PART * sizeof(long), sizeof(long), MPI_INFO_NULL, comm, &storage.part,
                              &storage.win));
    MPI_Win_set_errhandler(storage.win, MPI_ERRORS_RETURN);
    memset(storage.part, -1, PART * sizeof(long));
    return storage;
}

/* Each rank gets the number of the one before it, through the window and through the file. */
static void pass_on(const struct storage *storage)
{
    const int size = size_of(storage->comm);
    const long own = rank_in(storage->comm), before = (own + size - 1) % size;
    MPI_Group all;
    MPI_Comm_group(storage->comm, &all);
    CHECK_OK(MPI_Win_post(all, 0, storage->win) ?: MPI_Win_start(all, 0, storage->win));
    CHECK_OK(MPI_Put(&own, 1, MPI_LONG, (own + 1) % size, 0, 1, MPI_LONG, storage->win));
    CHECK_OK(MPI_Win_complete(storage->win) ?: MPI_Win_wait(storage->win));
    CHECK_EQUAL(storage->part[0], before);
    MPI_Group_free(&all);

    long value = -1;
    CHECK_OK(MPI_File_write_ordered(storage->file, &own, 1, MPI_LONG, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_sync(storage->file));
    CHECK_OK(MPI_File_read_at_all(storage->file, before * (MPI_Offset)sizeof value, &value, 1,
                                  MPI_LONG, MPI_STATUS_IGNORE));
    CHECK_EQUAL(value, before);
}

static void close_storage(struct storage *storage, int class)
{
    CHECK_CLASS(MPI_Win_free(&storage->win), class);
    CHECK_CLASS(MPI_File_close(&storage->file), class);
    CHECK(storage->win == MPI_WIN_NULL && storage->file == MPI_FILE_NULL);
}

static MPI_Comm merge(MPI_Comm both, bool is_last)
{
    MPI_Comm merged;
    CHECK_OK(MPI_Intercomm_merge(both, is_last, &merged));
    CHECK_OK(MPI_Comm_free(&both));
    return merged;
}

/* Two jobs run this, and nobody dies. The argument is "accept" or "connect". */
static void connected(void)
{
    const bool accepts = strcmp(arguments[2], "accept") == 0;
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm both;
    if (accepts && world_rank() == 0) {
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
        CHECK_EQUAL(symlink(port, "port"), 0);
    }
    while (!accepts && readlink("port", port, sizeof port - 1) < 0)
        usleep(1000);
    CHECK_OK((accepts ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, WORLD, &both));
    struct storage storage = open_storage(merge(both, accepts));
    pass_on(&storage);
    close_storage(&storage, MPI_SUCCESS);
    CHECK_OK(MPI_Comm_disconnect(&storage.comm));
}

/* In each round the last rank dies, and a child takes its place. The argument is the rounds. */
static void replaced(void)
{
    MPI_Comm comm, other;
    int round = 0;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    else
        comm = merge(other, true);
    for (;; round++) {
        CHECK_OK(MPI_Bcast(&round, 1, MPI_INT, 0, comm));
        struct storage storage = open_storage(comm);
        pass_on(&storage);
        if (round == atoi(arguments[2])) {
            close_storage(&storage, MPI_SUCCESS);
            return;
        }
        SUCCEEDS(MPIX_Comm_agree(comm, &(int){1}));
        if (rank_in(comm) == size_of(comm) - 1)
            die_now();
        CHECK_CLASS(MPI_Win_fence(0, storage.win), MPIX_ERR_PROC_FAILED);
        close_storage(&storage, MPIX_ERR_PROC_FAILED);
        revoke_and_shrink(&comm);
        CHECK_OK(MPI_Comm_spawn(arguments[0], arguments + 1, 1, MPI_INFO_NULL, 0, comm, &other,
                                MPI_ERRCODES_IGNORE));
        CHECK_OK(MPI_Comm_free(&comm));
        comm = merge(other, false);
    }
}

int main(int argc, char **argv)
{
    start_tolerant(MPI_THREAD_SINGLE);
    CHECK_EQUAL(argc, 3);
    arguments = argv;
    RUN_NAMED(argv[1], CASE(connected), CASE(replaced));
    return end_tolerant();
}
