#include "base/local_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/descriptors.h"

static int local_socket(uint64_t name, struct sockaddr_un *address, socklen_t *length)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    *length = offsetof(struct sockaddr_un, sun_path) + 1 +
              sprintf(address->sun_path + 1, "koine-%u-%016" PRIx64, geteuid(), name);
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static int keep_if_same_user(int fd)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        peer.uid == geteuid())
        return fd;
    errno = EACCES;
    return kn_discard_socket(fd);
}

int kn_local_listen(uint64_t name)
{
    struct sockaddr_un address;
    socklen_t length;
    int fd = local_socket(name, &address, &length);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, SOMAXCONN) != 0)
        return kn_discard_socket(fd);
    return fd;
}

/* A caller shows that it is no stray by a name that continues the listener's. The listener can
 * judge that without waiting for it to speak. */
static bool take_callers_name(int fd, struct sockaddr_un address, socklen_t length)
{
    return TEMP_FAILURE_RETRY(getrandom((char *)&address + length, sizeof(uint64_t), 0)) > 0 &&
           bind(fd, (struct sockaddr *)&address, length + sizeof(uint64_t)) == 0;
}

static bool has_callers_name(int fd)
{
    struct sockaddr_un own, caller;
    socklen_t own_length = sizeof own, length = sizeof caller;
    return getsockname(fd, (struct sockaddr *)&own, &own_length) == 0 &&
           getpeername(fd, (struct sockaddr *)&caller, &length) == 0 && length > own_length &&
           memcmp(&own, &caller, own_length) == 0;
}

int kn_local_connect(uint64_t name)
{
    struct sockaddr_un address;
    socklen_t length;
    int fd = local_socket(name, &address, &length);
    if (fd < 0 || !take_callers_name(fd, address, length) ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, length)) != 0)
        return kn_discard_socket(fd);
    return keep_if_same_user(fd);
}

int kn_local_accept(int listener)
{
    int fd;
    do
        fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    while (fd < 0 && (errno == EINTR || (errno == EMFILE && kn_allow_more_descriptors())));
    if (fd < 0)
        return -1;
    if (has_callers_name(fd))
        return keep_if_same_user(fd);
    errno = EACCES;
    return kn_discard_socket(fd);
}

struct fd_message {
    struct msghdr header;
    struct iovec number;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(3 * sizeof(int))];
};

static struct cmsghdr *prepare(struct fd_message *message, int *number, int count)
{
    *message = (struct fd_message){.number = {number, sizeof *number}};
    message->header = (struct msghdr){.msg_iov = &message->number,
                                      .msg_iovlen = 1,
                                      .msg_control = message->control,
                                      .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    return (struct cmsghdr *)message->control;
}

bool kn_local_send_fds(int socket, int number, const int *fds, int count)
{
    struct fd_message message;
    struct cmsghdr *rights = prepare(&message, &number, count);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof *fds),
                               .cmsg_level = SOL_SOCKET,
                               .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, count * sizeof *fds);
    while (TEMP_FAILURE_RETRY(sendmsg(socket, &message.header, MSG_NOSIGNAL)) < 0) {
        /* The kernel limits the descriptors in flight, until their receivers have run. */
        if (errno != ETOOMANYREFS)
            return false;
        usleep(1000);
    }
    return true;
}

bool kn_local_receive_fds(int socket, int *number, int *fds, int count)
{
    struct fd_message message;
    struct cmsghdr *rights = prepare(&message, number, count);
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC));
    if (got != sizeof *number || rights->cmsg_len != CMSG_LEN(count * sizeof *fds)) {
        errno = got > 0 && message.header.msg_flags & MSG_CTRUNC ? EMFILE : ECONNRESET;
        return false;
    }
    memcpy(fds, CMSG_DATA(rights), count * sizeof *fds);
    return true;
}
