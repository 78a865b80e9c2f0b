/* Usage: crash CASE [RANK | together]. That rank, or else every rank, fails in the named way; with
 * "together", each first leaves a file. The tests find a line by the comment at its end. */
#include <assert.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define APART __attribute__((noinline, no_sanitize("undefined")))

static int *volatile nowhere = (int *)16;
static volatile int zero, sink;

static inline __attribute__((always_inline)) void store(int *cell)
{
    *(volatile int *)cell = 1; /* store */
}

APART static void update_halo(void)
{
    store(nowhere); /* update_halo */
    sink++;
}

APART static void segv(void)
{
    update_halo(); /* segv */
    sink++;
}

APART static void bus(void)
{
    volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    sink = *(volatile int *)page; /* bus */
}

APART static void divide(void)
{
    sink = sink / zero; /* divide */
}

APART static void trap(void)
{
    __builtin_trap(); /* trap */
}

APART static void assertion(void)
{
    assert(zero); /* assertion */
}

APART static void jump(void)
{
    ((void (*)(void))(nowhere - 4))(); /* jump */
    sink++;
}

APART static void overflow(void)
{
    if (!zero)
        overflow(); /* overflow */
    sink++;
}

APART static void pong(void);

APART static void ping(void)
{
    if (!zero)
        pong();
    sink++;
}

APART static void pong(void)
{
    ping();
    sink++;
}

/* Leaves the unwinder a return address where nothing can be read. */
APART static void smash(void)
{
    ((void *volatile *)__builtin_frame_address(0))[1] = nowhere;
    *nowhere = 1; /* smash */
}

static void *idle(void *unused)
{
    return pause() ? unused : NULL;
}

/* With a second thread, malloc() holds its lock as it aborts. */
APART static void heap(void)
{
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    char *volatile block = malloc(100000);
    for (int i = 0; i < 100064; i++)
        ((volatile char *)block)[i] = -1;
    free(block); /* heap */
    sink++;
}

