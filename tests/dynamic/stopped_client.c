/* Rank 1 is stopped in MPI_Comm_connect for longer than its timeout, and is then accepted. */
#include <signal.h>
#include <unistd.h>

#include "dynamic/talk.h"

int main(void)
{
    MPI_Init(NULL, NULL);
    char port[MPI_MAX_PORT_NAME] = "";
    int client = getpid();
    if (world_rank() == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Bcast(&client, 1, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Comm inter;
    if (world_rank() == 0) {
        usleep(300 * 1000);
        CHECK(kill(client, SIGSTOP) == 0);
        sleep(6);
        CHECK(kill(client, SIGCONT) == 0);
        usleep(300 * 1000);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter);
    } else {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "timeout", "5.5");
        MPI_Comm_connect(port, info, 0, MPI_COMM_SELF, &inter);
        MPI_Info_free(&info);
    }
    talk(inter, 1);
    MPI_Comm_disconnect(&inter);
    return MPI_Finalize();
}
