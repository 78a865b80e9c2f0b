/* Usage: stuck SCENE [FILE]
 * Puts a job in one of the states that Koine reports on. A rank that is outside MPI stays there
 * until FILE exists, and then the job ends well. Each rank first prints "rank pid". */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static int rank, size, word;
static const char *release;

static void stay_outside(void)
{
    while (access(release, F_OK) != 0)
        usleep(20000);
}

static __attribute__((noinline)) void await_the_answer(int source, int tag, MPI_Comm comm)
{
    CHECK(MPI_Recv(&word, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    if (rank == 1)
        await_the_answer(0, 8, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void wrong_tag_alone(void)
{
    MPI_Send(&word, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
    await_the_answer(0, 8, MPI_COMM_WORLD);
}

static void wrong_communicator(void)
{
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    MPI_Comm_set_name(other, "the \"other\" one");
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 3, other);
    if (rank == 1)
        await_the_answer(0, 3, MPI_COMM_WORLD);
}

static void ring(void)
{
    MPI_Ssend(&word, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
}

static void mismatch(void)
{
    if (rank == 0)
        MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    else
        MPI_Barrier(MPI_COMM_WORLD);
}

/* By then the collectives of a node run through shared memory. */
static void late_mismatch(void)
{
    for (int call = 0; call < 20; call++)
        MPI_Barrier(MPI_COMM_WORLD);
    mismatch();
}

static void *await_anyone(void *unused)
{
    await_the_answer(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD);
    return NULL;
}

static void threads_stuck(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, await_anyone, NULL);
    await_anyone(NULL);
}

static void *send_late(void *unused)
{
    stay_outside();
    for (int to = 0; to < size; to++)
        MPI_Send(&rank, 1, MPI_INT, to, 0, MPI_COMM_WORLD);
    return NULL;
}

static pthread_t late_sender;

static void thread_may_send(void)
{
    if (rank == size - 1)
        pthread_create(&late_sender, NULL, send_late, NULL);
    await_the_answer(size - 1, 0, MPI_COMM_WORLD);
    if (rank == size - 1)
        pthread_join(late_sender, NULL);
}

static void *meet_in_session(void *is_late)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    if (is_late)
        stay_outside();
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "library", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return NULL;
}

static void late_session(void)
{
    if (rank == 0)
        pthread_create(&late_sender, NULL, meet_in_session, &word);
    else
        meet_in_session(NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        pthread_join(late_sender, NULL);
}

static pthread_t starter;
static pthread_barrier_t started;

static void *start_a_sender(void *unused)
{
    usleep(500000);
    pthread_create(&late_sender, NULL, send_late, NULL);
    pthread_barrier_wait(&started);
    return NULL;
}

/* Rank 0 gains a thread while it is in MPI_Init, where it waits for the others. */
static void delay_init(void)
{
    if (strcmp(getenv("PMI_RANK") ?: "0", "0") != 0) {
        sleep(1);
        return;
    }
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&starter, NULL, start_a_sender, NULL);
}

static void thread_began_in_init(void)
{
    if (rank == 0) {
        pthread_barrier_wait(&started);
        pthread_join(starter, NULL);
    }
    await_the_answer(0, 0, MPI_COMM_WORLD);
    if (rank == 0)
        pthread_join(late_sender, NULL);
}

static void last_computes(void)
{
    if (rank == size - 1)
        send_late(NULL);
    await_the_answer(size - 1, 0, MPI_COMM_WORLD);
}

static void all_compute(void)
{
    stay_outside();
}

static void last_polls(void)
{
    for (int flag; rank == size - 1 && access(release, F_OK) != 0; usleep(100))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

static int convert_slowly(void *from, MPI_Datatype type, int count, void *to, MPI_Offset position,
                          void *state)
{
    stay_outside();
    memcpy(to, from, sizeof word);
    return MPI_SUCCESS;
}

static int extent_of_word(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = sizeof word;
    return MPI_SUCCESS;
}

/* The last rank is inside MPI, held up in a write. */
static void last_writes(void)
{
    char path[4096];
    MPI_File file;
    snprintf(path, sizeof path, "%s.data", release);
    CHECK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                        &file) == MPI_SUCCESS);
    MPI_Register_datarep("slow", MPI_CONVERSION_FN_NULL, convert_slowly, extent_of_word, NULL);
    CHECK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "slow", MPI_INFO_NULL) == MPI_SUCCESS);
    if (rank == size - 1) {
        CHECK(MPI_File_write_at(file, 0, &word, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        CHECK(access(release, F_OK) == 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_close(&file);
}

/* One job's ranks all wait for the other's. The port's name passes in a link beside FILE. */
static void meet(bool accepting)
{
    char link[4096], port[MPI_MAX_PORT_NAME] = "";
    snprintf(link, sizeof link, "%s.port", release);
    if (accepting && rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK(symlink(port, link) == 0);
    }
    while (!accepting && readlink(link, port, sizeof port - 1) < 0)
        usleep(20000);
    MPI_Comm other;
    (accepting ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                                     &other);
    MPI_Comm_disconnect(&other);
}

static void accepts(void)
{
    meet(true);
}

static void connects_late(void)
{
    stay_outside();
    meet(false);
}

static const struct {
    const char *name;
    void (*play)(void);
} scenes[] = {
    {"wrong-tag", wrong_tag},
    {"wrong-tag-alone", wrong_tag_alone},
    {"wrong-communicator", wrong_communicator},
    {"ring", ring},
    {"mismatch", mismatch},
    {"late-mismatch", late_mismatch},
    {"threads-stuck", threads_stuck},
    {"thread-may-send", thread_may_send},
    {"thread-began-in-init", thread_began_in_init},
    {"last-computes", last_computes},
    {"all-compute", all_compute},
    {"last-polls", last_polls},
    {"last-writes", last_writes},
    {"late-session", late_session},
    {"accepts", accepts},
    {"connects-late", connects_late},
};

int main(int argc, char **argv)
{
    int provided;
    bool threaded = strncmp(argv[1], "thread", 6) == 0;
    release = argv[argc - 1];
    if (strcmp(argv[1], "thread-began-in-init") == 0)
        delay_init();
    MPI_Init_thread(NULL, NULL, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    rank = world_rank();
    size = world_size();
    printf("%d %d\n", rank, getpid());
    fflush(stdout);
    size_t scene = 0;
    while (strcmp(scenes[scene].name, argv[1]) != 0)
        CHECK(++scene < sizeof scenes / sizeof *scenes);
    scenes[scene].play();
    MPI_Finalize();
}
