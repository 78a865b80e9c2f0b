/* Peers that die in the midst of what a network is doing. The arguments are a case, a seed, and
 * microseconds: as a rule those within which the victims die. */
#include <pthread.h>
#include <sys/mman.h>

#include "fault/fault.h"

enum { MOST_RANKS = 8, LONGEST = 3 << 20, VICTIMS = 2 };

static int rank, microseconds;
static uint64_t seed;
static char **arguments;

struct message {
    MPI_Request request;
    uint32_t *words;
    int count, stride, peer;
    uint32_t first;
    bool is_receive;
};

static size_t bytes_of(const struct message *message)
{
    return ((size_t)message->count * message->stride + 1) * sizeof *message->words;
}

/* Both ends derive the length and the contents from `name`, and each has gaps or not by itself. */
static struct message start(MPI_Comm comm, int peer, bool is_receive, int count, uint64_t name)
{
    uint64_t random = name * 2 + is_receive;
    struct message message = {.count = count,
                              .stride = random_below(&random, 4) ? 1 : 2,
                              .peer = peer,
                              .first = (uint32_t)name,
                              .is_receive = is_receive};
    message.words =
        mmap(NULL, bytes_of(&message), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(message.words != MAP_FAILED);
    for (int i = 0; i < count && !is_receive; i++)
        message.words[(size_t)i * message.stride] = message.first + i;
    MPI_Datatype type;
    MPI_Type_vector(count, 1, message.stride, MPI_UINT32_T, &type);
    MPI_Type_commit(&type);
    if (is_receive)
        CHECK_OK(MPI_Irecv(message.words, 1, type, peer, 0, comm, &message.request));
    else
        CHECK_OK(MPI_Isend(message.words, 1, type, peer, 0, comm, &message.request));
    MPI_Type_free(&type);
    return message;
}

/* A buffer whose message has failed stays mapped with no access, so that any later use is a crash.
 */
static bool finish(struct message *message)
{
    if (!SUCCEEDS(MPI_Wait(&message->request, MPI_STATUS_IGNORE))) {
        CHECK_EQUAL(mprotect(message->words, bytes_of(message), PROT_NONE), 0);
        return false;
    }
    for (int i = 0; i < message->count && message->is_receive; i++)
        if (message->words[(size_t)i * message->stride] != message->first + i)
            CHECK_THAT(false, "word %d of %d from rank %d is wrong", i, message->count,
                       message->peer);
    munmap(message->words, bytes_of(message));
    return true;
}

static struct message start_random(MPI_Comm comm, int peer, bool is_receive, int round)
{
    static const int limits[] = {40, 3000, 20000, 100000, LONGEST / 4};
    const int self = rank_in(comm), from = is_receive ? peer : self, to = is_receive ? self : peer;
    uint64_t name = ((seed * 1000 + round) * MOST_RANKS + from) * MOST_RANKS + to, random = name;
    random_below(&random, 2);
    const int limit = limits[random_below(&random, 5)];
    return start(comm, peer, is_receive, random_below(&random, limit), name);
}

/* Two neighbours, which may share a node or not. */
static bool is_victim(MPI_Comm comm, int member)
{
    return (member + seed) % size_of(comm) < VICTIMS;
}

static void doom_victims(MPI_Comm comm)
{
    uint64_t random = seed * MOST_RANKS + rank_in(comm);
    if (is_victim(comm, rank_in(comm)))
        die_within(&random, microseconds);
}

/* Every pair exchanges messages, until a round has begun after all have known of the deaths. */
static void *exchange(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    for (int round = 0, is_last = false; !is_last; round++) {
        is_last = failed_count(comm) == VICTIMS;
        struct message messages[2 * MOST_RANKS];
        int count = 0;
        for (int peer = 0; peer < size_of(comm); peer++)
            for (int is_receive = 0; is_receive < 2 && peer != rank_in(comm); is_receive++)
                messages[count++] = start_random(comm, peer, is_receive, round);
        for (int i = 0; i < count; i++)
            CHECK(finish(&messages[i]) || is_victim(comm, messages[i].peer));
        SUCCEEDS(MPIX_Comm_agree(comm, &is_last));
    }
    return NULL;
}

/* The earliest deaths fall into the first contact. */
static void traffic(void)
{
    doom_victims(WORLD);
    exchange(&(MPI_Comm){WORLD});
}

static void threads(void)
{
    MPI_Comm comms[2];
    pthread_t other;
    for (int i = 0; i < 2; i++)
        CHECK_OK(MPI_Comm_dup(WORLD, &comms[i]));
    CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
    doom_victims(WORLD);
    CHECK_EQUAL(pthread_create(&other, NULL, exchange, &comms[1]), 0);
    exchange(&comms[0]);
    pthread_join(other, NULL);
}

static void spawned(void)
{
    MPI_Comm parent, other, all;
    MPI_Comm_get_parent(&parent);
    other = parent;
    if (parent == MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_spawn(arguments[0], arguments + 1, 2, MPI_INFO_NULL, 0, WORLD, &other,
                                MPI_ERRCODES_IGNORE));
    CHECK_OK(MPI_Intercomm_merge(other, parent != MPI_COMM_NULL, &all));
    MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN);
    CHECK_OK(MPIX_Comm_agree(all, &(int){0}));
    doom_victims(all);
    exchange(&all);
}

