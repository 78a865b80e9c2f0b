#include "wireup/stream.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"

#define LONGEST_GAP (3 * KN_SECOND / 2)

/* Returns the value afterwards. */
static int64_t raise_to(_Atomic int64_t *value, int64_t least)
{
    int64_t old = atomic_load(value);
    while (old < least && !atomic_compare_exchange_weak(value, &old, least))
        continue;
    return KN_MAX(old, least);
}

/* It takes no lock, since MPI_Abort may call it from a signal handler. Both values are raised and
 * not added to, so callers that see the same gap leave it out once. Whoever sees a reading also
 * sees the `stopped` that was stored before it. */
int64_t kn_running_time(void)
{
    static _Atomic int64_t latest, stopped;
    int64_t now = kn_now();
    int64_t before = atomic_load(&latest);
    int64_t left_out = raise_to(&stopped, before ? now - before - LONGEST_GAP : 0);
    return raise_to(&latest, now - left_out);
}

bool kn_stream_wait(int fd, short events, int64_t deadline)
{
    int ready;
    int64_t left;
    do {
        left = deadline - kn_running_time();
        struct timespec limit = kn_timespec(KN_MAX(KN_MIN(left, KN_SECOND), 0));
        ready = ppoll(&(struct pollfd){.fd = fd, .events = events}, 1, &limit, NULL);
    } while (ready < 0 ? errno == EINTR : ready == 0 && left > KN_SECOND);
    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0;
}

static int flags_for(int64_t deadline)
{
    return deadline == KN_NEVER ? 0 : MSG_DONTWAIT;
}

static bool may_retry(int fd, short events, int64_t deadline)
{
    return errno == EINTR || (errno == EAGAIN && kn_stream_wait(fd, events, deadline));
}

bool kn_stream_write(int fd, const void *from, size_t bytes, int64_t deadline)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t sent =
            send(fd, (const char *)from + done, bytes - done, MSG_NOSIGNAL | flags_for(deadline));
        if (sent >= 0)
            done += sent;
        else if (!may_retry(fd, POLLOUT, deadline))
            return false;
    }
    return true;
}

ssize_t kn_stream_read_some(int fd, void *to, size_t room, int64_t deadline)
{
    ssize_t got;
    do
        got = recv(fd, to, room, flags_for(deadline));
    while (got < 0 && may_retry(fd, POLLIN, deadline));
    if (got == 0)
        errno = ECONNRESET;
    return got ?: -1;
}

bool kn_stream_read(int fd, void *to, size_t bytes, int64_t deadline)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = kn_stream_read_some(fd, (char *)to + done, bytes - done, deadline);
        if (got < 0)
            return false;
        done += got;
    }
    return true;
}

bool kn_stream_has_ended(int fd)
{
    return kn_stream_wait(fd, POLLRDHUP, 0);
}

void kn_let_launcher_read(void)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat status;
        if (fstat(fd, &status) != 0 || !S_ISFIFO(status.st_mode))
            continue;
        int unread;
        for (int tries = 0; tries < 200 && ioctl(fd, FIONREAD, &unread) == 0 && unread; tries++)
            usleep(1000);
    }
}

static int connect_to_address(const struct addrinfo *address, int64_t deadline)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS))
        return kn_discard_socket(fd);
    int error = ETIMEDOUT;
    if (kn_stream_wait(fd, POLLOUT, deadline))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    errno = error;
    return error ? kn_discard_socket(fd) : fd;
}

int kn_stream_connect(const char *host, const char *port, int64_t timeout, struct kn_reason *why)
{
    struct addrinfo *addresses;
    int error = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (error) {
        kn_decline(why, "%s has no address: %s", host, gai_strerror(error));
        errno = EHOSTUNREACH;
        return -1;
    }
    int fd = -1;
    for (const struct addrinfo *at = addresses; at && fd < 0; at = at->ai_next) {
        fd = connect_to_address(at, kn_running_time() + timeout);
        error = error == ECONNREFUSED ? error : errno;
    }
    freeaddrinfo(addresses);
    if (fd < 0)
        kn_decline(why, "%s port %s: %s", host, port, strerror(error));
    errno = error;
    return fd;
}

bool kn_stream_host_answers(const char *host, const char *port, int64_t timeout)
{
    int fd = kn_stream_connect(host, port, timeout, &(struct kn_reason){0});
    kn_discard_socket(fd);
    return fd >= 0 || errno == ECONNREFUSED;
}
