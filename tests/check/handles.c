/* Handles that are left at the end, or used after they were freed. */
#include "check/cases.h"

static int data[4];

static void combine(void *in, void *inout, int *count, MPI_Datatype *type)
{
}

CASE(request, "leak", "1 request from MPI_Isend was never completed")
{
    MPI_Request request;
    MPI_Isend(data, 1, MPI_INT, rank, 0, WORLD, &request); /* SIDE */
    MPI_Recv(data + 1, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (!faulty)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(persistent_request, "leak", "1 request from MPI_Barrier_init was never freed")
{
    MPI_Request request;
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request); /* SIDE */
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (!faulty)
        MPI_Request_free(&request);
}

CASE(message, "leak", "1 message from MPI_Mprobe was never received")
{
    MPI_Message message;
    if (rank == 0)
        MPI_Send(data, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE); /* SIDE */
    if (rank == 1 && !faulty)
        MPI_Mrecv(data, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
}

CASE(datatypes, "leak", "5 datatypes from MPI_Type_contiguous were never freed")
{
    MPI_Datatype type;
    MPI_Type_create_f90_real(6, 30, &type);
    for (int i = 0; i < 5; i++) {
        MPI_Type_contiguous(i, MPI_INT, &type); /* SIDE */
        if (!faulty)
            MPI_Type_free(&type);
    }
}

CASE(other_objects, "leak", "1 info object from MPI_Info_create was never freed")
{
    MPI_Comm comm;
    MPI_Group group;
    MPI_Info info;
    MPI_Op op;
    MPI_File file;
    MPI_Comm_dup(WORLD, &comm);                                                  /* SIDE */
    MPI_Comm_group(comm, &group);                                                /* SIDE */
    MPI_Info_create(&info);                                                      /* SIDE */
    MPI_Op_create(combine, 1, &op);                                              /* SIDE */
    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, info, &file); /* SIDE */
    if (faulty)
        return;
    MPI_File_close(&file);
    MPI_Op_free(&op);
    MPI_Info_free(&info);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
}

static int free_cached(MPI_Comm self, int key, void *cached, void *state)
{
    return MPI_Comm_free(cached);
}

/* Libraries tidy up in such a callback, within MPI_Finalize. */
CASE(not_freed_by_a_callback, "leak", "1 communicator from MPI_Comm_dup was never freed")
{
    static MPI_Comm cached;
    int key;
    MPI_Comm_dup(WORLD, &cached); /* SIDE */
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_cached, &key, NULL);
    if (!faulty)
        MPI_Comm_set_attr(MPI_COMM_SELF, key, &cached);
}

CASE(stale_communicator, "stale", "communicator from MPI_Comm_dup, which MPI_Comm_free has freed")
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm copy = comm;
    MPI_Comm_free(&comm);               /* SIDE */
    MPI_Barrier(faulty ? copy : WORLD); /* SIDE */
}

/* The other type keeps it alive, so without the checker the call works. */
CASE(stale_datatype, "stale", "datatype from MPI_Type_contiguous, which MPI_Type_free has freed")
{
    MPI_Datatype inner, outer;
    MPI_Type_contiguous(2, MPI_INT, &inner);
    MPI_Type_commit(&inner);
    MPI_Type_dup(inner, &outer);
    MPI_Datatype copy = inner;
    MPI_Type_free(&inner);                               /* SIDE */
    MPI_Bcast(data, 1, faulty ? copy : outer, 0, WORLD); /* SIDE */
    MPI_Type_free(&outer);
}

CASE(stale_request, "stale", "the request from MPI_Ibarrier, which MPI_Wait has freed")
{
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request); /* SIDE */
    MPI_Request copy = request;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Wait(faulty ? &copy : &request, MPI_STATUS_IGNORE); /* SIDE */
}

CASE(stale_member, "stale", "an entry of array_of_types of MPI_Type_create_struct is the datatype")
{
    MPI_Datatype inner, outer, record;
    MPI_Type_contiguous(2, MPI_INT, &inner);
    MPI_Type_dup(inner, &outer);
    MPI_Datatype member = faulty ? inner : outer;
    MPI_Type_free(&inner);                                                    /* SIDE */
    MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &member, &record); /* SIDE */
    MPI_Type_free(&record);
    MPI_Type_free(&outer);
}

CASE(freed_twice, "stale", "group from MPI_Comm_group, which MPI_Group_free has freed")
{
    MPI_Group group, copy;
    MPI_Comm_group(WORLD, &group);
    copy = group;
    if (!faulty)
        MPI_Comm_group(WORLD, &copy);
    MPI_Group_free(&group); /* SIDE */
    MPI_Group_free(&copy);  /* SIDE */
}
