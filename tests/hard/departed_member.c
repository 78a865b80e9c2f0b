/* departed_member windows|transfers|collectives|files
 *
 * Rank 0 leaves while it is a member of a communicator, of windows or of a file, and the job goes
 * on. Every call that needs it must end with an error. As in departed.c, it only tells mpiexec what
 * the end of a session would. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 1 << 18 };

#define CHECK_ABORTED(call) CHECK_ERROR(call, MPI_ERR_PROC_ABORTED, "")

static MPI_Comm comm;
static int rank, size, launcher;
static int data[LONG], results[LONG];

static void become_inactive(void)
{
    dprintf(launcher, "cmd=set_state state=inactive\n");
    CHECK(read(launcher, (char[100]){0}, 100) > 0);
}

/* Rank 0 does not return, and the others do once they know that it has gone. */
static void lose_rank_0(void)
{
    MPI_Barrier(comm);
    if (rank == 0) {
        for (int other = 1; other < size; other++)
            MPI_Recv(NULL, 0, MPI_BYTE, other, 0, comm, MPI_STATUS_IGNORE);
        become_inactive();
        _exit(0);
    }
    while (MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm) == MPI_SUCCESS)
        usleep(1000);
}

static MPI_Win create_window(void)
{
    MPI_Win win;
    CHECK_EQUAL(MPI_Win_create(results, sizeof results, sizeof(int), MPI_INFO_NULL, comm, &win),
                MPI_SUCCESS);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    return win;
}

/* An operation may fail at once, or when it is completed. */
static int get_and_wait(int count, MPI_Datatype type, MPI_Win win)
{
    MPI_Request request;
    const int rc = MPI_Rget(data, count, type, 0, 0, count, type, win, &request);
    return rc ?: MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void use_other_target(MPI_Win win)
{
    const int other = rank % (size - 1) + 1;
    int value = -1;
    CHECK_EQUAL(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Get(&value, 1, MPI_INT, other, 0, 1, MPI_INT, win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_unlock(other, win), MPI_SUCCESS);
    CHECK_EQUAL(value, other);
}

static void use_windows(void)
{
    results[0] = rank;
    MPI_Win unlocked = create_window(), locked = create_window(), all = create_window(),
            fenced = create_window(), posted = create_window();
    MPI_Datatype gaps;
    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    MPI_Group members, first;
    MPI_Comm_group(comm, &members);
    MPI_Group_incl(members, 1, (int[]){0}, &first);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, locked);
    MPI_Win_lock_all(0, all);
    MPI_Win_fence(0, fenced);
    MPI_Win_post(first, 0, posted);
    lose_rank_0();

    CHECK_ABORTED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, unlocked));
    use_other_target(unlocked);
    CHECK_ABORTED(get_and_wait(LONG, MPI_INT, locked));
    CHECK_ABORTED(get_and_wait(1, gaps, locked));
    CHECK_ABORTED(MPI_Put(data, 1, MPI_INT, 0, 0, 1, MPI_INT, locked) ?: MPI_Win_flush(0, locked));
    CHECK_ABORTED(MPI_Win_unlock(0, locked));
    use_other_target(locked);
    CHECK_ABORTED(MPI_Accumulate(data, LONG, MPI_INT, 0, 0, LONG, MPI_INT, MPI_SUM, all)
                      ?: MPI_Win_flush_all(all));
    CHECK_ABORTED(MPI_Win_unlock_all(all));
    MPI_Put(data, LONG, MPI_INT, 0, 0, LONG, MPI_INT, fenced);
    CHECK_ABORTED(MPI_Win_fence(0, fenced));
    CHECK_ABORTED(MPI_Win_wait(posted));
    CHECK_ABORTED(MPI_Win_free(&locked));
}

static bool is_stopped(int pid)
{
    char text[300];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *stat = fopen(text, "r");
    CHECK(stat && fgets(text, sizeof text, stat));
    fclose(stat);
    return strstr(text, ") T ");
}

/* For two ranks. The operations begin while rank 0 is stopped, and it leaves as soon as it runs
 * again. So it may yet answer a get, but it never gives up its own lock. */