APART static void inside(void)
{
    MPI_Request request;
    MPI_Irecv(nowhere, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Send(&(int){1}, 1, MPI_INT, 0, 0, MPI_COMM_SELF); /* inside */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 1's progress thread writes a message to where rank 1 has no memory. */
static void progress_thread(void)
{
    enum { BYTES = 8 << 20 };
    char *buffer = mmap(NULL, BYTES, world_rank() ? PROT_NONE : PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Request request;
    if (world_rank() == 0)
        MPI_Send(buffer, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Irecv(buffer, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
    pause();
}

static void *work(void *unused)
{
    segv();
    return NULL;
}

/* The main thread would end the process well within the time that a report takes. */
static void exit_beside(void *(*fail)(void *))
{
    pthread_create(&(pthread_t){0}, NULL, fail, NULL);
    for (bool has_children = false; !has_children; usleep(1000))
        has_children = waitpid(-1, NULL, WNOHANG) >= 0;
    _exit(0);
}

static void thread(void)
{
    exit_beside(work);
}

static void sent(void)
{
    if (fork() == 0)
        _exit(kill(getppid(), SIGBUS));
    pause();
}

static void mixed(void)
{
    (world_rank() % 2 ? bus : segv)();
}

APART static void error(void)
{
    MPI_Send(&(int){1}, 1, MPI_INT, 0, -5, MPI_COMM_WORLD); /* error */
    sink++;
}

APART static void give_up(void)
{
    MPI_Abort(MPI_COMM_WORLD, 7); /* give_up */
    sink++;
}

static void *watchdog(void *unused)
{
    give_up();
    return NULL;
}

static void thread_aborts(void)
{
    exit_beside(watchdog);
}

/* Rank 1 leaves it to SIGKILL to end it. */
static void stubborn(void)
{
    signal(SIGTERM, SIG_IGN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0)
        segv();
    sleep(12);
    puts("rank 1 was given the time of a report");
}

static int stay_in_loader(struct dl_phdr_info *object, size_t size, void *unused)
{
    sink = -1;
    return pause();
}

static void *lock_loader(void *unused)
{
    dl_iterate_phdr(stay_in_loader, NULL);
    return NULL;
}

/* The report needs the lock that the other thread keeps. */
static void locked(void (*fail)(void))
{
    pthread_create(&(pthread_t){0}, NULL, lock_loader, NULL);
    while (sink != -1)
        usleep(1000);
    fail();
}

static void crash_locked(void)
{
    locked(segv);
}

static void abort_locked(void)
{
    locked(give_up);
}

static void succeed(void)
{
    MPI_Abort(MPI_COMM_WORLD, 0);
}

static void finalized(void)
{
    MPI_Finalize();
    segv();
}

static void child(void)
{
    int status;
    if (fork() == 0)
        segv();
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

/* Rank 1 exits as soon as the test's resolver says that rank 0 has started it. */
static void overtaken(void (*fail)(void))
{
    if (world_rank() == 0)
        fail();
    while (access("resolving", F_OK) != 0)
        usleep(1000);
    _exit(3);
}

static void crash_overtaken(void)
{
    overtaken(segv);
}

static void abort_overtaken(void)
{
    overtaken(give_up);
}

static struct sigaction former;
static enum { EXITS, RETURNS, RESTORES, JUMPS, REPAIRS } reaction;
static sigjmp_buf probe;

static void handle(int number, siginfo_t *info, void *context)
{
    if (reaction == RESTORES) {
        signal(number, former.sa_handler);
        return;
    }
    if (former.sa_handler != SIG_DFL)
        former.sa_sigaction(number, info, context);
    else if (reaction == RETURNS)
        signal(number, SIG_DFL);
    if (reaction == EXITS)
        _exit(42);
    if (reaction == JUMPS)
        siglongjmp(probe, 1);
    if (reaction == REPAIRS)
        mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static void install(int how)
{
    reaction = how;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO},
              &former);
}

static void chain_exits(void)
{
    install(EXITS);
    segv();
}

static void chain_returns(void)
{
    install(RETURNS);
    segv();
}

static void chain_sent(void)
{
    install(RETURNS);
    raise(SIGSEGV);
    raise(SIGSEGV);
}

static void restores(void)
{
    install(RESTORES);
    segv();
}

static void chain_jumps(void)
{
    install(JUMPS);
    for (volatile int i = 0; i < 5; i++)
        if (!sigsetjmp(probe, true))
            segv();
}

static void chain_repairs(void)
{
    install(REPAIRS);
    int *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 5; i++) {
        mprotect(page, 1, PROT_NONE);
        *(volatile int *)page = i;
    }
}

static void abort_job(int number)
{
    MPI_Abort(MPI_COMM_WORLD, 7); /* abort_job */
    sink++;
}

/* The handler is for one fault only, and the unwinder makes a second. */
static void handler_aborts(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = abort_job, .sa_flags = SA_RESETHAND},
              NULL);
    smash();
}

static void handlers(void)
{
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_flags & SA_SIGINFO)
            printf("%d ", number);
    }
}

static void replaced(void)
{
    char path[4096] = "";
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0 && unlink(path) == 0 &&
          symlink("/bin/true", path) == 0);
    segv();
}

static void no_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max});
    while (dup(0) >= 0)
        continue;
    segv();
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    /* clang-format off */
    CASE(segv), CASE(bus), CASE(divide), CASE(trap), CASE(assertion), CASE(jump), CASE(overflow),
    CASE(ping), CASE(smash), CASE(heap), CASE(inside), CASE(progress_thread), CASE(thread),
    CASE(sent), CASE(mixed), CASE(error), CASE(give_up), CASE(succeed), CASE(finalized),
    CASE(child), CASE(crash_overtaken), CASE(abort_overtaken), CASE(chain_exits),
    CASE(chain_returns), CASE(chain_sent), CASE(restores), CASE(chain_jumps), CASE(chain_repairs),
    CASE(handlers), CASE(replaced), CASE(no_descriptors), CASE(crash_locked), CASE(abort_locked),
    CASE(handler_aborts), CASE(thread_aborts), CASE(stubborn), {"earlier", segv},
    /* clang-format on */
};

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "earlier") == 0)
        install(EXITS);
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    bool fails = argc < 3 || atoi(argv[2]) == world_rank();
    if (argc == 3 && strcmp(argv[2], "together") == 0) {
        char name[32];
        snprintf(name, sizeof name, "failing.%d", world_rank());
        fails = creat(name, 0600) >= 0;
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0 && fails)
            cases[i].run(); /* main */
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
