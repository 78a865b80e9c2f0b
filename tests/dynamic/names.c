/* Publishes or looks up a name, with info keys: `names MODE [KEY VALUE]...`.
 *
 *     publish    prints its port, and keeps the name until its input ends
 *     look       prints the port, or the error
 *     family     shares names with two jobs that it spawns in turn
 */
#include <unistd.h>

#include "check.h"

static void publish(MPI_Info info)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("ocean", info, port);
    dprintf(STDOUT_FILENO, "%s\n", port);
    while (getchar() != EOF)
        continue;
}

static void look(MPI_Info info)
{
    char port[MPI_MAX_PORT_NAME], text[MPI_MAX_ERROR_STRING];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int code = MPI_Lookup_name("ocean", info, port);
    MPI_Error_string(code, text, &(int){0});
    puts(code == MPI_SUCCESS ? port : text);
}

static void expect(const char *service, const char *port)
{
    char found[MPI_MAX_PORT_NAME];
    MPI_Lookup_name(service, MPI_INFO_NULL, found);
    CHECK(!strcmp(found, port));
}

static void await_withdrawal(const char *service)
{
    char found[MPI_MAX_PORT_NAME];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int tries = 0; MPI_Lookup_name(service, MPI_INFO_NULL, found) == MPI_SUCCESS; tries++) {
        CHECK_THAT(tries < 2000, "%s outlives its job", service);
        usleep(10000);
    }
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void be_parent(const char *program)
{
    MPI_Publish_name("parent", MPI_INFO_NULL, "old");
    for (int turn = 0; turn < 2; turn++) {
        MPI_Comm child;
        MPI_Comm_spawn(program, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                       &child, MPI_ERRCODES_IGNORE);
        MPI_Barrier(child);
        expect("child", "young");
        MPI_Comm_disconnect(&child);
        await_withdrawal("child");
    }
}

static void be_child(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    expect("parent", "old");
    MPI_Publish_name("child", MPI_INFO_NULL, "young");
    MPI_Barrier(parent);
    MPI_Comm_disconnect(&parent);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 2; i + 1 < argc; i += 2)
        MPI_Info_set(info, argv[i], argv[i + 1]);
    if (!strcmp(argv[1], "publish"))
        publish(info);
    else if (!strcmp(argv[1], "look"))
        look(info);
    else if (!strcmp(argv[1], "family"))
        be_parent(argv[0]);
    else
        be_child();
    MPI_Info_free(&info);
    return MPI_Finalize();
}