static void interrupt_transfers(void)
{
    results[0] = results[LONG - 1] = 7;
    MPI_Win win = create_window(), held = create_window();
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, LONG - 1, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, held);
    int pid = getpid(), pair[2] = {0};
    MPI_Bcast(&pid, 1, MPI_INT, 0, comm);
    MPI_Barrier(comm);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, comm, MPI_STATUS_IGNORE);
        become_inactive();
        raise(SIGSTOP);
        _exit(0);
    }
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm);
    while (!is_stopped(pid))
        usleep(1000);
    MPI_Request whole, with_gaps;
    CHECK_EQUAL(MPI_Rget(data, LONG, MPI_INT, 0, 0, LONG, MPI_INT, win, &whole), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Rget(pair, 2, MPI_INT, 0, 0, 1, ends, win, &with_gaps), MPI_SUCCESS);
    kill(pid, SIGCONT);
    int rc = MPI_Wait(&whole, MPI_STATUS_IGNORE);
    if (rc != MPI_SUCCESS || data[LONG - 1] != 7)
        CHECK_ABORTED(rc);
    rc = MPI_Wait(&with_gaps, MPI_STATUS_IGNORE);
    if (rc != MPI_SUCCESS || pair[1] != 7)
        CHECK_ABORTED(rc);
    CHECK_ABORTED(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, held));
}

/* With `loses`, they must fail in every rank. */
static void call_collectives(int count, bool loses)
{
    MPI_Request requests[3];
    int codes[6] = {MPI_Bcast(data, count, MPI_INT, 0, comm)};
    codes[1] = MPI_Allreduce(data, results, count, MPI_INT, MPI_SUM, comm);
    codes[2] = MPI_Barrier(comm);
    MPI_Ibcast(data, count, MPI_INT, 0, comm, &requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, results, count, MPI_INT, MPI_SUM, comm, &requests[1]);
    MPI_Ibarrier(comm, &requests[2]);
    for (int i = 0; i < 3; i++)
        codes[3 + i] = MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    for (int i = 0, class; i < 6; i++) {
        MPI_Error_class(codes[i], &class);
        CHECK_THAT(class == (loses ? MPI_ERR_PROC_ABORTED : MPI_SUCCESS),
                   "call %d of %d elements gave class %d in rank %d", i, count, class, rank);
    }
}

static void use_collectives(void)
{
    /* Enough for the nodes to set up their shared segments. */
    for (int round = 0; round < 20; round++)
        call_collectives(1, false);
    lose_rank_0();
    call_collectives(1, true);
    call_collectives(LONG, true);
}

static void use_file(void)
{
    MPI_File file;
    MPI_Info info;
    MPI_Offset position, bytes;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    CHECK_EQUAL(MPI_File_open(comm, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file),
                MPI_SUCCESS);
    lose_rank_0();
    CHECK_ABORTED(MPI_File_write_shared(file, data, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_ABORTED(MPI_File_get_position_shared(file, &position));
    CHECK_ABORTED(MPI_File_write_at_all(file, rank, data, 1, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(MPI_File_get_size(file, &bytes), MPI_SUCCESS);
    CHECK_EQUAL(bytes, 0);
}

int main(int argc, char **argv)
{
    const char *fd = getenv("PMI_FD");
    CHECK(fd);
    launcher = atoi(fd);
    MPI_Session session;
    MPI_Group group, staying;
    MPI_Comm rest = MPI_COMM_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Group_excl(group, 1, (int[]){0}, &staying);
    if (rank)
        MPI_Comm_create_from_group(staying, "rest", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &rest);
    if (strcmp(argv[1], "windows") == 0)
        use_windows();
    else if (strcmp(argv[1], "transfers") == 0)
        interrupt_transfers();
    else if (strcmp(argv[1], "collectives") == 0)
        use_collectives();
    else
        use_file();
    MPI_Barrier(rest);
    CHECK_EQUAL(MPI_Session_finalize(&session), MPI_SUCCESS);
    return 0;
}
