#include "transport/detector/channel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/memory.h"
#include "transport/tcp/listener.h"
#include "transport/tcp/silence.h"

enum step { HELLO, ANSWER, CONFIRM };
/* Past this many unauthenticated connections the oldest is closed; a real peer connects again. */
enum { MOST_ANONYMOUS = 256, MOST_AT_ONCE = 64 };

static const char protocol[7] = {'k', 'o', 'i', 'n', 'e', '/', 'd'};

static int epoll;
static void (*on_break)(struct kn_identity peer);
static struct kn_list channels;
static int anonymous;

/* A forked child that kept the sockets open would hide its parent's death. So the list and the
 * descriptors do not change during a fork, and the child closes them. */
static pthread_mutex_t fork_mutex = PTHREAD_MUTEX_INITIALIZER;

static struct kn_channel *channel_of(struct kn_link *link)
{
    return KN_CONTAINER(link, struct kn_channel, link);
}

static void exclude_forks(void)
{
    pthread_mutex_lock(&fork_mutex);
}

static void allow_forks(void)
{
    pthread_mutex_unlock(&fork_mutex);
}

static void close_in_child(void)
{
    KN_LIST_FOR_EACH (link, &channels)
        channel_of(link)->fd = kn_discard_socket(channel_of(link)->fd);
    allow_forks();
}

void kn_channels_start(int set, void (*note_break)(struct kn_identity peer))
{
    epoll = set;
    on_break = note_break;
    pthread_atfork(exclude_forks, allow_forks, close_in_child);
}

static void watch_for(struct kn_channel *channel, uint32_t events)
{
    const int change = !events ? EPOLL_CTL_DEL : channel->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = channel};
    if (events != channel->events && epoll_ctl(epoll, change, channel->fd, &event) != 0)
        kn_fatal("the failure detector cannot watch a socket: %s", strerror(errno));
    channel->events = events;
}

static bool is_anonymous(const struct kn_channel *channel)
{
    return channel->fd >= 0 && !channel->is_initiator && channel->step == HELLO;
}

static void end(struct kn_channel *channel, int error)
{
    if (channel->fd < 0)
        return;
    anonymous -= is_anonymous(channel);
    watch_for(channel, 0);
    exclude_forks();
    channel->fd = kn_discard_socket(channel->fd);
    allow_forks();
    channel->error = error;
}

