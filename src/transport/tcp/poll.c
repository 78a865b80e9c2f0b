/* Finding the sockets that have data. The few connections that are busy leave the epoll set and are
 * read directly, which saves a system call here and a wake-up in the kernel for every packet. */
#include "base/clock.h"
#include "endpoint/task.h"
#include "transport/tcp/connect.h"
#include "transport/tcp/connection.h"

enum {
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
    POLLS_BEFORE_RESTS = 1024,
};

/* Alone, it rests this long between the system calls of a long fruitless run. That is little beside
 * a packet's own time. */
#define REST KN_MICROSECOND

void kn_tcp_stop_polling(struct kn_tcp_connection *conn)
{
    struct kn_tcp *tcp = conn->socket.tcp;
    for (int i = 0; i < tcp->busy_count; i++)
        if (tcp->busy[i].conn == conn)
            tcp->busy[i] = tcp->busy[--tcp->busy_count];
}

static void return_to_epoll(struct kn_tcp_connection *conn)
{
    kn_tcp_stop_polling(conn);
    conn->reads = 0;
    kn_tcp_watch(&conn->socket, EPOLLIN);
}

static void note_read(struct kn_tcp_connection *conn)
{
    struct kn_tcp *tcp = conn->socket.tcp;
    conn->reads = conn->reads_epoch == tcp->sleeps ? conn->reads + 1 : 1;
    conn->reads_epoch = tcp->sleeps;
    if (conn->reads < BUSY_READS)
        return;
    for (int i = 0; i < tcp->busy_count && tcp->busy_count == KN_TCP_MOST_BUSY; i++)
        if (tcp->busy[i].empty_reads > DISPLACEABLE_READS)
            return_to_epoll(tcp->busy[i].conn);
    if (tcp->busy_count < KN_TCP_MOST_BUSY) {
        kn_tcp_watch(&conn->socket, 0);
        tcp->busy[tcp->busy_count++] = (struct kn_tcp_busy){.conn = conn};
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

static bool read_busy_connections(struct kn_tcp *tcp)
{
    bool happened = false;
    /* Backwards, because a connection may leave the table. */
    for (int i = tcp->busy_count - 1; i >= 0; i--) {
        unsigned empty_reads = tcp->busy[i].empty_reads + 1;
        tcp->busy[i].empty_reads = 0;
        if (kn_tcp_receive(tcp->busy[i].conn))
            happened = true;
        else if ((tcp->busy[i].empty_reads = empty_reads) > QUIET_READS)
            return_to_epoll(tcp->busy[i].conn);
    }
    return happened;
}

/* Counting polls would leave a program that rarely calls MPI waiting for long, so the kernel's
 * tick ends every gap too. That clock is the cheapest to read. */
static bool clock_has_ticked(struct kn_tcp *tcp)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    bool ticked = now.tv_nsec != tcp->last_tick;
    tcp->last_tick = now.tv_nsec;
    return ticked;
}

static bool is_resting(struct kn_tcp *tcp)
{
    const int64_t now = kn_now();
    if (now < tcp->rests_until && !kn_is_progress_thread())
        return true;
    tcp->rests_until = now + REST;
    return false;
}

static bool ask_epoll(struct kn_tcp *tcp)
{
    bool happened = kn_tcp_dispatch(tcp);
    tcp->epoll_interval = happened ? 0 : KN_MIN(tcp->epoll_interval + 1, EPOLL_EVERY);
    tcp->turns_until_epoll = tcp->epoll_interval;
    return happened;
}

bool kn_tcp_poll(struct kn_endpoint *endpoint)
{
    struct kn_tcp *tcp = kn_tcp_of(endpoint);
    if (!tcp->shares_time && tcp->fruitless_polls >= POLLS_BEFORE_RESTS && is_resting(tcp))
        return false;
    if (clock_has_ticked(tcp)) {
        kn_tcp_run_timers(tcp);
        tcp->gap_left = tcp->turns_until_epoll = 0;
    }
    /* It was woken for a reason, and may poll only once. */
    if (kn_unlikely(kn_is_progress_thread()))
        tcp->gap_left = tcp->turns_until_epoll = 0;
    if (tcp->gap_left) {
        tcp->gap_left--;
        return false;
    }
    tcp->polls++;
    bool happened = (tcp->stalled.first || tcp->coalescing.first) && kn_tcp_flush(tcp);
    happened |= read_busy_connections(tcp);
    if (!tcp->busy_count || !tcp->turns_until_epoll--)
        happened |= ask_epoll(tcp);
    if (happened)
        tcp->fruitless_polls = 0;
    else if (tcp->fruitless_polls < LONGEST_GAP * POLLS_PER_GAP_STEP)
        tcp->fruitless_polls++;
    tcp->gap_left = tcp->shares_time ? tcp->fruitless_polls / POLLS_PER_GAP_STEP : 0;
    return happened;
}

int kn_tcp_prepare_sleep(struct kn_endpoint *endpoint, int64_t *timeout)
{
    struct kn_tcp *tcp = kn_tcp_of(endpoint);
    tcp->sleeps++;
    tcp->gap_left = 0;
    while (tcp->busy_count)
        return_to_epoll(tcp->busy[0].conn);
    KN_LIST_FOR_EACH (item, &tcp->stalled)
        kn_tcp_watch(&KN_CONTAINER(item, struct kn_tcp_connection, stalled)->socket,
                     EPOLLIN | EPOLLOUT);
    int64_t until_timer = kn_tcp_run_timers(tcp);
    *timeout = KN_MIN(*timeout, until_timer);
    return tcp->epoll;
}
