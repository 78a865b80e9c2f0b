/* Ranks learn of deaths without talking to the dead. Usage: detector CASE [VICTIMS [STOPPED]],
 * where the last two are lists of ranks such as 0,2-5. */
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "fault/fault.h"

enum { MOST_RANKS = 256 };

static int rank, size;
static char **arguments;
static bool is_victim[MOST_RANKS], is_stopped[MOST_RANKS];
static int victims;

static int read_list(const char *list, bool *members)
{
    int count = 0;
    for (char *at = (char *)list; at && *at; at += *at == ',') {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (; first <= last; first++, count++)
            members[first] = true;
    }
    return count;
}

static void expect_victims(void)
{
    await_failures(WORLD, victims);
    MPI_Group failed, world;
    CHECK_OK(MPIX_Comm_get_failed(WORLD, &failed));
    MPI_Comm_group(WORLD, &world);
    for (int other = 0, place; other < size; other++) {
        MPI_Group_translate_ranks(world, 1, &other, failed, &place);
        CHECK_EQUAL(place != MPI_UNDEFINED, is_victim[other]);
    }
    MPI_Group_free(&failed);
    MPI_Group_free(&world);
}

/* So no survivor finalizes, and ends the detection, before all have learnt. */
static void meet_survivors(void)
{
    MPI_Comm survivors;
    CHECK_OK(MPIX_Comm_shrink(WORLD, &survivors));
    CHECK_EQUAL(size_of(survivors), size - victims);
    MPI_Comm_free(&survivors);
}

static void dies(void)
{
    if (is_victim[rank])
        die_now();
    expect_victims();
    meet_survivors();
}

static void execs(void)
{
    if (is_victim[rank]) {
        announce_death();
        execlp("sh", "sh", "-c", "kill -9 $$", NULL);
    }
    dies();
}

/* A file tells the child that the survivors have learnt of its parent's death. */
static void leaves_a_child(void)
{
    pid_t child = fork();
    if (!child) {
        for (int i = 0; is_victim[rank] && access("learnt", F_OK) != 0 && i < 60000; i++)
            usleep(1000);
        _exit(0);
    }
    if (!is_victim[rank])
        CHECK_EQUAL(waitpid(child, NULL, 0), child);
    dies();
    fclose(fopen("learnt", "w"));
}

static char state_of(int pid)
{
    char path[32], state = '?';
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK_EQUAL(fscanf(file, "%*d %*s %c", &state), 1);
    fclose(file);
    return state;
}

/* The stopped ranks go on only when all others have learnt. */
static void dies_beside_stopped_ranks(void)
{
    int pids[MOST_RANKS];
    MPI_Comm running;
    CHECK_OK(MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, WORLD));
    CHECK_OK(MPI_Comm_split(WORLD, is_victim[rank] || is_stopped[rank], 0, &running));
    /* Nobody dies while a rank may still need a stopped one. */
    for (int other = 0; other < size; other++)
        if (is_victim[other] && !is_victim[rank])
            SUCCEEDS(MPI_Ssend(NULL, 0, MPI_INT, other, 0, WORLD));
    for (int other = 0; other < size; other++)
        if (is_victim[rank] && !is_victim[other])
            CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE));
    if (is_stopped[rank])
        raise(SIGSTOP);
    for (int other = 0; other < size && is_victim[rank]; other++)
        while (is_stopped[other] && state_of(pids[other]) != 'T')
            usleep(200);
    if (is_victim[rank])
        die_now();
    expect_victims();
    if (!is_stopped[rank])
        CHECK_OK(MPI_Barrier(running));
    for (int other = 0; other < size && !is_stopped[rank] && rank_in(running) == 0; other++)
        if (is_stopped[other])
            kill(pids[other], SIGCONT);
    MPI_Comm_free(&running);
    meet_survivors();
}

/* Of two ranks that both live, one must go. */
static void breaks_connections(void)
{
    CHECK_OK(MPI_Barrier(WORLD));
    if (rank == 0)
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD));
    else
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
    for (int fd = 3; fd < 256 && rank == 1; fd++) {
        struct sockaddr_storage peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.ss_family != AF_UNIX)
            shutdown(fd, SHUT_RDWR);
    }
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
}

