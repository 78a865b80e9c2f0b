/* The constructors of communicators after a death or a revocation.
 * Usage: constructors CASE [NUMBER], where that is the rank that dies, or else a seed. */
#include "fault/fault.h"

static int number;

/* What a constructor starts from: all ranks, the even or the odd ones, and the two joined. */
struct parents {
    MPI_Comm all, half, inter;
    MPI_Group all_group, half_group, other_group;
    int rank, size;
};

static struct parents make_parents(MPI_Comm comm)
{
    struct parents made = {.rank = rank_in(comm), .size = size_of(comm)};
    CHECK_OK(MPI_Comm_dup(comm, &made.all));
    CHECK_OK(MPI_Comm_split(comm, made.rank % 2, 0, &made.half));
    CHECK_OK(MPI_Intercomm_create(made.half, 0, comm, !(made.rank % 2), 0, &made.inter));
    MPI_Comm_group(made.all, &made.all_group);
    MPI_Comm_group(made.half, &made.half_group);
    MPI_Comm_remote_group(made.inter, &made.other_group);
    return made;
}

static void revoke_parents(const struct parents *from)
{
    CHECK_OK(MPIX_Comm_revoke(from->all));
    CHECK_OK(MPIX_Comm_revoke(from->half));
    CHECK_OK(MPIX_Comm_revoke(from->inter));
}

static void free_parents(struct parents *from)
{
    CHECK_OK(MPI_Comm_free(&from->all));
    CHECK_OK(MPI_Comm_free(&from->half));
    CHECK_OK(MPI_Comm_free(&from->inter));
    MPI_Group_free(&from->all_group);
    MPI_Group_free(&from->half_group);
    MPI_Group_free(&from->other_group);
}

/* The handle of one that has failed serves only to free it. */
static int idup(MPI_Comm comm, MPI_Comm *made)
{
    MPI_Request request;
    CHECK_OK(MPI_Comm_idup(comm, made, &request));
    const int error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (error) {
        CHECK_CLASS(MPI_Barrier(*made), MPIX_ERR_REVOKED);
        CHECK_OK(MPI_Comm_free(made));
    }
    return error;
}

/* Each rank names an edge between two others. */
static int ring(const struct parents *from, MPI_Comm *made)
{
    const int source = (from->rank + 1) % from->size, target = (from->rank + 2) % from->size;
    const int error = MPI_Dist_graph_create(from->all, 1, &source, &(int){1}, &target, &(int){7},
                                            MPI_INFO_NULL, 0, made);
    int in, out;
    if (!error) {
        MPI_Dist_graph_neighbors_count(*made, &in, &out, &(int){0});
        CHECK(in == 1 && out == 1);
    }
    return error;
}

/* The last two have no parent that could be revoked. */
enum { WITH_PARENT = 14, CONSTRUCTORS = 16 };

/* The result has all ranks, in one group or two. */
static int construct(int which, const struct parents *from, MPI_Comm *made)
{
    const int side = from->rank % 2, none[1] = {0};
    switch (which) {
    case 0:
        return MPI_Comm_dup(from->all, made);
    case 1:
        return MPI_Comm_dup(from->inter, made);
    case 2:
        return idup(from->all, made);
    case 3:
        return idup(from->inter, made);
    case 4:
        return MPI_Comm_split(from->all, 0, -from->rank, made);
    case 5:
        return MPI_Comm_split(from->inter, 0, -from->rank, made);
    case 6:
        return MPI_Comm_create(from->all, from->all_group, made);
    case 7:
        return MPI_Comm_create_group(from->all, from->all_group, 5, made);
    case 8:
        return MPI_Intercomm_create(from->half, 0, from->all, !side, 5, made);
    case 9:
        return MPI_Intercomm_merge(from->inter, side, made);
    case 10:
        return MPI_Cart_create(from->all, 1, &from->size, none, 0, made);
    case 11:
        return MPI_Dist_graph_create_adjacent(from->all, 0, none, none, 0, none, none,
                                              MPI_INFO_NULL, 0, made);
    case 12:
        return ring(from, made);
    case 13:
        return MPI_Comm_create(from->inter, from->half_group, made);
    case 14:
        return MPI_Comm_create_from_group(from->all_group, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                          made);
    default:
        return MPI_Intercomm_create_from_groups(from->half_group, 0, from->other_group, 0, "tag",
                                                MPI_INFO_NULL, MPI_ERRORS_RETURN, made);
    }
}

static void lose(int victim)
{
    CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
    if (world_rank() == victim)
        die_now();
}

static void check_fails(int which, struct parents *from, int class)
{
    MPI_Comm made = WORLD;
    CHECK_THAT(class_of(construct(which, from, &made)) == class, "constructor %d", which);
    CHECK(made == MPI_COMM_NULL);
    free_parents(from);
}

static void never_entered(void)
{
    struct parents parents[CONSTRUCTORS];
    for (int which = 0; which < CONSTRUCTORS; which++)
        parents[which] = make_parents(WORLD);
    lose(number);
    for (int which = 0; which < CONSTRUCTORS; which++)
        check_fails(which, &parents[which], MPIX_ERR_PROC_FAILED);
}

