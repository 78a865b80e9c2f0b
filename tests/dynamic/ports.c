/* Ports, names and MPI_Comm_join between the even and the odd ranks of one job. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "dynamic/talk.h"

static MPI_Comm half;
static bool serves;

static void share_port(char *port)
{
    if (world_rank() == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK(strlen(port) < 256);
}

static void connect_through(const char *port)
{
    MPI_Comm inter;
    int root = serves ? 0 : peers_of(half) - 1;
    CHECK_EQUAL(
        (serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, root, half, &inter),
        MPI_SUCCESS);
    talk(inter, world_size() - peers_of(half));
    MPI_Comm_disconnect(&inter);
    CHECK(inter == MPI_COMM_NULL);
}

static void expect_refusal(const char *port, const char *timeout, int class, const char *why)
{
    MPI_Info info;
    MPI_Comm inter = MPI_COMM_SELF;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", timeout);
    if (!serves) {
        CHECK_ERROR(MPI_Comm_connect(port, info, 0, half, &inter), class, why);
        CHECK(inter == MPI_COMM_NULL);
    }
    MPI_Info_free(&info);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void use_ports(void)
{
    char port[MPI_MAX_PORT_NAME] = "", other[MPI_MAX_PORT_NAME + 4];
    share_port(port);
    connect_through(port);
    /* A client that has given up does not use up the next accept. */
    expect_refusal(port, "10ms", MPI_ERR_PORT, "not accepted within 0.01 s");
    sprintf(other, " %s\r\n", port);
    connect_through(other);

    expect_refusal(port, "soon", MPI_ERR_INFO_VALUE, "timeout is 'soon'");
    expect_refusal("myhost:27", "60", MPI_ERR_PORT, "myhost:27");
    other[41] = '\0';
    expect_refusal(other, "60", MPI_ERR_PORT, "cut short");
    if (world_rank() == 0) {
        CHECK_EQUAL(MPI_Close_port(port), MPI_SUCCESS);
        CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT, "has been closed");
    } else {
        CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT, "another process");
    }
    expect_refusal(port, "60", MPI_ERR_PORT, "has been closed");
}

static void use_names(void)
{
    const char *service = "a service = 100%\n/..", *port = "any text, 50%0A";
    char found[MPI_MAX_PORT_NAME];
    if (world_rank() == 0)
        CHECK_EQUAL(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_SUCCESS);
    CHECK(!strcmp(found, port));
    CHECK_ERROR(MPI_Publish_name(service, MPI_INFO_NULL, "x"), MPI_ERR_SERVICE, "already");
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 1)
        CHECK_EQUAL(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME, "a service");
    CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE, "a service");
}

static void join(void)
{
    struct sockaddr_un address = {AF_UNIX, "join"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), fd = listener;
    MPI_Comm inter;
    CHECK_ERROR(MPI_Comm_join(fd, &inter), MPI_ERR_ARG, "no process answers");
    if (world_rank() == 0)
        CHECK(!bind(fd, (struct sockaddr *)&address, sizeof address) && !listen(fd, 1));
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() > 1)
        return;
    if (serves)
        CHECK((fd = accept(listener, NULL, NULL)) >= 0 && !unlink(address.sun_path));
    else
        CHECK(!connect(fd, (struct sockaddr *)&address, sizeof address));
    CHECK_EQUAL(MPI_Comm_join(fd, &inter), MPI_SUCCESS);
    talk(inter, 1);
    char next;
    CHECK(write(fd, "!", 1) == 1 && read(fd, &next, 1) == 1 && next == '!');
    MPI_Comm_free(&inter);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    serves = world_rank() % 2 == 0;
    MPI_Comm_split(MPI_COMM_WORLD, serves, 0, &half);
    use_ports();
    use_names();
    join();
    MPI_Comm_free(&half);
    MPI_Finalize();
}
