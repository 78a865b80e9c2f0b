/* What the machine can do with no MPI at all. MPI only introduces the two ranks to each other. */
#include "bench.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SLOTS = 64 };

struct slot {
    _Alignas(LINE) _Atomic uint64_t turn;
    char payload[LINE - sizeof(uint64_t)];
};

static struct slot (*rings)[SLOTS]; /* one for each sender */
static int connection;

static int require(int result, const char *call)
{
    if (result < 0)
        fail("%s: %s", call, strerror(errno));
    return result;
}

void *share_memory(const struct trial *trial, size_t bytes)
{
    int id = trial->rank ? 0 : require(shmget(IPC_PRIVATE, bytes, 0600), "shmget");
    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    void *memory = shmat(id, NULL, 0);
    require((intptr_t)memory == -1 ? -1 : 0, "shmat");
    if (trial->rank == 0)
        shmctl(id, IPC_RMID, NULL); /* Linux keeps it until the last rank detaches. */
    return memory;
}

static bool open_ring(struct trial *trial)
{
    if (trial->bytes > sizeof rings[0]->payload)
        fail("a slot holds %zu bytes", sizeof rings[0]->payload);
    rings = share_memory(trial, 2 * sizeof *rings);
    return true;
}

static void ring_send(const struct trial *trial)
{
    struct slot *slot = &rings[trial->rank][trial->serial % SLOTS];
    stamp(slot->payload, trial->bytes, key_of(trial, trial->rank));
    /* Pairs with the acquire load in ring_pingpong(). */
    atomic_store_explicit(&slot->turn, trial->serial, memory_order_release);
}

static void ring_pingpong(struct trial *trial)
{
    if (trial->rank == 0)
        ring_send(trial);
    struct slot *slot = &rings[!trial->rank][trial->serial % SLOTS];
    while (atomic_load_explicit(&slot->turn, memory_order_acquire) != trial->serial)
        continue;
    verify(slot->payload, trial->bytes, key_of(trial, !trial->rank));
    if (trial->rank == 1)
        ring_send(trial);
}

static void close_ring(struct trial *trial)
{
    (void)trial;
    shmdt(rings);
}

static void copy(struct trial *trial)
{
    if (trial->rank != 0)
        return;
    stamp(trial->out, trial->bytes, key_of(trial, 0));
    memcpy(trial->in, trial->out, trial->bytes);
    verify(trial->in, trial->bytes, key_of(trial, 0));
}

static bool open_socket(struct trial *trial)
{
    if (trial->bytes == 0)
        fail("a socket cannot carry an empty message");
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&loopback;
    socklen_t length = sizeof loopback;
    connection = require(socket(AF_INET, SOCK_STREAM, 0), "socket");
    if (trial->rank == 0) {
        require(bind(connection, address, length), "bind");
        require(listen(connection, 1), "listen");
        require(getsockname(connection, address, &length), "getsockname");
    }
    MPI_Bcast(&loopback.sin_port, sizeof loopback.sin_port, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (trial->rank == 1)
        require(connect(connection, address, length), "connect");
    MPI_Barrier(MPI_COMM_WORLD);
    if (trial->rank == 0) {
        int listener = connection;
        connection = require(accept(listener, NULL, NULL), "accept");
        close(listener);
    }
    require(setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    return open_plain(trial);
}

/* The bytes that a call which must not block has moved. */
static size_t moved(ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EAGAIN))
        fail("the connection broke: %s", result ? strerror(errno) : "end of file");
    return result < 0 ? 0 : (size_t)result;
}

static void socket_send(struct trial *trial)
{
    stamp(trial->out, trial->bytes, key_of(trial, trial->rank));
    for (size_t done = 0; done < trial->bytes;)
        done += moved(send(connection, trial->out + done, trial->bytes - done, MSG_DONTWAIT));
}

static void socket_pingpong(struct trial *trial)
{
    if (trial->rank == 0)
        socket_send(trial);
    for (size_t done = 0; done < trial->bytes;)
        done += moved(recv(connection, trial->in + done, trial->bytes - done, MSG_DONTWAIT));
    verify(trial->in, trial->bytes, key_of(trial, !trial->rank));
    if (trial->rank == 1)
        socket_send(trial);
}

static void close_socket(struct trial *trial)
{
    (void)trial;
    close(connection);
}

const struct kind floor_kinds[] = {
    {"ring", true, 2, open_ring, ring_pingpong, close_ring},
    {"memcpy", true, 1, open_plain, copy, NULL},
    {"socket", true, 2, open_socket, socket_pingpong, close_socket},
    {0},
};
