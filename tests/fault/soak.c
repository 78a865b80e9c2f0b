/* soak SEED ROUNDS THREADS REPLACE STATUS FAULT...
 *
 * The program of the soak run; soak.py starts it and judges its log. In each round the team makes a
 * random move, whose data is checked, and sums up that round's items. An agreement then decides
 * whether the round counts. If not, the survivors shrink the team, spawn replacements if REPLACE is
 * 1, and play the round again. So the total does not depend on who dies. Rank 0 of the last team
 * exits with STATUS.
 */
#include "fault/soak_collectives.h"
#include "fault/soak_messages.h"
#include "fault/soak_storage.h"

enum { ITEMS = 64, MOST_THREADS = 4 };

/* What a replacement needs to know. */
struct progress {
    int round, teams, full_size;
    uint64_t total;
    int pids[MOST_MEMBERS];
};

static struct progress progress;
static int threads;

static bool make_move(struct team *team);

/* A move on a communicator that all of its members have. Frees that. */
static bool play_apart(struct team part)
{
    bool ok = all_succeeded(&part, make_move(&part));
    CHECK_OK(MPI_Comm_free(&part.ring.comm));
    return ok;
}

static struct team part_of(const struct team *team, MPI_Comm comm, int number)
{
    struct team part = team_of(comm, team);
    CHECK(snprintf(part.name, sizeof part.name, "%s.%d.%d.%d", team->name, team->agreements, number,
                   part.pids[0]) < (int)sizeof part.name);
    part.depth++;
    part.agreements = 100 * (team->agreements * MOST_THREADS + number);
    align_plan(&part);
    return part;
}

/* The even ranks and the odd ones, joined again through an intercommunicator. */
static bool split_and_merge(struct team *team, MPI_Comm *merged)
{
    const struct ring ring = team->ring;
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL;
    int side = ring.rank % 2;
    bool ok = all_succeeded(team, SUCCEEDS(MPI_Comm_split(ring.comm, side, 0, &half)));
    enter("create");
    if (ok) {
        ok = SUCCEEDS(MPI_Intercomm_create(half, 0, ring.comm, !side, 0, &inter));
        if (!ok)
            CHECK_OK(MPIX_Comm_revoke(half));
        ok = all_succeeded(team, ok);
    }
    enter("create");
    ok = ok && SUCCEEDS(MPI_Intercomm_merge(inter, side, merged));
    if (inter != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&inter));
    if (half != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&half));
    return ok;
}

static bool construct(struct team *team, MPI_Comm *made)
{
    const struct ring ring = team->ring;
    MPI_Request request;
    MPI_Group group;
    enter("create");
    switch (choose(team, ring.size > 1 ? 7 : 6)) {
    case 0:
        return SUCCEEDS(MPI_Comm_dup(ring.comm, made));
    case 1:
        return SUCCEEDS(MPI_Comm_idup(ring.comm, made, &request)) &&
               SUCCEEDS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    case 2:
        return SUCCEEDS(MPI_Comm_split(ring.comm, ring.rank % 2, -ring.rank, made));
    case 3:
        return SUCCEEDS(
            MPI_Comm_split_type(ring.comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, made));
    case 4:
        return SUCCEEDS(MPI_Cart_create(ring.comm, 1, &ring.size, &(int){true}, false, made));
    case 5:
        MPI_Comm_group(ring.comm, &group);
        bool ok = SUCCEEDS(MPI_Comm_create_group(ring.comm, group, 0, made));
        MPI_Group_free(&group);
        return ok;
    default:
        return split_and_merge(team, made);
    }
}

static bool divide(struct team *team)
{
    MPI_Comm comm;
    bool exists = construct(team, &comm);
    if (all_succeeded(team, exists))
        return play_apart(part_of(team, comm, 0));
    if (exists)
        CHECK_OK(MPI_Comm_free(&comm));
    return false;
}

static void *play_in_thread(void *part)
{
    return play_apart(*(struct team *)part) ? part : NULL;
}

static bool use_threads(struct team *team)
{
    MPI_Comm comms[MOST_THREADS];
    int made = 0;
    enter("create");
    while (made < threads && SUCCEEDS(MPI_Comm_dup(team->ring.comm, &comms[made])))
        made++;
    if (!all_succeeded(team, made == threads)) {
        while (made > 0)
            CHECK_OK(MPI_Comm_free(&comms[--made]));
        return false;
    }
    struct team parts[MOST_THREADS];
    pthread_t ids[MOST_THREADS];
    enter("threads");
    for (int i = 0; i < made; i++) {
        parts[i] = part_of(team, comms[i], i);
        CHECK_EQUAL(pthread_create(&ids[i], NULL, play_in_thread, &parts[i]), 0);
    }
    bool ok = true;
    for (int i = 0; i < made; i++) {
        void *result;
        pthread_join(ids[i], &result);
        ok &= result != NULL;
    }
    return ok;
}

