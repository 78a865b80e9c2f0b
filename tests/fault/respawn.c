/* Spawning, connecting and disconnecting while processes die. Children run the same case. */
#include "fault/fault.h"

static char **arguments;
static MPI_Comm parent;

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    CHECK_THAT(value, "%s is not set", name);
    return value;
}

static int spawn(MPI_Comm comm, int root, int count, const char *host, MPI_Comm *children)
{
    MPI_Info info;
    MPI_Info_create(&info);
    if (host)
        MPI_Info_set(info, "host", host);
    int code = MPI_Comm_spawn(arguments[0], arguments + 1, count, info, root, comm, children,
                              MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return code;
}

static bool all_say(MPI_Comm comm, bool yes)
{
    int flag = yes;
    return SUCCEEDS(MPIX_Comm_agree(comm, &flag)) && flag;
}

/* Every process takes the rank `place`. Frees `both`. */
static MPI_Comm merge_in_order(MPI_Comm both, bool is_child, int place)
{
    MPI_Comm merged, ordered;
    CHECK_OK(MPI_Intercomm_merge(both, is_child, &merged));
    CHECK_OK(MPI_Comm_split(merged, 0, place, &ordered));
    CHECK_OK(MPI_Comm_free(&merged));
    CHECK_OK(MPI_Comm_free(&both));
    return ordered;
}

/* Round R replaces rank R modulo the size, so the first job is soon gone, and then the next ones.
 * The arguments are the number of rounds, and the host for the replacements if any. */
static void replace_in_turn(void)
{
    MPI_Comm comm = WORLD, children;
    int round = 0, size = world_size(), sum;
    if (parent != MPI_COMM_NULL) {
        CHECK_OK(MPI_Bcast(&round, 1, MPI_INT, 0, parent));
        MPI_Comm_remote_size(parent, &size);
        size++;
        printf("rank %d is now on %s\n", round % size, variable("PMI_HOSTNAME"));
        comm = merge_in_order(parent, true, round++ % size);
    }
    for (;; round++) {
        const int rank = rank_in(comm);
        CHECK_OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
        CHECK_EQUAL(sum, size * (size - 1) / 2);
        CHECK(all_say(comm, true));
        if (round == atoi(arguments[2]))
            return;
        if (rank == round % size)
            die_now();
        CHECK(!SUCCEEDS(MPI_Barrier(comm)));
        revoke_and_shrink(&comm);
        CHECK_OK(spawn(comm, round % (size - 1), 1, arguments[3], &children));
        CHECK_OK(MPI_Bcast(&round, 1, MPI_INT, rank_in(comm) ? MPI_PROC_NULL : MPI_ROOT, children));
        CHECK_OK(MPI_Comm_free(&comm));
        comm = merge_in_order(children, false, rank);
    }
}

/* The last rank takes its agent with it, or with the argument `silent` waits to be cut off. */
static void replace_host(void)
{
    MPI_Comm comm = WORLD, children;
    if (parent != MPI_COMM_NULL) {
        printf("a child is on %s\n", variable("PMI_HOSTNAME"));
        CHECK_OK(MPI_Comm_disconnect(&parent));
        return;
    }
    char lost[64];
    snprintf(lost, sizeof lost, "%s", variable("PMI_HOSTNAME"));
    CHECK_OK(MPI_Bcast(lost, sizeof lost, MPI_CHAR, world_size() - 1, WORLD));
    const bool is_victim = strcmp(lost, variable("PMI_HOSTNAME")) == 0;
    if (is_victim)
        announce_death();
    /* The agent passes output on in one turn of its loop, and answers requests in a later one. */
    CHECK_CLASS(MPI_Lookup_name("none", MPI_INFO_NULL, (char[MPI_MAX_PORT_NAME]){0}), MPI_ERR_NAME);
    CHECK(all_say(WORLD, true));
    if (world_rank() == world_size() - 1 && !arguments[2])
        kill(getppid(), SIGKILL);
    if (is_victim)
        for (;;)
            pause();
    await_failures(WORLD, atoi(variable("MPI_LOCALNRANKS")));
    revoke_and_shrink(&comm);
    CHECK_CLASS(spawn(comm, 0, 1, lost, &children), MPI_ERR_SPAWN);
    CHECK_OK(spawn(comm, 0, world_size(), NULL, &children));
    CHECK_OK(MPI_Comm_disconnect(&children));
}

/* The last child dies before MPI_Init: see main(). */
static void child_dies_early(void)
{
    MPI_Comm children;
    CHECK(parent == MPI_COMM_NULL);
    CHECK_CLASS(spawn(WORLD, 0, 2, NULL, &children), MPI_ERR_SPAWN);
    CHECK_OK(MPI_Barrier(WORLD));
}

/* A child kills the parent whose rank is the argument before MPI_Init: see main(). */
static void parent_dies_meanwhile(void)
{
    CHECK(parent == MPI_COMM_NULL);
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    const int victim = atoi(arguments[2]);
    CHECK_OK(MPI_Bcast(pid, sizeof pid, MPI_CHAR, victim, WORLD));
    if (world_rank() == victim)
        announce_death();
    CHECK(all_say(WORLD, true));
    MPI_Comm children;
    CHECK_CLASS(MPI_Comm_spawn(arguments[0], (char *[]){arguments[1], "kill", pid, NULL}, 2,
                               MPI_INFO_NULL, 0, WORLD, &children, MPI_ERRCODES_IGNORE),
                MPIX_ERR_PROC_FAILED);
}

/* The argument is a seed. Some of the parents and children die at random moments. */
static void deaths_at_random(void)
{
    uint64_t random = strtoull(arguments[2], NULL, 10) * 64 + world_rank() + 1;
    MPI_Comm comm = WORLD, children = parent;
    if (parent != MPI_COMM_NULL) {
        CHECK_OK(MPI_Comm_disconnect(&parent));
        return;
    }
    if (world_rank() != world_size() - 1 && random_below(&random, 2))
        die_within(&random, 100000);
    for (int round = 0; round < 6; round++) {
        char delay[16];
        snprintf(delay, sizeof delay, "%d", (int)random_below(&random, 30000));
        int class =
            class_of(MPI_Comm_spawn(arguments[0], (char *[]){arguments[1], "0", delay, NULL}, 3,
                                    MPI_INFO_NULL, 0, comm, &children, MPI_ERRCODES_IGNORE));
        CHECK(class == MPI_SUCCESS || class == MPI_ERR_SPAWN || class == MPIX_ERR_PROC_FAILED);
        int flags = class == MPI_SUCCESS ? 1 : 2;
        MPIX_Comm_agree(comm, &flags);
        CHECK_THAT(flags, "the spawn has succeeded on only some parents");
        if (class == MPI_SUCCESS)
            CHECK_OK(MPI_Comm_disconnect(&children));
        MPI_Comm survivors;
        CHECK_OK(MPIX_Comm_shrink(comm, &survivors));
        if (comm != WORLD)
            CHECK_OK(MPI_Comm_free(&comm));
        comm = survivors;
    }
}

static void disconnect_from_dead(void)
{
    MPI_Comm other = parent;
    if (parent == MPI_COMM_NULL)
        CHECK_OK(spawn(WORLD, 0, 2, NULL, &other));
    static char lost[1 << 20];
    MPI_Request request;
    if (parent == MPI_COMM_NULL) {
        CHECK_OK(MPI_Isend(lost, sizeof lost, MPI_CHAR, 1, 0, other, &request));
        MPI_Request_free(&request);
    } else if (world_rank() == 1) {
        die_now();
    }
    /* The parents' MPI_Finalize then meets the unfinished send. */
    if (!arguments[2]) {
        CHECK_OK(MPI_Comm_disconnect(&other));
        CHECK(other == MPI_COMM_NULL);
    }
}

/* Ranks 0 and 1 accept, and rank 1 dies. Ranks 2 and 3 connect to a port that rank 1 has opened,
 * and then to one at which nobody accepts, while rank 3 dies. */
static void ports(void)
{
    char names[4][MPI_MAX_PORT_NAME], own[MPI_MAX_PORT_NAME], found[MPI_MAX_PORT_NAME];
    MPI_Comm half, other;
    CHECK_OK(MPI_Open_port(MPI_INFO_NULL, own));
    CHECK_OK(MPI_Allgather(own, sizeof own, MPI_CHAR, names, sizeof own, MPI_CHAR, WORLD));
    CHECK_OK(MPI_Comm_split(WORLD, world_rank() / 2, 0, &half));
    if (world_rank() == 1)
        CHECK_OK(MPI_Publish_name("service", MPI_INFO_NULL, own));
    CHECK(all_say(WORLD, true));
    if (world_rank() == 1)
        die_now();
    if (world_rank() == 0) {
        CHECK_CLASS(MPI_Comm_accept(own, MPI_INFO_NULL, 0, half, &other), MPIX_ERR_PROC_FAILED);
        while (MPI_Lookup_name("service", MPI_INFO_NULL, found) == MPI_SUCCESS)
            usleep(1000);
        CHECK_OK(MPI_Publish_name("service", MPI_INFO_NULL, own));
        return;
    }
    CHECK_CLASS(MPI_Comm_connect(names[1], MPI_INFO_NULL, 0, half, &other), MPI_ERR_PORT);
    if (world_rank() == 3)
        die_now();
    CHECK_CLASS(MPI_Comm_connect(names[0], MPI_INFO_NULL, 0, half, &other), MPIX_ERR_PROC_FAILED);
}

/* Rank 0 prints the port. The first client finalizes while it is connected. The second has no fault
 * tolerance either, and dies; most of its ranks have exchanged no message with the servers. */
static void serve_plain_clients(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm finalized, dead;
    CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
    if (world_rank() == 0)
        dprintf(STDOUT_FILENO, "%s\n", port);
    CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &finalized));
    CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &dead));
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 2, 0, dead, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    await_failures(dead, 3);
    CHECK_OK(MPI_Comm_disconnect(&dead));
    CHECK_EQUAL(failed_count(finalized), 0);
}

