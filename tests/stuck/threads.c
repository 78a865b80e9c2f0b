/* Usage: threads SCENE LEVEL
 * Two threads of each rank call MPI, at the thread level with that index. */
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static pthread_t thread;
static int word;
static _Atomic long waiter;

static void *receive(void *unused)
{
    waiter = syscall(SYS_gettid);
    MPI_Recv(&(int){0}, 1, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE); /* waits */
    return NULL;
}

static bool sleeps(long tid)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", tid);
    FILE *file = fopen(path, "r");
    CHECK(!file || (fscanf(file, "%*d %*s %c", &state) == 1 && fclose(file) == 0));
    return state == 'S';
}

/* Returns once it has settled into its wait. */
static void start_waiter(void *(*wait)(void *))
{
    pthread_create(&thread, NULL, wait, NULL);
    for (int looks = 0; looks < 10; usleep(10000))
        looks += sleeps(waiter);
}

static void send_to_receiver(void)
{
    start_waiter(receive);
    MPI_Ssend(&word, 1, MPI_INT, 0, 1, MPI_COMM_SELF); /* joins in */
    pthread_join(thread, NULL);
}

static void *meet(void *unused)
{
    MPI_Barrier(MPI_COMM_WORLD); /* in turn */
    return NULL;
}

static void *ask(void *unused)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Info info;
    MPI_Is_thread_main(&word);
    MPI_Error_string(MPI_ERR_TAG, text, &word);
    MPI_Info_create(&info);
    MPI_Info_free(&info);
    return NULL;
}

static void *complete(void *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE); /* completes */
    return NULL;
}

static void *finalize(void *unused)
{
    waiter = syscall(SYS_gettid);
    MPI_Finalize();
    return NULL;
}

static void run(void *(*function)(void *), void *argument)
{
    pthread_create(&thread, NULL, function, argument);
    pthread_join(thread, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                          MPI_THREAD_MULTIPLE};
    MPI_Request request;
    MPI_Init_thread(NULL, NULL, levels[atoi(argv[2])], &word);
    if (strcmp(argv[1], "in-turn") == 0)
        run(meet, NULL);
    if (strcmp(argv[1], "asks") == 0)
        run(ask, NULL);
    if (strcmp(argv[1], "completes") == 0 && MPI_Ibarrier(MPI_COMM_WORLD, &request) == MPI_SUCCESS)
        run(complete, &request);
    if (strncmp(argv[1], "at-once", 7) == 0)
        send_to_receiver();
    if (strcmp(argv[1], "at-once-then-stuck") == 0)
        receive(NULL);
    if (strcmp(argv[1], "left-waiting") == 0)
        start_waiter(receive);
    if (strcmp(argv[1], "both-finalize") == 0)
        world_rank() ? (void)pause() : start_waiter(finalize);
    MPI_Finalize(); /* ends */
}