/* The others fall asleep meanwhile, and must be woken. */
static bool pause_one_rank(struct team *team)
{
    int rank = choose(team, team->ring.size), microseconds = choose(team, 3000);
    if (team->ring.rank == rank)
        usleep(microseconds);
    return true;
}

/* The first few use nothing but the team's communicator. */
static bool (*const moves[])(struct team *) = {
    exchange_messages, send_burst,      pass_round_ring, run_collectives,
    run_collectives,   run_collectives, pause_one_rank,  use_window,
    use_file,          divide,          divide,          use_threads};
enum { PLAIN_MOVES = 6 };

static bool make_move(struct team *team)
{
    int count = team->depth > 1 ? PLAIN_MOVES : LENGTH(moves) - (team->depth > 0 || threads == 1);
    return moves[choose(team, count)](team);
}

/* soak_log.py has the same sum. */
static bool sum_items(const struct team *team, uint64_t *sum)
{
    uint64_t own = 0;
    for (int i = team->ring.rank; i < ITEMS; i += team->ring.size) {
        uint64_t item = job_seed + (uint64_t)progress.round * ITEMS + i;
        own += item * item * item;
    }
    enter("collect");
    return SUCCEEDS(MPI_Allreduce(&own, sum, 1, MPI_UINT64_T, MPI_SUM, team->ring.comm));
}

/* Names the whole team, and logs who is in it. */
static void found(struct team *team)
{
    char members[MOST_MEMBERS * 12];
    for (int i = 0, length = 0; i < team->ring.size; i++)
        length += sprintf(members + length, i ? ",%d" : "%d", team->pids[i]);
    CHECK_EQUAL(team->pids[team->ring.rank], getpid());
    sprintf(team->name, "%d", progress.teams++);
    note("team %s %s", team->name, members);
    align_plan(team);
}

static void disband(struct team *team)
{
    if (team->ring.comm != WORLD)
        CHECK_OK(MPI_Comm_free(&team->ring.comm));
}

/* Returns whether that dropped anyone. */
static bool shrink(struct team *team)
{
    revoke_team(team);
    align_plan(team);
    /* This ends once all have acknowledged the same failures. */
    if (!choose(team, 4))
        do
            CHECK_OK(MPIX_Comm_ack_failed(team->ring.comm, team->ring.size, &(int){0}));
        while (agree_on(team, &(bool){true}) != MPI_SUCCESS);

    int known = failed_members(team);
    MPI_Comm comm;
    MPI_Request request = MPI_REQUEST_NULL;
    enter("shrink");
    CHECK_OK(choose(team, 4) ? MPIX_Comm_shrink(team->ring.comm, &comm)
                             : MPIX_Comm_ishrink(team->ring.comm, &comm, &request));
    finish(&request);
    show_phase("outside");

    MPI_Group group;
    MPI_Comm_group(comm, &group);
    CHECK_THAT(!(members_in(team, group) & known), "a failed process is still a member");
    struct team rest = team_of(comm, team);
    bool is_smaller = rest.ring.size < team->ring.size;
    disband(team);
    *team = rest;
    found(team);
    return is_smaller;
}

/* Whoever succeeds in this knows that all have the merged communicator. */
static bool merge(MPI_Comm inter, bool is_child, MPI_Comm *merged)
{
    enter("merge");
    if (!SUCCEEDS(MPI_Intercomm_merge(inter, is_child, merged))) {
        CHECK_OK(MPIX_Comm_revoke(inter));
        *merged = MPI_COMM_NULL;
        return false;
    }
    MPI_Comm_set_errhandler(*merged, MPI_ERRORS_RETURN);
    if (SUCCEEDS(MPI_Allgather(&(int){getpid()}, 1, MPI_INT, progress.pids, 1, MPI_INT, *merged)))
        return true;
    CHECK_OK(MPIX_Comm_revoke(*merged));
    return false;
}

static void take_over(struct team *team, MPI_Comm comm)
{
    *team = (struct team){.ring = ring_of(comm)};
    memcpy(team->pids, progress.pids, sizeof team->pids);
    found(team);
}

