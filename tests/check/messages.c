/* Faults between a send and its receive. */
#include "check/cases.h"

static _Alignas(8) char out[256], in[256], other[256];

static MPI_Datatype record_of(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second},
                           &type);
    MPI_Type_commit(&type);
    return type;
}

CASE(other_type, "type", "MPI_Send sends 4 MPI_INT, but MPI_Recv receives 4 MPI_FLOAT")
{
    MPI_Datatype type = faulty ? MPI_FLOAT : MPI_INT;
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 0, WORLD); /* SIDE */
    if (rank == 1)
        MPI_Recv(in, 4, type, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
}

CASE(bytes_are_not_packed, "type", "but MPI_Recv receives 16 MPI_BYTE")
{
    MPI_Datatype type = faulty ? MPI_BYTE : MPI_PACKED;
    if (rank == 0)
        MPI_Ssend(out, 4, MPI_INT, 1, 0, WORLD); /* SIDE */
    if (rank == 1)
        MPI_Recv(in, 16, type, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
}

CASE(too_long, "type", "MPI_Send sends 4 MPI_INT, but MPI_Recv receives 3 MPI_INT")
{
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 0, WORLD); /* SIDE */
    if (rank == 1)
        MPI_Recv(in, faulty ? 3 : 5, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
}

/* The twin's message ends within an element of the receive's type. */
CASE(other_members, "type", "sends 1 MPI_INT, 2 MPI_FLOAT, but MPI_Recv receives 1 MPI_INT, 2")
{
    MPI_Datatype sent = record_of(MPI_INT, MPI_FLOAT), three;
    MPI_Datatype one = record_of(MPI_INT, faulty ? MPI_UNSIGNED : MPI_FLOAT);
    MPI_Type_vector(3, 1, 2, one, &three);
    MPI_Type_commit(&three);
    if (rank == 0)
        MPI_Send(out, 1, sent, 1, 0, WORLD); /* SIDE */
    if (rank == 1)
        MPI_Recv(in, 1, three, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
    MPI_Type_free(&sent);
    MPI_Type_free(&one);
    MPI_Type_free(&three);
}

CASE(pairs, "type", "sends 2 MPI_INT, but MPI_Sendrecv receives 1 MPI_FLOAT, 1 MPI_INT")
{
    MPI_Datatype type = faulty ? MPI_FLOAT_INT : MPI_2INT;
    const int to = (rank + 1) % RANKS, from = (rank + RANKS - 1) % RANKS;
    MPI_Status status;
    MPI_Sendrecv(out, 2, MPI_INT, to, 0, in, 1, type, from, 0, WORLD, &status); /* SIDE */
}

/* The messages share a source and a tag, and the receives complete in the other order. */
CASE(wildcards_in_order, "type", "MPI_Send sends 1 MPI_DOUBLE, but MPI_Irecv receives 2 MPI_INT")
{
    MPI_Datatype type = faulty ? MPI_INT : MPI_DOUBLE;
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Send(out, 1, MPI_DOUBLE, 1, 0, WORLD); /* SIDE */
        MPI_Send(out, 2, MPI_INT, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Irecv(in, 2, type, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]); /* SIDE */
        MPI_Irecv(other, 2, MPI_INT, 0, 0, WORLD, &requests[1]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
}

/* The cancelled receive must take no message's place. */
CASE(after_a_cancel, "type", "sends 1 MPI_INT, but MPI_Recv receives 1 MPI_FLOAT")
{
    MPI_Datatype type = faulty ? MPI_FLOAT : MPI_INT;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1) {
        MPI_Irecv(other, 1, MPI_DOUBLE, 0, 0, WORLD, &request);
        MPI_Cancel(&request);
    }
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD); /* SIDE */
    if (rank == 1)
        MPI_Recv(in, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(matched_probe, "type", "MPI_Send sends 1 MPI_INT, but MPI_Mrecv receives 1 MPI_FLOAT")
{
    MPI_Message message;
    if (rank == 0) {
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD); /* SIDE */
        MPI_Send(out, 1, MPI_FLOAT, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Recv(in, 1, MPI_FLOAT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, 1, faulty ? MPI_FLOAT : MPI_INT, &message, MPI_STATUS_IGNORE); /* SIDE */
    }
}

CASE(persistent, "type", "MPI_Send_init sends 1 MPI_LONG, but MPI_Recv_init receives 1 MPI_DOUBLE")
{
    MPI_Request request;
    if (rank == 0)
        MPI_Send_init(out, 1, MPI_LONG, 1, 0, WORLD, &request); /* SIDE */
    else if (rank == 1)
        MPI_Recv_init(in, 1, faulty ? MPI_DOUBLE : MPI_LONG, 0, 0, WORLD, &request); /* SIDE */
    else
        return;
    for (int round = 1; round <= 3; round++) {
        out[0] = (char)round;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(rank == 0 || in[0] == round);
    }
    MPI_Request_free(&request);
}

CASE(partitioned, "type", "sends 4 MPI_INT, but MPI_Precv_init receives 4 MPI_FLOAT")
{
    MPI_Datatype type = faulty ? MPI_FLOAT : MPI_INT;
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(out, 2, 2, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request); /* SIDE */
    else if (rank == 1)
        MPI_Precv_init(in, 1, 4, type, 0, 0, WORLD, MPI_INFO_NULL, &request); /* SIDE */
    else
        return;
    MPI_Start(&request);
    if (rank == 0) {
        out[0]++;
        MPI_Pready_range(0, 1, request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

CASE(ready_too_soon, "ready", "MPI_Rsend with tag 5 came before its receive was posted")
{
    MPI_Request request;
    if (rank == 1 && faulty)
        MPI_Probe(0, 5, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Irecv(in, 1, MPI_INT, 0, 5, WORLD, &request);
    if (!faulty)
        MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Rsend(out, 1, MPI_INT, 1, 5, WORLD); /* SIDE */
    if (rank == 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(both_send_first, "buffering", "does not promise that the message is buffered")
{
    if (rank == 1 && !faulty)
        MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank < 2)
        MPI_Send(out, 1, MPI_INT, !rank, 0, WORLD); /* SIDE */
    if (rank == 0 || (rank == 1 && faulty))
        MPI_Recv(in, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(both_wait_first, "buffering", "does not promise that the message is buffered")
{
    MPI_Request request;
    if (rank == 2)
        return;
    MPI_Isend(out, 1, MPI_INT, !rank, 0, WORLD, &request);
    if (faulty)
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* SIDE */
    MPI_Recv(in, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(never_received, "leak", "a message of MPI_Bsend with tag 3 was never received")
{
    void *buffer;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (rank == 0)
        MPI_Bsend(out, 1, MPI_INT, 1, 3, WORLD); /* SIDE */
    MPI_Barrier(WORLD);
    if (rank == 1)
        MPI_Probe(0, 3, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1 && !faulty)
        MPI_Recv(in, 1, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, &(int){0});
}

/* The wildcard could have taken either message, so neither send is held. */
CASE(one_too_many, "leak", "a message of MPI_Send with tag 4 was never received")
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1)
        MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &request);
    for (int i = 0; rank == 0 && i < 1 + faulty; i++)
        MPI_Send(out, 1, MPI_INT, 1, 4, WORLD); /* SIDE */
    MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each receive must wait for the one before it, which took a message of another tag or source. */
CASE(chain_of_wildcards, "type", "MPI_Send sends 1 MPI_INT, but MPI_Irecv receives 1 MPI_FLOAT")
{
    MPI_Datatype type = faulty ? MPI_FLOAT : MPI_INT;
    MPI_Request requests[3];
    if (rank == 0) {
        MPI_Send(out, 1, MPI_FLOAT, 1, 1, WORLD);
        MPI_Send(out, 1, MPI_INT, 1, 1, WORLD); /* SIDE */
        MPI_Send(out, 1, MPI_UNSIGNED, 1, 2, WORLD);
    } else if (rank == 1) {
        MPI_Irecv(in, 1, MPI_FLOAT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
        MPI_Irecv(in + 8, 1, type, 0, MPI_ANY_TAG, WORLD, &requests[1]); /* SIDE */
        MPI_Irecv(in + 16, 1, MPI_UNSIGNED, 0, 2, WORLD, &requests[2]);
        for (int i = 2; i >= 0; i--)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}

/* The message is gone in spite of the error, so it is no leak. */
CASE(too_long_when_matched, "type", "MPI_Send sends 4 MPI_INT, but MPI_Mrecv receives 3 MPI_INT")
{
    MPI_Message message;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 0, WORLD); /* SIDE */
    if (rank == 1) {
        MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, faulty ? 3 : 4, MPI_INT, &message, MPI_STATUS_IGNORE); /* SIDE */
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}
