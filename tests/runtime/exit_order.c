/* Usage: exit_order STEPS
 *
 * Each letter is a step:
 *   I, F  MPI_Init and MPI_Finalize
 *   S, E  start and end a session; P starts one in which this rank polls alone for a while
 *   W, X  make and free a window and a file
 *   Q     rank 0 exits with status 3
 *   U, V  rank 0 ends by _exit; rank 2 ends by exec
 *   C     fork a child that exits at once
 * Those after a "/" are taken by an exit handler that was registered first of all, and those after
 * a second by a destructor. Each rank prints "done". */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const char *steps = "";
static MPI_Session session;
static MPI_Comm comm;
static MPI_Win window;
static MPI_File file;
static bool is_child;
static int rank;

static void use(MPI_Comm any)
{
    for (int call = 0; call < 20 && !is_child; call++) {
        int sum = 1, size;
        MPI_Comm_size(any, &size);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, any);
        CHECK_EQUAL(sum, size);
    }
}

static void start_session(const char *set)
{
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, set, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
}

static void take_step(char step)
{
    int status;
    switch (step) {
    case 'I':
        MPI_Init(NULL, NULL);
        rank = world_rank();
        use(MPI_COMM_WORLD);
        break;
    case 'F':
        use(MPI_COMM_WORLD);
        MPI_Finalize();
        break;
    case 'S':
        start_session("mpi://WORLD");
        MPI_Comm_rank(comm, &rank);
        use(comm);
        break;
    case 'E':
        use(comm);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
        break;
    case 'W':
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(void *){0}, &window);
        MPI_File_open(MPI_COMM_WORLD, "data",
                      MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                      &file);
        break;
    case 'X':
        CHECK(access("data", F_OK) == 0);
        MPI_Win_free(&window);
        CHECK_EQUAL(MPI_File_close(&file), MPI_SUCCESS);
        break;
    case 'Q':
        if (rank == 0)
            exit(3);
        usleep(1500000);
        break;
    case 'U':
    case 'V':
        if (rank == (step == 'U' ? 0 : 2)) {
            puts("done");
            fflush(stdout);
            if (step == 'V')
                execlp("sleep", "sleep", "1", NULL);
            _exit(0);
        }
        break;
    case 'P':
        /* For longer than a rank goes on after it has lost a connection. */
        start_session("mpi://SELF");
        for (int i = 0; i < 200; i++, usleep(10000))
            MPI_Iprobe(0, 0, comm, &status, MPI_STATUS_IGNORE);
        break;
    default:
        is_child = fork() == 0;
        if (is_child) {
            alarm(20);
            steps = strchr(steps, '/') + 1;
            exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static void take_steps(void)
{
    while (*steps && *steps != '/')
        take_step(*steps++);
    steps += *steps == '/';
}

__attribute__((destructor)) static void last(void)
{
    take_steps();
    if (!is_child)
        puts("done");
}

int main(int argc, char **argv)
{
    steps = argv[1];
    atexit(take_steps);
    take_steps();
}