/* With forks excluded. */
static struct kn_channel *create(int fd)
{
    struct kn_channel *channel = KN_NEW(struct kn_channel);
    channel->fd = fd;
    kn_list_append(&channels, &channel->link);
    if (fd >= 0) {
        kn_spare_descriptors_above(fd);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return channel;
}

/* A new socket always has room for it. */
static bool send_hello(struct kn_channel *channel, enum step step)
{
    struct kn_tcp_hello *hello = &channel->last;
    hello->body.step = step;
    gethostname(hello->body.host, sizeof hello->body.host);
    hello->proof = kn_prove(channel->key, &hello->body, sizeof hello->body);
    channel->step = step + 1;
    return send(channel->fd, hello, sizeof *hello, MSG_NOSIGNAL) == sizeof *hello;
}

static bool is_authentic(struct kn_channel *channel, const struct kn_tcp_hello *hello)
{
    const struct kn_identity self = kn_identity_of(kn_job.rank);
    if (channel->step == HELLO) {
        channel->peer = hello->body.initiator;
        if (channel->peer.job == kn_job.id)
            memcpy(channel->key, kn_job.key, sizeof channel->key);
        else
            kn_foreign_key(channel->key);
    }
    if (!kn_proofs_match(hello->proof, kn_prove(channel->key, &hello->body, sizeof hello->body)) ||
        hello->body.step != channel->step)
        return false;
    if (channel->step == HELLO)
        return memcmp(hello->body.protocol, protocol, sizeof protocol) == 0 &&
               memcmp(&hello->body.acceptor, &self, sizeof self) == 0;
    const size_t repeated = channel->step == ANSWER
                                ? offsetof(struct kn_tcp_hello, body.acceptor_nonce)
                                : offsetof(struct kn_tcp_hello, body.step);
    return memcmp(hello, &channel->last, repeated) == 0;
}

static void take_hello(struct kn_channel *channel)
{
    const enum step step = channel->step;
    channel->received_bytes = 0;
    if (!is_authentic(channel, &channel->received.hello)) {
        end(channel, EKEYREJECTED);
        return;
    }
    anonymous -= is_anonymous(channel);
    channel->last = channel->received.hello;
    memcpy(channel->host, channel->last.body.host, sizeof channel->host - 1);
    if (step == HELLO)
        kn_random(channel->last.body.acceptor_nonce, sizeof channel->last.body.acceptor_nonce);
    if (step != CONFIRM && !send_hello(channel, step + 1)) {
        end(channel, ECONNRESET);
    } else if (step != HELLO) {
        channel->has_opened = true;
        if (channel->peer.job == kn_job.id)
            kn_detector_shared->has_met_other_node = true;
    }
}

static void take_notices(struct kn_channel *channel)
{
    const struct kn_notice *notice = channel->received.notices;
    for (; channel->received_bytes >= sizeof *notice; channel->received_bytes -= sizeof *notice) {
        const struct kn_identity subject = notice->subject;
        const bool is_valid =
            subject.job != kn_job.id || (subject.rank >= 0 && subject.rank < kn_job.size);
        if (notice->cause >= KN_CAUSE_CLOSING)
            channel->is_closing = true;
        else if (is_valid && !kn_notice_of_failure(channel->peer))
            kn_notice_add(subject, notice->cause);
        notice++;
    }
    memmove(channel->received.notices, notice, channel->received_bytes);
}

static bool receive(struct kn_channel *channel)
{
    const size_t room =
        channel->has_opened ? sizeof channel->received.notices : sizeof channel->received.hello;
    const ssize_t got = recv(channel->fd, (char *)&channel->received + channel->received_bytes,
                             room - channel->received_bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got <= 0) {
        end(channel, got ? errno : ECONNRESET);
        if (channel->has_opened && !channel->is_initiator && !channel->is_closing)
            on_break(channel->peer);
        return false;
    }
    channel->received_bytes += got;
    if (channel->has_opened)
        take_notices(channel);
    else if (channel->received_bytes == room)
        take_hello(channel);
    return channel->fd >= 0;
}

/* Sending fails with the reason why connecting did, or with EAGAIN until it is known. */
static void greet(struct kn_channel *channel)
{
    channel->is_connected = send_hello(channel, HELLO);
    if (channel->is_connected || errno == EAGAIN)
        watch_for(channel, channel->is_connected ? EPOLLIN : EPOLLOUT);
    else
        end(channel, errno == EPIPE ? ECONNRESET : errno);
}

void kn_channel_advance(struct kn_channel *channel)
{
    if (channel->fd >= 0 && !channel->is_connected)
        greet(channel);
    while (channel->fd >= 0 && channel->is_connected && receive(channel))
        continue;
}

struct kn_channel *kn_channel_connect(struct kn_identity peer, const uint8_t key[KN_KEY_BYTES],
                                      const struct in6_addr *address, uint16_t port)
{
    const union kn_tcp_sockaddr to = kn_tcp_sockaddr_of(address, port);
    int fd;
    exclude_forks();
    do
        fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (fd < 0 && errno == EMFILE && kn_allow_more_descriptors());
    const int error = errno;
    struct kn_channel *channel = create(fd);
    allow_forks();
    channel->error = error;
    channel->is_initiator = true;
    channel->peer = channel->last.body.acceptor = peer;
    channel->last.body.initiator = kn_identity_of(kn_job.rank);
    memcpy(channel->key, key, sizeof channel->key);
    memcpy(channel->last.body.protocol, protocol, sizeof protocol);
    kn_random(channel->last.body.initiator_nonce, sizeof channel->last.body.initiator_nonce);
    if (fd < 0)
        return channel;
    kn_tcp_enable_keepalive(fd);
    if (connect(fd, &to.any, sizeof to) == 0 || errno == EINPROGRESS)
        greet(channel);
    else
        end(channel, errno);
    return channel;
}

static bool close_oldest_anonymous(void)
{
    KN_LIST_FOR_EACH (link, &channels) {
        if (is_anonymous(channel_of(link))) {
            end(channel_of(link), ECONNRESET);
            return true;
        }
    }
    return false;
}

static void make_room_to_accept(int listener)
{
    if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) > 0 && !kn_allow_more_descriptors() &&
        !close_oldest_anonymous())
        kn_fatal("the failure detector cannot take a connection: %s", kn_error_text(EMFILE));
}

