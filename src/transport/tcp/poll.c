/* Finding the sockets that have data. The few connections that are busy leave the epoll set and are
 * read directly, which saves a system call here and a wake-up in the kernel for every packet. */
#include "base/clock.h"
#include "transport/choice.h"
#include "transport/tcp/connect.h"
#include "transport/tcp/connection.h"

enum {
    MOST_BUSY = 2,
    /* Reads with no sleep between them that make a connection busy, and pay for the move. */
    BUSY_READS = 8,
    /* Empty reads after which it is busy no longer, or gives way to another. */
    QUIET_READS = 4096,
    DISPLACEABLE_READS = 256,
    /* While a connection is busy, epoll gets one turn in this many, unless it finds something. */
    EPOLL_EVERY = 32,
    /* Beside a faster transport, each fruitless poll lengthens the gap to the next, up to this. */
    LONGEST_GAP = 1024,
    POLLS_PER_GAP_STEP = 8,
};

unsigned kn_tcp_polls;

static struct busy {
    struct kn_tcp_connection *conn;
    unsigned empty_reads;
} busy[MOST_BUSY];
static int busy_count;

static unsigned sleeps, turns_until_epoll, epoll_interval;
static unsigned fruitless_polls, gap_left;
static bool shares_time;
static long last_tick;

void kn_tcp_poll_start(void)
{
    shares_time = kn_better_transport_is_used(&kn_transport_tcp);
}

void kn_tcp_poll_eagerly(void)
{
    fruitless_polls = gap_left = 0;
}

void kn_tcp_stop_polling(struct kn_tcp_connection *conn)
{
    for (int i = 0; i < busy_count; i++)
        if (busy[i].conn == conn)
            busy[i] = busy[--busy_count];
}

static void return_to_epoll(struct kn_tcp_connection *conn)
{
    kn_tcp_stop_polling(conn);
    conn->reads = 0;
    kn_tcp_watch(&conn->socket, EPOLLIN);
}

static void note_read(struct kn_tcp_connection *conn)
{
    conn->reads = conn->reads_epoch == sleeps ? conn->reads + 1 : 1;
    conn->reads_epoch = sleeps;
    if (conn->reads < BUSY_READS)
        return;
    for (int i = 0; i < busy_count && busy_count == MOST_BUSY; i++)
        if (busy[i].empty_reads > DISPLACEABLE_READS)
            return_to_epoll(busy[i].conn);
    if (busy_count < MOST_BUSY) {
        kn_tcp_watch(&conn->socket, 0);
        busy[busy_count++] = (struct busy){.conn = conn};
    }
}

bool kn_tcp_connection_is_ready(struct kn_tcp_socket *socket)
{
    struct kn_tcp_connection *conn = KN_CONTAINER(socket, struct kn_tcp_connection, socket);
    /* Room to send is watched for only during a sleep. */
    bool has_room = socket->events & EPOLLOUT;
    kn_tcp_watch(socket, EPOLLIN);
    if (!kn_tcp_receive(conn))
        return has_room;
    if (conn->state == KN_TCP_OPEN)
        note_read(conn);
    return true;
}

static bool read_busy_connections(void)
{
    bool happened = false;
    /* Backwards, because a connection may leave the table. */
    for (int i = busy_count - 1; i >= 0; i--) {
        unsigned empty_reads = busy[i].empty_reads + 1;
        busy[i].empty_reads = 0;
        if (kn_tcp_receive(busy[i].conn))
            happened = true;
        else if ((busy[i].empty_reads = empty_reads) > QUIET_READS)
            return_to_epoll(busy[i].conn);
    }
    return happened;
}

/* Counting polls would leave a program that rarely calls MPI waiting for long, so the kernel's
 * tick ends every gap too. That clock is the cheapest to read. */
static bool clock_has_ticked(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    bool ticked = now.tv_nsec != last_tick;
    last_tick = now.tv_nsec;
    return ticked;
}

static bool ask_epoll(void)
{
    bool happened = kn_tcp_dispatch();
    epoll_interval = happened ? 0 : KN_MIN(epoll_interval + 1, EPOLL_EVERY);
    turns_until_epoll = epoll_interval;
    return happened;
}

bool kn_tcp_poll(void)
{
    if (clock_has_ticked()) {
        kn_tcp_run_timers();
        gap_left = turns_until_epoll = 0;
    }
    if (gap_left) {
        gap_left--;
        return false;
    }
    kn_tcp_polls++;
    bool happened = (kn_tcp_stalled.first || kn_tcp_coalescing.first) && kn_tcp_flush();
    happened |= read_busy_connections();
    if (!busy_count || !turns_until_epoll--)
        happened |= ask_epoll();
    if (happened)
        fruitless_polls = 0;
    else if (shares_time && fruitless_polls < LONGEST_GAP * POLLS_PER_GAP_STEP)
        fruitless_polls++;
    gap_left = fruitless_polls / POLLS_PER_GAP_STEP;
    return happened;
}

int kn_tcp_prepare_sleep(int64_t *timeout)
{
    sleeps++;
    gap_left = 0;
    while (busy_count)
        return_to_epoll(busy[0].conn);
    KN_LIST_FOR_EACH (item, &kn_tcp_stalled)
        kn_tcp_watch(&KN_CONTAINER(item, struct kn_tcp_connection, stalled)->socket,
                     EPOLLIN | EPOLLOUT);
    int64_t until_timer = kn_tcp_run_timers();
    *timeout = KN_MIN(*timeout, until_timer);
    return kn_tcp_epoll;
}
