#include "object/name.h"

#include <string.h>

#include "base/memory.h"
#include "core_api.h"

static const struct {
    const char *noun, *null_name;
} kinds[] = {
    [KN_COMM] = {"communicator", "MPI_COMM_NULL"},
    [KN_GROUP] = {"group", "MPI_GROUP_NULL"},
    [KN_TYPE] = {"datatype", "MPI_DATATYPE_NULL"},
    [KN_OP] = {"operation", "MPI_OP_NULL"},
    [KN_INFO] = {"info object", "MPI_INFO_NULL"},
    [KN_ERRHANDLER] = {"error handler", "MPI_ERRHANDLER_NULL"},
    [KN_REQUEST] = {"request", "MPI_REQUEST_NULL"},
    [KN_MESSAGE] = {"message", "MPI_MESSAGE_NULL"},
    [KN_WIN] = {"window", "MPI_WIN_NULL"},
    [KN_FILE] = {"file", "MPI_FILE_NULL"},
    [KN_SESSION] = {"session", "MPI_SESSION_NULL"},
};

const char *kn_kind_noun(enum kn_kind kind)
{
    return kinds[kind].noun;
}

const char *kn_kind_null_name(enum kn_kind kind)
{
    return kinds[kind].null_name;
}

int kn_object_set_name(struct kn_object *comm, const char *comm_name)
{
    size_t length = strnlen(comm_name, MPI_MAX_OBJECT_NAME - 1);
    while (length && comm_name[length - 1] == ' ')
        length--;
    free(comm->name);
    comm->name = memcpy(kn_allocate(length + 1, 1), comm_name, length);
    return MPI_SUCCESS;
}

int kn_object_get_name(int kind, struct kn_object *comm, char *comm_name, int *resultlen)
{
    const char *name = !comm ? kinds[kind].null_name : comm->name ? comm->name : comm->default_name;
    *resultlen = (int)(stpcpy(comm_name, name ? name : "") - comm_name);
    return MPI_SUCCESS;
}
