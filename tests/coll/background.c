/* Usage: background FILE
 *
 * Collectives that one rank starts and then leaves alone. It returns to MPI only once the others
 * have finished, which they tell it through FILE, so its progress thread must have done its part.
 */
#include <fcntl.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 1 << 17, ROUNDS = 19 };

static int rank, size;
static atomic_int *arrivals;
static pthread_t main_thread;
static double terms[LONG], sums[LONG];

/* A barrier outside MPI. */
static void meet(void)
{
    static int expected;
    expected += size;
    ++*arrivals;
    for (int naps = 0; *arrivals < expected; naps++) {
        CHECK_THAT(naps < 150000, "rank %d waited in vain at meeting %d", rank, expected / size);
        usleep(200);
    }
}

/* The absent rank has started first, so it cannot have done its part in that call. */
static void start_with_one_absent(void (*start)(MPI_Request *), void (*when_started)(void),
                                  MPI_Request *request, int absent)
{
    if (rank != absent)
        meet();
    start(request);
    if (when_started)
        when_started();
    if (rank == absent) {
        meet();
        meet();
    }
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (rank != absent)
        meet();
}

static MPI_Comm comm;
static int count;

static void start_sum(MPI_Request *request)
{
    MPI_Iallreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, comm, request);
}

static void start_persistent(MPI_Request *request)
{
    MPI_Start(request);
}

/* The rounds cover messages, the setup of shared memory, and its use. */
static void sums_advance(bool is_persistent)
{
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    count = LONG;
    if (is_persistent)
        MPI_Allreduce_init(terms, sums, count, MPI_DOUBLE, MPI_SUM, comm, MPI_INFO_NULL, &request);
    for (int round = 0; round < ROUNDS; round++) {
        terms[0] = terms[count - 1] = round;
        start_with_one_absent(is_persistent ? start_persistent : start_sum, NULL, &request,
                              round % size);
        CHECK(sums[0] == round * size && sums[count - 1] == round * size);
    }
    if (is_persistent)
        MPI_Request_free(&request);
    MPI_Comm_free(&comm);
}

static void restore_modes(void)
{
    fesetenv(FE_DFL_ENV);
}

static void flush_to_zero(void)
{
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    __asm__ volatile("msr fpcr, %0" : : "r"(fpcr | 1 << 24));
#endif
}

/* The modes hold only while the call starts. The blocking call shows what they should give. */
static void modes_of_the_start_apply(void)
{
    double usual[2], expected[2];
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    count = 2;
    terms[0] = rank ? DBL_EPSILON / 64 : 1;
    terms[1] = DBL_MIN / 64;
    MPI_Allreduce(terms, usual, count, MPI_DOUBLE, MPI_SUM, comm);
    for (int round = 0; round < ROUNDS; round++) {
        fesetround(FE_UPWARD);
        flush_to_zero();
        MPI_Allreduce(terms, expected, count, MPI_DOUBLE, MPI_SUM, comm);
        start_with_one_absent(start_sum, restore_modes, &request, round % size);
        CHECK(fegetround() == FE_TONEAREST);
        CHECK(expected[0] > usual[0] && sums[0] == expected[0] && sums[1] == expected[1]);
    }
    MPI_Comm_free(&comm);
}

static void add_on_main_thread(void *in, void *inout, int *length, MPI_Datatype *type)
{
    CHECK(pthread_equal(pthread_self(), main_thread));
    *(int *)inout += *(int *)in;
}

/* A sum that starts later finishes in the background, while the user's operation waits. */
static void users_operation_waits_for_the_application(void)
{
    MPI_Op op;
    MPI_Request first, second;
    MPI_Op_create(add_on_main_thread, true, &op);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    count = 1;
    for (int round = 0; round < ROUNDS; round++) {
        int value = round;
        MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, comm, &first);
        start_with_one_absent(start_sum, NULL, &second, round % size);
        MPI_Wait(&first, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, round * size);
    }
    MPI_Comm_free(&comm);
    MPI_Op_free(&op);
}

int main(int argc, char **argv)
{
    const int fd = open(argv[1], O_RDWR | O_CREAT, 0600);
    CHECK(fd >= 0 && ftruncate(fd, sizeof *arrivals) == 0);
    arrivals = mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(arrivals != MAP_FAILED);
    main_thread = pthread_self();
    MPI_Init(NULL, NULL);
    rank = world_rank();
    size = world_size();
    sums_advance(false);
    sums_advance(true);
    modes_of_the_start_apply();
    users_operation_waits_for_the_application();
    MPI_Finalize();
}
