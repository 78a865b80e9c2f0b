/* The life of a link. */
#include "transport/tcp/link.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/fabric/watch.h"
#include "transport/tcp/contact.h"
#include "transport/tcp/dial.h"
#include "transport/tcp/silence.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/stream.h"

static struct kn_list open_links;

static struct {
    int64_t time;
    const char *message;
    bool is_known_to_mpiexec;
} doom = {.time = KN_NEVER};

static bool only_keeps_watch(const struct kn_tcp_link *link)
{
    return !link->peer->transport;
}

/* A firewall may block TCP and leave the fabric alone, so the fabric has the last word. */
static void watch_over_fabric(struct kn_tcp_link *link, int error, const char *message)
{
    enum { FEWEST_SECONDS = 5 };
    int64_t limit = kn_tcp_silence_limit() / KN_SECOND, seconds = 0;
    if (link->was_open)
        seconds = KN_MAX(limit / 3, FEWEST_SECONDS);
    else if (error == ECONNREFUSED && !kn_job.is_supervised)
        seconds = KN_MAX(limit, FEWEST_SECONDS);
    /* The other direction may be open, and a call that comes by it must be taken. */
    if (!link->was_open)
        link->state = KN_TCP_UNUSED;
    kn_fabric_watch(kn_peer_find(link->peer->proc), kn_tcp_silence_limit() ? seconds : 0, message);
}

void kn_tcp_link_fail(struct kn_tcp_link *link, int error, const char *format, ...)
{
    char message[3000];
    int proc = link->peer->proc;
    int used =
        sprintf(message, "rank %d%s%s%s ", kn_identity_of(proc).rank,
                proc < kn_job.size ? "" : " of another job", *link->host ? " on " : "", link->host);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - used, format, arguments);
    va_end(arguments);
    bool has_ended = !error || error == ECONNRESET || error == EPIPE;
    if (!kn_proc_is_needed(proc) || ((has_ended || error == ECONNREFUSED) && proc < kn_job.size &&
                                     kn_supervisor_knows_rank_rests(proc))) {
        link->state = KN_TCP_ENDED;
        link->said_goodbye = true;
        link->failure = kn_copy_string(message);
    } else if (error && only_keeps_watch(link)) {
        watch_over_fabric(link, error, message);
    } else if (!doom.message) {
        doom.message = kn_copy_string(message);
        doom.is_known_to_mpiexec =
            kn_job.is_supervised && proc < kn_job.size && link->was_open && has_ended;
        /* A peer that has finalized looks dead to a new connection. If that is all, this process
         * is about to finish too. */
        doom.time = kn_running_time() + (kn_transports_closing ? 10 : 1) * KN_SECOND;
    }
}

int64_t kn_tcp_check_doom(int64_t now)
{
    /* Outside MPI this rank may be writing a checkpoint, and mpiexec decides how long it has. */
    if (doom.is_known_to_mpiexec && kn_lock_is_borrowed())
        return KN_NEVER;
    if (now >= doom.time)
        kn_fatal("%s", doom.message);
    return doom.time;
}

void kn_tcp_link_create(struct kn_peer *peer)
{
    struct kn_tcp_link *link = KN_NEW(struct kn_tcp_link);
    link->socket = (struct kn_tcp_socket){.fd = -1, .on_ready = kn_tcp_link_is_ready};
    link->peer = peer;
    peer->link = link;
}

struct kn_tcp_link *kn_tcp_link_to(int proc)
{
    static struct kn_map watched;
    struct kn_peer *peer = kn_peer_find(proc);
    if (peer->transport == &kn_transport_tcp)
        return peer->link;
    peer = kn_map_get(&watched, proc);
    if (!peer) {
        kn_map_put(&watched, proc, peer = KN_NEW(struct kn_peer));
        peer->proc = proc;
        kn_tcp_link_create(peer);
    }
    return peer->link;
}

void kn_tcp_link_need(struct kn_tcp_link *link)
{
    if (link->state == KN_TCP_UNUSED) {
        link->state = KN_TCP_DIALING;
        kn_tcp_dial_start(link);
        kn_tcp_poll_eagerly();
    }
}