static void finalizing(void)
{
    int all[MOST_RANKS];
    CHECK_OK(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, all, 1, MPI_INT, WORLD));
    CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
    doom_victims(WORLD);
}

static void await_stop(pid_t pid)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (; state != 'T'; usleep(200)) {
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
}

static double processor_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* The last rank stops with long messages half moved in both directions, and its queues full. That
 * holds up nobody else, and is no failure until rank 0 kills it. */
static void stopped(void)
{
    enum { LONG_ONES = 4, SHORT_ONES = 150, ALL = 2 * LONG_ONES + SHORT_ONES };
    const int victim = size_of(WORLD) - 1;
    int pids[MOST_RANKS];
    for (int i = 0; i < MOST_RANKS; i++)
        pids[i] = getpid();
    CHECK_OK(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, pids, 1, MPI_INT, WORLD));
    if (rank == victim) {
        for (int i = 0; i < 2 * LONG_ONES; i++)
            start(WORLD, 0, i % 2, LONGEST, i / 2);
        announce_death();
        raise(SIGSTOP);
        CHECK(false);
    }
    struct message messages[ALL];
    if (rank == 0) {
        await_stop(pids[victim]);
        for (int i = 0; i < ALL; i++)
            messages[i] = i < 2 * LONG_ONES ? start(WORLD, victim, i % 2, LONGEST, i / 2)
                                            : start(WORLD, victim, false, 16000, i);
    }
    for (int round = 0; round < 4 && rank < 2; round++) {
        struct message message = start(WORLD, !rank, (rank + round) % 2, 30000 << round, round);
        CHECK(finish(&message));
    }
    if (rank == 0) {
        CHECK_EQUAL(failed_count(WORLD), 0);
        kill(pids[victim], SIGKILL);
        /* A NIC reads the victim's memory without it, but it has taken no long one itself. */
        for (int i = 0; i < ALL; i++)
            CHECK(!finish(&messages[i]) || messages[i].is_receive || i >= 2 * LONG_ONES);
    }
    await_failures(WORLD, 1);
    /* Rank 0 waits with nothing to do, and the dead peer must not keep it awake. */
    const double before = processor_seconds();
    if (rank == 1)
        usleep(microseconds);
    if (rank < 2)
        CHECK_OK(
            MPI_Sendrecv_replace(pids, 1, MPI_INT, !rank, 1, !rank, 1, WORLD, MPI_STATUS_IGNORE));
    CHECK_THAT(processor_seconds() - before < microseconds * 0.5e-6, "it used %f s",
               processor_seconds() - before);
}

/* The same after long messages, which bring further rails into use. */
static void stopped_later(void)
{
    const int victim = size_of(WORLD) - 1;
    for (int round = 0; round < 48 && rank % victim == 0; round++) {
        struct message message = start(WORLD, victim - rank, rank == 0, 100000, round);
        CHECK(finish(&message));
    }
    stopped();
}

/* Rank 0 is stopped while all others connect to it. Rank 1 lets it go on later. */
static void queueing(void)
{
    int pid = getpid();
    FILE *file;
    if (rank == 0) {
        CHECK((file = fopen("pid.new", "w")) && fprintf(file, "%d", pid) > 0 && !fclose(file));
        CHECK_EQUAL(rename("pid.new", "pid"), 0);
        raise(SIGSTOP);
        for (int i = 1; i < size_of(WORLD); i++)
            CHECK_OK(MPI_Recv(&pid, 1, MPI_INT, i, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_EQUAL(failed_count(WORLD), 0);
        return;
    }
    while (!(file = fopen("pid", "r")))
        usleep(200);
    CHECK(fscanf(file, "%d", &pid) == 1 && !fclose(file));
    await_stop(pid);
    MPI_Request send;
    CHECK_OK(MPI_Isend(&rank, 1, MPI_INT, 0, 0, WORLD, &send));
    if (rank == 1) {
        usleep(microseconds);
        kill(pid, SIGCONT);
    }
    CHECK_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 4);
    arguments = argv;
    seed = strtoull(argv[2], NULL, 10);
    microseconds = atoi(argv[3]);
    rank = start_tolerant(strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    RUN_NAMED(argv[1], CASE(traffic), CASE(threads), CASE(spawned), CASE(finalizing), CASE(stopped),
              CASE(stopped_later), CASE(queueing));
    return end_tolerant();
}
