/* Collectives after a death or a revocation. Usage: collectives CASE */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include "coll/random_calls.h"
#include "fault/fault.h"
#include "node_file.h"

enum { VICTIM = 1, FORMS = 3, CALLS_BEFORE_SEGMENT = 16 };

static void warm_up(MPI_Comm comm, int calls)
{
    while (calls--) {
        MPI_Request request;
        CHECK_OK(MPI_Barrier(comm));
        CHECK_OK(MPI_Ibarrier(comm, &request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
}

static MPI_Comm warm_duplicate(MPI_Comm comm, int calls)
{
    MPI_Comm copy;
    CHECK_OK(MPI_Comm_dup(comm, &copy));
    warm_up(copy, calls);
    return copy;
}

/* An agreement has no part in the faults of the collectives. */
static void lose_victim(void)
{
    CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
    if (world_rank() == VICTIM)
        die_now();
}

/* Returns the error of the call or of its completion. */
static int run(const struct world *world, enum kind kind, enum form form, int words)
{
    struct trial trial = {.world = world, .call = {.kind = kind, .form = form}, .seed = common};
    trial.grain = 1;
    trial.words = words;
    trial.root = is_inter(world) ? 0 : VICTIM % world->size;
    prepare(&trial, composition, &own);
    fill(&trial, 0);
    int error = invoke(&trial.call);
    if (form != BLOCKING)
        CHECK_OK(error);
    if (form == PERSISTENT)
        CHECK_OK(MPI_Start(&trial.call.request));
    if (form != BLOCKING)
        error = MPI_Wait(&trial.call.request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        CHECK_OK(MPI_Request_free(&trial.call.request));
    deallocate(&trial.call.out);
    deallocate(&trial.call.in);
    return error;
}

/* By messages, as the segment is set up, and on it. Those who only hear of missing data must know
 * of the failure too. */
static void never_entered(void)
{
    static const enum kind needing_all[] = {Barrier,   Bcast,    Scatter,
                                            Allgather, Alltoall, Allreduce};
    enum { KINDS = sizeof needing_all / sizeof *needing_all, COMMS = KINDS * FORMS * 3 };
    MPI_Comm comms[COMMS];
    for (int i = 0; i < COMMS; i++)
        comms[i] = warm_duplicate(WORLD, i % 3 ? CALLS_BEFORE_SEGMENT + i % 3 - 1 : 0);
    lose_victim();
    /* Only the first few calls come before the backstop, so the size decides which those are. */
    for (int turn = 0; turn < COMMS; turn++) {
        const int i = (turn + 11 * world_size()) % COMMS;
        world_count = 0;
        CHECK_CLASS(run(add_world("a duplicate", comms[i]), needing_all[i / 3 % KINDS],
                        i / 3 / KINDS, i % 2 ? 3 : 5000),
                    MPIX_ERR_PROC_FAILED);
        CHECK_EQUAL(failed_count(comms[i]), 1);
        CHECK_OK(MPI_Comm_free(&comms[i]));
    }
}

/* The others are late, but unless that is by as much as the backstop, they need not fail. */
static void did_its_part(void)
{
    MPI_Comm comms[] = {warm_duplicate(WORLD, 0), warm_duplicate(WORLD, 20)};
    const double began = MPI_Wtime();
    CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
    if (world_rank() != VICTIM)
        await_failures(WORLD, 1);
    int errors[2], values[2];
    for (int i = 0; i < 2; i++) {
        values[i] = world_rank();
        errors[i] = MPI_Bcast(&values[i], 1, MPI_INT, VICTIM, comms[i]);
    }
    if (world_rank() == VICTIM)
        die_now();
    int is_early = MPI_Wtime() - began < 0.04;
    MPIX_Comm_agree(WORLD, &is_early);
    for (int i = 0; i < 2; i++) {
        CHECK(SUCCEEDS(errors[i]) ? values[i] == VICTIM : !is_early);
        CHECK_OK(MPI_Comm_free(&comms[i]));
    }
}

static void check_all_fail(const struct world *world, int class)
{
    const int choices = world->has_topology ? KIND_COUNT : is_inter(world) ? Scan : Exscan + 1;
    for (int kind = 0; kind < choices; kind++)
        for (int form = 0; form < FORMS; form++)
            for (int words = 0; words < 2; words++)
                CHECK_CLASS(run(world, kind, form, words), class);
}

static void after_revoke(void)
{
    add_grid();
    add_halves();
    add_world("one rank", warm_duplicate(MPI_COMM_SELF, 0));
    for (int i = 0; i < world_count; i++) {
        warm_up(worlds[i].comm, 20);
        CHECK_OK(MPIX_Comm_agree(WORLD, &(int){0}));
        CHECK_OK(MPIX_Comm_revoke(worlds[i].comm));
        check_all_fail(&worlds[i], MPIX_ERR_REVOKED);
        CHECK_OK(MPI_Comm_free(&worlds[i].comm));
    }
}

/* Rank 0 never comes to the barrier. A communicator without the victim is not affected. */
static void after_death(void)
{
    MPI_Comm others;
    add_grid();
    CHECK_OK(MPI_Comm_split(WORLD, world_rank() == VICTIM, 0, &others));
    warm_up(worlds[0].comm, 20);
    warm_up(others, 20);
    lose_victim();
    if (world_rank()) {
        CHECK_CLASS(MPI_Barrier(worlds[0].comm), MPIX_ERR_PROC_FAILED);
        check_all_fail(&worlds[0], MPIX_ERR_PROC_FAILED);
    }
    warm_up(others, 200);
    CHECK_OK(MPI_Comm_free(&worlds[0].comm));
    CHECK_OK(MPI_Comm_free(&others));
}

static int mark;

static void check_marks(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        CHECK(((int *)in)[i] == mark && ((int *)inout)[i] == mark);
}

static void users_operation(void)
{
    enum { COMMS = 8, LONGEST = 3000 };
    static int input[LONGEST], output[LONGEST];
    MPI_Op op;
    MPI_Op_create(check_marks, true, &op);
    MPI_Comm comms[COMMS];
    for (int i = 0; i < COMMS; i++)
        comms[i] = warm_duplicate(WORLD, i & 1 ? 20 : 0);
    lose_victim();
    for (int i = 0; i < COMMS; i++) {
        const int count = i & 2 ? LONGEST : 1;
        mark = 1000 + i;
        for (int word = 0; word < count; word++)
            input[word] = mark;
        MPI_Request request;
        if (i & 4)
            CHECK_OK(MPI_Iallreduce(input, output, count, MPI_INT, op, comms[i], &request));
        CHECK_CLASS(i & 4 ? MPI_Wait(&request, MPI_STATUS_IGNORE)
                          : MPI_Allreduce(input, output, count, MPI_INT, op, comms[i]),
                    MPIX_ERR_PROC_FAILED);
        CHECK_OK(MPI_Comm_free(&comms[i]));
    }
    MPI_Op_free(&op);
}

static long shared_kib(MPI_Comm comm)
{
    CHECK_OK(MPIX_Comm_agree(comm, &(int){0}));
    const long kib = node_file_kib();
    CHECK_OK(MPIX_Comm_agree(comm, &(int){0}));
    return kib;
}

static int bcast_long(MPI_Comm comm)
{
    static char data[100 << 10];
    return MPI_Bcast(data, sizeof data, MPI_BYTE, 0, comm);
}

/* The last rank revokes in place of a call: that which sets up the segment, or a later one. */
static void use_and_revoke(int round)
{
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    const bool revokes = world_rank() == world_size() - 1;
    for (int call = 0; !revokes || call < CALLS_BEFORE_SEGMENT + round % 3; call++)
        if (!SUCCEEDS(call <= CALLS_BEFORE_SEGMENT ? MPI_Barrier(comm) : bcast_long(comm)))
            break;
    CHECK_OK(MPIX_Comm_revoke(comm));
    CHECK_OK(MPI_Comm_free(&comm));
}

/* A lost buffer of a pool would bring the next into use. */
static void many_revocations(void)
{
    for (int round = 0; round < 30; round++)
        use_and_revoke(round);
    const long before = shared_kib(WORLD);
    for (int round = 0; round < 150; round++)
        use_and_revoke(round);
    const long growth = shared_kib(WORLD) - before;
    CHECK_THAT(growth < 200, "the shared memory has grown by %ld KiB", growth);
}

/* It dies only when the others have freed the communicators. */
static void segments_of_victim(void)
{
    enum { COMMS = 20, LEAST_KIB_EACH = 16 };
    MPI_Comm comms[COMMS], survivors;
    for (int i = 0; i < COMMS; i++)
        comms[i] = warm_duplicate(WORLD, 17);
    for (int i = 0; i < COMMS && world_rank() != VICTIM; i++)
        CHECK_OK(MPI_Comm_free(&comms[i]));
    const long before = shared_kib(WORLD);
    lose_victim();
    await_failures(WORLD, 1);
    CHECK_OK(MPIX_Comm_shrink(WORLD, &survivors));
    warm_up(survivors, 17);
    CHECK(before - shared_kib(survivors) > COMMS * LEAST_KIB_EACH);
    CHECK_OK(MPI_Comm_free(&survivors));
}

/* In memory that both ranks share. */
static struct {
    atomic_bool is_reading, has_changed;
} * progress;

/* It takes the place of the C library's, and holds up a long read. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count,
                         const struct iovec *from, unsigned long from_count, unsigned long flags)
{
    if (progress && to->iov_len > 4096)
        for (progress->is_reading = true; !progress->has_changed;)
            usleep(100);
    return syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);
}

static void *revoke_during_read(void *comm)
{
    while (!progress->is_reading)
        usleep(100);
    CHECK_OK(MPIX_Comm_revoke(*(MPI_Comm *)comm));
    return NULL;
}

/* Of two ranks, one reads the other's buffer after that one's call has failed. */
static void changed_after_failure(void)
{
    enum { MOST_CALLS = 3000 };
    static char data[64 << 10];
    const bool is_root = world_rank() == 0;
    MPI_Comm comm = warm_duplicate(WORLD, 17);
    MPI_Win window;
    void *shared;
    CHECK_OK(MPI_Win_allocate_shared(sizeof *progress, 1, MPI_INFO_NULL, WORLD, &shared, &window));
    memset(shared, 0, sizeof *progress);
    CHECK_OK(MPI_Barrier(WORLD));
    CHECK_OK(MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &(int){0}, &progress));
    memset(data, is_root, sizeof data);
    pthread_t thread;
    if (is_root)
        pthread_create(&thread, NULL, revoke_during_read, &comm);
    int calls = 0;
    for (; calls < MOST_CALLS; calls++) {
        /* So the reader comes first, and invites a single copy. */
        if (is_root)
            usleep(50);
        if (!SUCCEEDS(MPI_Bcast(data, sizeof data, MPI_BYTE, 0, comm)))
            break;
        CHECK_EQUAL(data[0], 1);
    }
    if (is_root) {
        data[0] = 2;
        progress->is_reading = progress->has_changed = true;
        pthread_join(thread, NULL);
        printf("%s\n", calls < MOST_CALLS ? "interrupted" : "no single copy");
    }
    CHECK_OK(MPI_Comm_free(&comm));
    progress = NULL;
    CHECK_OK(MPI_Win_free(&window));
}

int main(int argc, char **argv)
{
    case_function *run_case =
        FIND_NAMED(argv[1], CASE(never_entered), CASE(did_its_part), CASE(after_revoke),
                   CASE(after_death), CASE(users_operation), CASE(many_revocations),
                   CASE(segments_of_victim), CASE(changed_after_failure));
    start_tolerant(run_case == changed_after_failure ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    create_layouts();
    MPI_Op_create(compose_all, false, &composition);
    set_origin(WORLD);
    run_case();
    MPI_Op_free(&composition);
    free_layouts();
    return end_tolerant();
}