static MPI_Comm spawn(char *name, int count)
{
    MPI_Comm children;
    CHECK_OK(MPI_Comm_spawn(arguments[0], (char *[]){name, NULL}, count, MPI_INFO_NULL, 0, WORLD,
                            &children, MPI_ERRCODES_IGNORE));
    MPI_Comm_set_errhandler(children, MPI_ERRORS_RETURN);
    return children;
}

static MPI_Comm parents(void)
{
    MPI_Comm comm;
    MPI_Comm_get_parent(&comm);
    return comm;
}

/* Nobody dies before all have the communicator. */
static MPI_Comm merged(MPI_Comm inter)
{
    MPI_Comm comm;
    CHECK_OK(MPI_Intercomm_merge(inter, inter == parents(), &comm));
    SUCCEEDS(MPIX_Comm_agree(comm, &(int){0}));
    return comm;
}

static void dies_as_child(void)
{
    merged(parents());
    die_now();
}

static void loses_children(void)
{
    MPI_Comm all = merged(spawn("dies_as_child", 4));
    await_failures(all, 4);
    CHECK_EQUAL(failed_count(WORLD), 0);
}

static void outlives_parents(void)
{
    MPI_Comm all = merged(parents());
    await_failures(all, size_of(all) - size);
    CHECK_EQUAL(failed_count(WORLD), 0);
}

static void leaves_children(void)
{
    merged(spawn("outlives_parents", 2));
    die_now();
}

static void finalizes_as_child(void)
{
    CHECK_OK(MPI_Send(&(int){getpid()}, 1, MPI_INT, 0, 0, parents()));
}

static void sees_child_finalize(void)
{
    MPI_Comm child = spawn("finalizes_as_child", 1);
    int pid;
    if (rank == 0)
        CHECK_OK(MPI_Recv(&pid, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE));
    while (rank == 0 && kill(pid, 0) == 0)
        usleep(200);
    /* A later death arrives later. */
    loses_children();
    CHECK_EQUAL(failed_count(child), 0);
}

/* For tests that take nodes away: the survivors print their number after each loss. They end once
 * the file `finish` exists. */
static void sums_until_told(void)
{
    MPI_Comm comm = WORLD;
    CHECK_OK(MPIX_Comm_agree(comm, &(int){0}));
    dprintf(STDOUT_FILENO, "rank %d of %d\n", rank, size);
    for (int goes_on = true; goes_on; usleep(20000)) {
        int flag = SUCCEEDS(MPI_Allreduce(&(int){1}, &(int){0}, 1, MPI_INT, MPI_SUM, comm));
        if (!flag)
            CHECK_OK(MPIX_Comm_revoke(comm));
        flag |= (access("finish", F_OK) != 0) << 1;
        if (SUCCEEDS(MPIX_Comm_agree(comm, &flag)) && flag & 1) {
            goes_on = flag & 2;
            continue;
        }
        revoke_and_shrink(&comm);
        dprintf(STDOUT_FILENO, "rank %d of %d\n", rank, size_of(comm));
    }
}

static void aborts_after_death(void)
{
    dies();
    if (rank == size - 1)
        MPI_Abort(WORLD, 7);
    pause();
}

static void *start(void *unused)
{
    rank = start_tolerant(MPI_THREAD_MULTIPLE);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    /* The end of the thread that started MPI is no death. */
    if (strcmp(argv[1], "dies_after_starting_thread") != 0)
        rank = start_tolerant(MPI_THREAD_SINGLE);
    else if (pthread_create(&thread, NULL, start, NULL) == 0)
        pthread_join(thread, NULL);
    size = size_of(WORLD);
    arguments = argv;
    victims = read_list(argv[2], is_victim);
    read_list(argc > 3 ? argv[3] : NULL, is_stopped);
    RUN_NAMED(argv[1], CASE(dies), CASE(execs), CASE(leaves_a_child),
              {"dies_after_starting_thread", dies}, CASE(dies_beside_stopped_ranks),
              CASE(dies_as_child), CASE(loses_children), CASE(outlives_parents),
              CASE(leaves_children), CASE(finalizes_as_child), CASE(sees_child_finalize),
              CASE(breaks_connections), CASE(sums_until_told), CASE(aborts_after_death));
    return end_tolerant();
}
