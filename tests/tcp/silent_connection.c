/* A rank connects to its own listening socket, and says nothing. That must soon stop costing it
 * wake-ups, and the connection must stay open, as it may be a real peer's that is stopped. */
#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "background_sleeps.h"

static int connect_to_own_listener(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        struct sockaddr_storage address = {0};
        socklen_t length = sizeof address;
        int listens = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        getsockname(fd, (struct sockaddr *)&address, &length);
        if (!listens || (address.ss_family != AF_INET && address.ss_family != AF_INET6))
            continue;
        const int own = socket(address.ss_family, SOCK_STREAM, 0);
        CHECK(own >= 0 && connect(own, (struct sockaddr *)&address, length) == 0);
        return own;
    }
    check_failed(__FILE__, __LINE__, "no socket listens");
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    const int silent = connect_to_own_listener();
    /* The first round makes sure that it has been accepted. */
    pauses_are_undisturbed();
    for (int round = 0; !pauses_are_undisturbed(); round++)
        CHECK(round < 15);
    CHECK(recv(silent, (char[1]){0}, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