/* The old members decide whether the new ones join, and each of them tells each of those: by a
 * message if so, and else by revoking the intercommunicator. */
static bool replace(struct team *team, char **argv)
{
    MPI_Comm inter, merged = MPI_COMM_NULL;
    int count = progress.full_size - team->ring.size, root = choose(team, team->ring.size);
    enter("spawn");
    int code = MPI_Comm_spawn(argv[0], argv + 1, count, MPI_INFO_NULL, root, team->ring.comm,
                              &inter, MPI_ERRCODES_IGNORE);
    bool exists = class_of(code) != MPI_ERR_SPAWN && SUCCEEDS(code);
    if (exists)
        MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    bool ok = all_succeeded(team, exists) && all_succeeded(team, merge(inter, false, &merged));

    for (int child = 0; ok && child < count; child++)
        SUCCEEDS(MPI_Send(&progress, sizeof progress, MPI_BYTE, child, 0, inter));
    if (exists && !ok)
        CHECK_OK(MPIX_Comm_revoke(inter));
    if (exists)
        CHECK_OK(MPI_Comm_free(&inter));
    if (ok) {
        disband(team);
        take_over(team, merged);
    } else {
        note("unreplaced %s", team->name);
        if (merged != MPI_COMM_NULL)
            CHECK_OK(MPI_Comm_free(&merged));
    }
    return ok;
}

static bool join(struct team *team, MPI_Comm inter)
{
    MPI_Comm merged;
    int parents;
    bool is_wanted = false;
    MPI_Comm_remote_size(inter, &parents);
    merge(inter, true, &merged);
    for (int parent = 0; merged != MPI_COMM_NULL && parent < parents; parent++) {
        struct progress told;
        if (SUCCEEDS(MPI_Recv(&told, sizeof told, MPI_BYTE, parent, 0, inter, MPI_STATUS_IGNORE))) {
            progress = told;
            is_wanted = true;
        }
    }
    CHECK_OK(MPI_Comm_free(&inter));
    if (is_wanted)
        take_over(team, merged);
    else if (merged != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&merged));
    return is_wanted;
}

static void form_first_team(struct team *team)
{
    progress.full_size = world_size();
    CHECK(progress.full_size <= MOST_MEMBERS);
    for (int rank = 0; rank < progress.full_size; rank++)
        progress.pids[rank] = pid_of(rank);
    take_over(team, WORLD);
}

static void play_rounds(struct team *team, int rounds, bool replaces, char **argv)
{
    while (progress.round < rounds) {
        enter("round");
        /* Now and then a rank revokes the team in the midst of the others' calls, for no reason. */
        bool is_whim = !choose(team, 25), ok;
        uint64_t sum = 0;
        if (is_whim)
            ok = team->ring.rank != choose(team, team->ring.size) &&
                 moves[choose(team, PLAIN_MOVES)](team);
        else
            ok = make_move(team);
        if (all_succeeded(team, ok && sum_items(team, &sum))) {
            progress.total = progress.total * 31 + sum;
            progress.round++;
            continue;
        }
        CHECK_THAT(shrink(team) || is_whim, "a call failed, but nobody had died");
        while (replaces && team->ring.size < progress.full_size && !replace(team, argv))
            shrink(team);
    }
    rounds_are_over = true;
    await_doom();
    while (!all_succeeded(team, true))
        CHECK(shrink(team));
}

int main(int argc, char **argv)
{
    CHECK(argc >= 6);
    job_seed = strtoull(argv[1], NULL, 10);
    threads = atoi(argv[3]);
    CHECK(threads > 0 && threads <= MOST_THREADS);
    prepare_faults(argv + 6);
    payload(0, MOST_BYTES);
    enter("init");
    start_tolerant(threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    show_phase("outside");

    MPI_Comm parent;
    struct team team;
    int status = 0;
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL)
        form_first_team(&team);
    if (parent == MPI_COMM_NULL || join(&team, parent)) {
        play_rounds(&team, atoi(argv[2]), atoi(argv[4]), argv);
        note("result %llu", (unsigned long long)progress.total);
        status = team.ring.rank == 0 ? atoi(argv[5]) : 0;
        disband(&team);
    }
    note("finalizing");
    enter("finalize");
    CHECK_OK(MPI_Finalize());
    show_phase("after");
    check_abandoned();
    note("end %d", status);
    return status;
}