bool kn_tcp_try_link(struct kn_peer *peer, int *result)
{
    struct kn_tcp_link *link = peer->link;
    kn_tcp_link_need(link);
    if (link->state == KN_TCP_DIALING)
        return false;
    if (link->state == KN_TCP_OPEN && !link->said_goodbye)
        return true;
    *result = kn_fail(MPI_ERR_PORT, "%s", link->failure ?: "that process has finalized");
    if (link->failure && !link->was_open) {
        /* The next contact for the same process may be right. */
        free(link->failure);
        *link = (struct kn_tcp_link){.socket = link->socket, .peer = peer};
    }
    return true;
}

void kn_tcp_link_open(struct kn_tcp_link *link, int fd, const char *host)
{
    link->was_open = true;
    memcpy(link->host, host, KN_TCP_HOST_BYTES);
    kn_tcp_dial_stop(link);
    link->state = KN_TCP_OPEN;
    link->socket.fd = fd;
    kn_tcp_watch(&link->socket, EPOLLIN);
    kn_list_append(&open_links, &link->open);
}

static void shut(struct kn_tcp_link *link)
{
    link->state = KN_TCP_ENDED;
    kn_tcp_stop_polling(link);
    kn_tcp_forget_unsent(link);
    kn_tcp_shut(&link->socket);
    kn_list_remove(&open_links, &link->open);
}

void kn_tcp_link_end(struct kn_tcp_link *link, int error)
{
    shut(link);
    if (link->said_goodbye)
        return;
    if (!error || error == ECONNRESET)
        kn_tcp_link_fail(link, error, "has ended without MPI_Finalize: its TCP connection closed");
    else if (error == ETIMEDOUT)
        kn_tcp_link_fail(link, error,
                         "has answered nothing within KOINE_SILENCE_TIME (%s): its node is "
                         "down, or the network is cut",
                         kn_setting_text(KOINE_SILENCE_TIME));
    else
        kn_tcp_link_fail(link, error, "can no longer be reached over TCP: %s", strerror(error));
}

void kn_tcp_links_check(int64_t now)
{
    static int64_t due;
    if (now < due)
        return;
    due = now + kn_tcp_silence_check_interval();
    KN_LIST_FOR_EACH (item, &open_links) {
        struct kn_tcp_link *link = KN_CONTAINER(item, struct kn_tcp_link, open);
        if (kn_tcp_is_silent(link->socket.fd)) {
            kn_tcp_reset_on_close(link->socket.fd);
            kn_tcp_link_end(link, ETIMEDOUT);
        }
    }
}

/* Closing a socket that has or gets unread data resets it, and drops what it has yet to deliver. */
static void await_delivery(int fd, int64_t deadline)
{
    int undelivered;
    while (ioctl(fd, SIOCOUTQ, &undelivered) == 0 && undelivered && kn_running_time() < deadline) {
        ssize_t got = recv(fd, NULL, 1 << 20, MSG_TRUNC);
        if (got == 0 || (got < 0 && errno != EAGAIN) || kn_tcp_is_silent(fd))
            return;
        kn_stream_wait(fd, POLLIN, kn_running_time() + KN_MILLISECOND);
    }
}

/* This job's ranks are all finalizing, but a process of another may compute for any time. */
static int64_t deadline_for(const struct kn_tcp_link *link, int64_t deadline)
{
    return link->peer->proc < kn_job.size ? deadline : KN_NEVER;
}

void kn_tcp_links_close(void)
{
    int64_t deadline = kn_running_time() + kn_setting_duration(KOINE_CONNECT_TIME);
    KN_LIST_FOR_EACH (item, &open_links) {
        struct kn_tcp_link *link = KN_CONTAINER(item, struct kn_tcp_link, open);
        struct kn_header goodbye = {.framing = KN_TCP_GOODBYE};
        if (!link->said_goodbye)
            kn_stream_write(link->socket.fd, &goodbye, sizeof goodbye,
                            deadline_for(link, deadline));
        shutdown(link->socket.fd, SHUT_WR);
    }
    KN_LIST_FOR_EACH (item, &open_links) {
        struct kn_tcp_link *link = KN_CONTAINER(item, struct kn_tcp_link, open);
        /* A link that only keeps watch has nothing unread but the peer's own goodbye. */
        if (!link->said_goodbye && !only_keeps_watch(link))
            await_delivery(link->socket.fd, deadline_for(link, deadline));
        shut(link);
    }
}