void kn_channels_accept(int listener)
{
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        exclude_forks();
        const int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), error = errno;
        struct kn_channel *channel = fd >= 0 ? create(fd) : NULL;
        allow_forks();
        if (!channel && error == EMFILE)
            make_room_to_accept(listener);
        if (!channel)
            return;
        channel->is_connected = channel->is_released = true;
        if (++anonymous > MOST_ANONYMOUS)
            close_oldest_anonymous();
        watch_for(channel, EPOLLIN);
        if (kn_tcp_came_by_allowed_address(fd))
            kn_channel_advance(channel);
        else
            end(channel, ECONNRESET);
    }
}

/* If it does not get through, the peer connects and asks again. */
static void end_with(struct kn_channel *channel, struct kn_notice last)
{
    if (channel->fd >= 0 && channel->has_opened && !channel->unsent_bytes)
        send(channel->fd, &last, sizeof last, MSG_NOSIGNAL);
    end(channel, ECONNRESET);
}

void kn_channel_release(struct kn_channel *channel)
{
    if (!channel)
        return;
    end_with(channel, (struct kn_notice){.cause = KN_CAUSE_CLOSING});
    channel->is_released = true;
}

/* The end of a job matters only to the jobs that were connected to it, and it tells each itself. */
static bool concerns_peer(const struct kn_channel *channel, struct kn_notice notice)
{
    return channel->peer.job == kn_job.id || notice.cause < KN_CAUSE_FINISHED ||
           (notice.cause == KN_CAUSE_FINISHED && notice.subject.job == kn_job.id);
}

static bool has_unsent(struct kn_channel *channel)
{
    if (channel->unsent_bytes)
        return true;
    size_t count = 0;
    while (count < KN_NOTICES_AT_ONCE && channel->notices_seen < kn_notice_count()) {
        channel->unsent[count] = kn_notice_at(channel->notices_seen++);
        count += concerns_peer(channel, channel->unsent[count]);
    }
    channel->unsent_bytes = count * sizeof *channel->unsent;
    return count;
}

/* A broken connection is left for receive() to find, after what has come on it. */
static void send_notices(struct kn_channel *channel)
{
    ssize_t sent = 0;
    while (has_unsent(channel) &&
           (sent = send(channel->fd, channel->unsent, channel->unsent_bytes, MSG_NOSIGNAL)) > 0) {
        channel->unsent_bytes -= sent;
        memmove(channel->unsent, (char *)channel->unsent + sent, channel->unsent_bytes);
    }
    watch_for(channel, sent < 0 && errno == EAGAIN ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void kn_channels_flush(void)
{
    KN_LIST_FOR_EACH (link, &channels) {
        struct kn_channel *channel = channel_of(link);
        const bool is_open = channel->fd >= 0 && channel->has_opened;
        const struct kn_notice *failure = is_open ? kn_notice_of_failure(channel->peer) : NULL;
        if (failure)
            end_with(channel, *failure);
        else if (is_open)
            send_notices(channel);
        if (channel->fd < 0 && channel->is_released) {
            exclude_forks();
            kn_list_remove(&channels, link);
            allow_forks();
            free(channel);
        }
    }
}

void kn_channels_close(void)
{
    KN_LIST_FOR_EACH (link, &channels)
        kn_channel_release(channel_of(link));
    kn_channels_flush();
}
