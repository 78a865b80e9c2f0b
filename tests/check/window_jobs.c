/* Usage: window_jobs unfinished|overlapping|new_types|long|null|bottom
 * What needs a checked job of its own, with three ranks. */
#include "check.h"

static int words[4];
static const int one = 1;

static MPI_Win window_over_words(void)
{
    MPI_Win win;
    MPI_Win_create(words, sizeof words, sizeof *words, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    return win;
}

static void leave_epochs_open(int rank)
{
    MPI_Win win = window_over_words();
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    else if (rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    else
        MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
}

static void put_through_other_window(int rank)
{
    MPI_Win first = window_over_words(), second = window_over_words();
    MPI_Win_fence(0, first);
    MPI_Win_fence(0, second);
    MPI_Put(&one, 1, MPI_INT, 0, rank, 1, MPI_INT, second);
    MPI_Win_fence(MPI_MODE_NOSTORE, second);
    MPI_Win_fence(MPI_MODE_NOSTORE, first);
    MPI_Win_free(&first);
    MPI_Win_free(&second);
}

/* Each datatype may get the address of the one before. */
static void put_with_new_types(int rank)
{
    MPI_Win win = window_over_words();
    MPI_Win_fence(0, win);
    for (int i = 0; rank == 0 && i < 4; i++) {
        MPI_Datatype type;
        MPI_Type_create_indexed_block(1, 1, &i, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Put(&one, 1, MPI_INT, 1, 0, 1, type, win);
        MPI_Type_free(&type);
    }
    MPI_Win_fence(MPI_MODE_NOSTORE, win);
    MPI_Win_free(&win);
}

static void expose_from_null(MPI_Aint bytes)
{
    MPI_Win win;
    MPI_Win_create(NULL, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_free(&win);
}

/* No two puts abut. Prints by how many MiB the peak memory grew, where it grew most. */
static void run_long_epochs(int rank)
{
    enum { PUTS = 200000 };
    MPI_Win win;
    char *base;
    MPI_Win_allocate(2 * PUTS, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    memset(base, 0, 2 * PUTS);
    long growth = -process_status("VmHWM");
    MPI_Win_lock_all(0, win);
    for (int i = 0; rank == 0 && i < PUTS; i++) {
        MPI_Put("a", 1, MPI_CHAR, 1, 2 * i + 1, 1, MPI_CHAR, win);
        MPI_Win_flush(1, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    for (int i = 0; rank == 0 && i < PUTS; i++)
        MPI_Put("b", 1, MPI_CHAR, 1, 2 * i, 1, MPI_CHAR, win);
    /* The puts that were not recorded are no stores. */
    MPI_Win_fence(MPI_MODE_NOSTORE, win);
    CHECK(rank != 1 || memcmp(base + 2 * PUTS - 2, "ba", 2) == 0);
    growth += process_status("VmHWM");
    MPI_Allreduce(MPI_IN_PLACE, &growth, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld\n", growth >> 10);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "unfinished") == 0)
        leave_epochs_open(world_rank());
    else if (strcmp(argv[1], "overlapping") == 0)
        put_through_other_window(world_rank());
    else if (strcmp(argv[1], "new_types") == 0)
        put_with_new_types(world_rank());
    else if (strcmp(argv[1], "null") == 0)
        expose_from_null(sizeof words);
    else if (strcmp(argv[1], "bottom") == 0)
        expose_from_null((MPI_Aint)words + sizeof words);
    else
        run_long_epochs(world_rank());
    MPI_Finalize();
    return 0;
}