/* That rank revokes in place of the call. */
static void revoked(void)
{
    for (int which = 0; which < WITH_PARENT; which++) {
        struct parents from = make_parents(WORLD);
        CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
        if (world_rank() == number) {
            revoke_parents(&from);
            free_parents(&from);
        } else {
            check_fails(which, &from, MPIX_ERR_REVOKED);
        }
    }
}

/* The even ranks' leader waits for the odd ones, who come only after it has given up. */
static void leader_is_interrupted(void)
{
    struct parents from = make_parents(WORLD);
    MPI_Comm made;
    if (from.rank % 2 == 0) {
        if (from.rank == 2) {
            CHECK_OK(MPI_Barrier(from.half));
            usleep(2000);
            CHECK_OK(MPIX_Comm_revoke(from.half));
        } else {
            CHECK_CLASS(construct(8, &from, &made), MPIX_ERR_REVOKED);
        }
    }
    CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
    if (from.rank % 2)
        CHECK_CLASS(construct(8, &from, &made), MPIX_ERR_REVOKED);
    /* No message is left over. */
    CHECK_OK(MPI_Comm_free(&from.half));
    CHECK_OK(MPI_Comm_split(WORLD, from.rank % 2, 0, &from.half));
    CHECK_OK(construct(8, &from, &made));
    CHECK_OK(MPI_Barrier(made));
    CHECK_OK(MPI_Comm_free(&made));
    free_parents(&from);
}

/* Rank 0 leaves out a call that must fail. The world has its fault when that has ended. */
static void among_survivors(void)
{
    const int victim = world_size() - 1;
    MPI_Group all, alive;
    MPI_Comm made, half, inter;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &victim, &alive);
    lose(victim);
    if (world_rank())
        CHECK_CLASS(MPI_Comm_create_group(WORLD, all, 0, &made), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Comm_create_group(WORLD, alive, 0, &made));
    CHECK_OK(MPI_Comm_split(made, world_rank() % 2, 0, &half));
    CHECK_OK(MPI_Intercomm_create(half, 0, WORLD, !(world_rank() % 2), 0, &inter));
    CHECK_OK(MPI_Barrier(inter));
    CHECK_OK(MPI_Comm_free(&inter));
    CHECK_OK(MPI_Comm_free(&half));
    CHECK_OK(MPI_Comm_free(&made));
    MPI_Group_free(&all);
    MPI_Group_free(&alive);
}

/* Says whether all ranks have made it, and no rank has died. */
static bool construct_and_use(MPI_Comm comm, int which, const struct parents *from)
{
    MPI_Comm made = WORLD;
    int all_have_it = SUCCEEDS(construct(which, from, &made)), is_inter, count;
    CHECK((made != MPI_COMM_NULL) == all_have_it);
    const bool goes_on = SUCCEEDS(MPIX_Comm_agree(comm, &all_have_it)) && all_have_it;
    if (goes_on && SUCCEEDS(MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, made))) {
        MPI_Comm_test_inter(made, &is_inter);
        CHECK_EQUAL(count + (is_inter ? size_of(made) : 0), from->size);
    }
    if (made != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&made));
    return goes_on;
}

/* In every other round a rank dies, until two are left. In the rest, one revokes after its call. */
static void at_random(void)
{
    uint64_t common = (uint64_t)number, own = common + 1000 * (uint64_t)(world_rank() + 1);
    MPI_Comm comm = WORLD;
    for (int round = 0; size_of(comm) > 2; round++) {
        struct parents from = make_parents(comm);
        const bool is_culprit = random_below(&common, from.size) == from.rank;
        CHECK_OK(MPIX_Comm_agree(comm, &(int){0}));
        if (round % 2) {
            if (is_culprit)
                die_within(&own, 5000);
            while (construct_and_use(comm, random_below(&common, CONSTRUCTORS), &from))
                continue;
        } else {
            MPI_Comm made;
            const bool has_it =
                SUCCEEDS(construct(random_below(&common, WITH_PARENT), &from, &made));
            if (is_culprit)
                revoke_parents(&from);
            if (has_it)
                CHECK_OK(MPI_Comm_free(&made));
        }
        free_parents(&from);
        MPI_Comm survivors;
        CHECK_OK(MPIX_Comm_shrink(comm, &survivors));
        if (comm != WORLD)
            CHECK_OK(MPI_Comm_free(&comm));
        comm = survivors;
    }
    CHECK_OK(MPI_Comm_free(&comm));
}

/* One rank revokes the parent as soon as it has its duplicate. */
static void duplicate_outlives_parent(void)
{
    for (int round = 0; round < 100; round++) {
        MPI_Comm parent, copy;
        CHECK_OK(MPI_Comm_dup(WORLD, &parent));
        CHECK_OK(MPI_Comm_dup(parent, &copy));
        if (world_rank() == round % size_of(WORLD))
            CHECK_OK(MPIX_Comm_revoke(parent));
        CHECK_OK(MPI_Barrier(copy));
        MPI_Comm_free(&copy);
        MPI_Comm_free(&parent);
    }
}

int main(int argc, char **argv)
{
    start_tolerant(MPI_THREAD_SINGLE);
    number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    RUN_NAMED(argv[1], CASE(never_entered), CASE(revoked), CASE(leader_is_interrupted),
              CASE(among_survivors), CASE(at_random), CASE(duplicate_outlives_parent));
    return end_tolerant();
}