/* The arguments are the port, and one more for it to die. */
static void plain_client(void)
{
    MPI_Comm server;
    CHECK_OK(MPI_Comm_connect(arguments[2], MPI_INFO_NULL, 0, WORLD, &server));
    CHECK_OK(MPI_Barrier(WORLD));
    if (arguments[3])
        die_now();
}

static void act_before_init(const char *name, int child)
{
    if (strcmp(name, "child_dies_early") == 0 && child == 1)
        die_now();
    if (strcmp(name, "parent_dies_meanwhile") == 0 && child == 0)
        kill(atoi(arguments[3]), SIGKILL);
    if (strcmp(name, "deaths_at_random") == 0 && atoi(arguments[3]) % 4 == child)
        signal_after(SIGKILL, atoi(arguments[3]));
}

int main(int argc, char **argv)
{
    arguments = argv;
    if (getenv("PMI_SPAWNED"))
        act_before_init(argv[1], atoi(variable("PMI_RANK")));
    start_tolerant(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&parent);
    RUN_NAMED(argv[1], CASE(replace_in_turn), CASE(replace_host), CASE(child_dies_early),
              CASE(parent_dies_meanwhile), CASE(deaths_at_random), CASE(disconnect_from_dead),
              CASE(ports), CASE(serve_plain_clients), CASE(plain_client));
    return end_tolerant();
}
