/* Linked into the benchmark, this plays an MPI that gets the last byte of a message wrong. */
#include <mpi.h>
#include <stddef.h>

static char *last_byte; /* of the pending MPI_Irecv */

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    int code = PMPI_Recv(buf, count, datatype, source, tag, comm, status);
    if (count)
        ((char *)buf)[count - 1] ^= 1;
    return code;
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    last_byte = count ? (char *)buf + count - 1 : NULL;
    return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    int code = PMPI_Wait(request, status);
    if (last_byte)
        *last_byte ^= 1;
    last_byte = NULL;
    return code;
}
