/* Usage: second_thread [session|tool|info]
 *
 * The main thread, which asked for MPI_THREAD_FUNNELED, exchanges long
 * messages and makes objects. Meanwhile a library's thread makes the calls that the standard allows
 * any thread to make. Given an argument, it begins while a page fault holds the main thread in the
 * midst of a copy; that needs two ranks with shared memory. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { WORDS = 4 << 20, ROUNDS = 3, SHORT_WORDS = 4096 };

static const char *way;
static int partner;
static atomic_bool has_begun, has_ended;

static int *in;

/* The library's own thread, which must stay out too, looks in once a second. */
static void hold_main_thread(int signal)
{
    mprotect(in, WORDS * sizeof *in, PROT_READ | PROT_WRITE);
    has_begun = true;
    usleep(strcmp(way, "tool") == 0 ? 2500000 : 300000);
}

static void make_objects(int key)
{
    for (int i = 0; i < 20000; i++) {
        MPI_Info info;
        char text[16], found[sizeof text];
        snprintf(text, sizeof text, "%d", key + i);
        MPI_Info_create(&info);
        MPI_Info_set(info, "key", text);
        MPI_Info_get_string(info, "key", &(int){sizeof found}, found, &(int){0});
        CHECK(strcmp(found, text) == 0);
        MPI_Info_free(&info);
    }
}

static void use_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "library", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    for (int sent = 0, got; sent < 100; sent++) {
        MPI_Sendrecv(&sent, 1, MPI_INT, partner, 0, &got, 1, MPI_INT, partner, 0, comm,
                     MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, sent);
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void *library(void *unused)
{
    while (!has_begun)
        usleep(1000);
    if (strcmp(way, "session") == 0)
        use_session();
    if (strcmp(way, "tool") == 0)
        MPI_T_init_thread(MPI_THREAD_MULTIPLE, &(int){0});
    make_objects(1000000);
    if (strcmp(way, "tool") == 0)
        MPI_T_finalize();
    has_ended = true;
    return NULL;
}

/* The message has come before its receive, so that no other thread meets the fault. */
static void receive_across_a_fault(const int *out)
{
    char name[16];
    MPI_Send(out, SHORT_WORDS, MPI_INT, partner, 1, MPI_COMM_WORLD);
    snprintf(name, sizeof name, "sent-%d", world_rank());
    fclose(fopen(name, "w"));
    snprintf(name, sizeof name, "sent-%d", partner);
    while (access(name, F_OK) != 0)
        usleep(1000);
    mprotect(in, 1, PROT_NONE);
    sigaction(SIGSEGV,
              &(struct sigaction){.sa_handler = hold_main_thread, .sa_flags = SA_RESETHAND}, NULL);
    MPI_Recv(in, SHORT_WORDS, MPI_INT, partner, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(memcmp(in, out, SHORT_WORDS * sizeof *in) == 0);
}

int main(int argc, char **argv)
{
    static int out[WORDS];
    pthread_t thread;
    way = argc > 1 ? argv[1] : "info";
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    partner = (world_rank() ^ 1) < world_size() ? world_rank() ^ 1 : world_rank();
    in = mmap(NULL, WORDS * sizeof *in, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_create(&thread, NULL, library, NULL);
    for (int round = 0, all_ended = false; round < ROUNDS || !all_ended; round++) {
        for (int i = 0; i < WORDS; i++)
            out[i] = i + round;
        if (argc > 1 && round == 0)
            receive_across_a_fault(out);
        has_begun = true;
        MPI_Sendrecv(out, WORDS, MPI_INT, partner, 0, in, WORDS, MPI_INT, partner, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        make_objects(0);
        for (int i = 0; i < WORDS; i++)
            CHECK_EQUAL(in[i], i + round);
        all_ended = has_ended;
        MPI_Allreduce(MPI_IN_PLACE, &all_ended, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
    pthread_join(thread, NULL);
    MPI_Finalize();
}
