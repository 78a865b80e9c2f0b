/* The soak program's point-to-point moves. A move returns whether all its calls succeeded. */
#pragma once

#include "fault/soak_team.h"

enum { MESSAGES = 12, BURST = 60, PARTITIONS = 4 };

struct transfer {
    char *buffer;
    int seed, bytes, source, tag;
    bool is_receive;
};

/* Returns whether it succeeded. A wildcard receive that is only interrupted stays active. */
static bool conclude(const struct transfer *transfer, int code, const MPI_Status *status)
{
    if (class_of(code) == MPIX_ERR_PROC_FAILED_PENDING || class_of(code) == MPI_ERR_PENDING)
        return false;
    bool ok = SUCCEEDS(code);
    if (!transfer->is_receive) {
        discard(transfer->buffer, transfer->bytes);
        return ok;
    }
    if (ok)
        CHECK_STATUS(status, transfer->source, transfer->tag, transfer->bytes);
    return SETTLE(ok, transfer->buffer, transfer->seed, transfer->bytes);
}

static bool complete_all(struct team *team, int count, MPI_Request *requests,
                         const struct transfer *transfers)
{
    MPI_Status statuses[2 * MESSAGES];
    int way = choose(team, 3);
    bool ok = true;
    if (way == 0) {
        int code = MPI_Waitall(count, requests, statuses);
        if (code != MPI_SUCCESS)
            CHECK_CLASS(code, MPI_ERR_IN_STATUS);
        for (int i = 0; i < count; i++)
            ok &= conclude(&transfers[i], code ? statuses[i].MPI_ERROR : MPI_SUCCESS, &statuses[i]);
    }
    for (;;) {
        if (!ok)
            revoke_team(team);
        int index, is_done = true;
        int code = way == 1 ? MPI_Testany(count, requests, &index, &is_done, statuses)
                            : MPI_Waitany(count, requests, &index, statuses);
        if (class_of(code) == MPIX_ERR_PROC_FAILED_PENDING)
            ok = false;
        else if (index != MPI_UNDEFINED)
            ok &= conclude(&transfers[index], code, statuses);
        else if (SUCCEEDS(code) && is_done)
            return ok;
    }
}

static bool exchange_messages(struct team *team)
{
    const struct ring ring = team->ring;
    struct transfer transfers[2 * MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    int count = 0;
    enter("messages");
    for (int tag = 0; tag < MESSAGES; tag++) {
        int from = choose(team, ring.size), to = choose(team, ring.size);
        int seed = choose(team, SEEDS), bytes = choose_bytes(team, MOST_BYTES);
        bool is_synchronous = !choose(team, 4), is_wild = !choose(team, 3);
        bool is_swapped = !choose(team, 4);
        MPI_Datatype type = is_swapped ? swapped_halves(bytes) : MPI_BYTE;
        int items = is_swapped ? 1 : bytes;
        if (ring.rank == from) {
            transfers[count] = (struct transfer){new_message(seed, bytes), .bytes = bytes};
            CHECK_OK((is_synchronous ? MPI_Issend : MPI_Isend)(
                transfers[count].buffer, items, type, to, tag, ring.comm, &requests[count]));
            count++;
        }
        if (ring.rank == to) {
            transfers[count] = (struct transfer){new_inbox(bytes), seed, bytes, from, tag, true};
            CHECK_OK(MPI_Irecv(transfers[count].buffer, items, type,
                               is_wild ? MPI_ANY_SOURCE : from, tag, ring.comm, &requests[count]));
            count++;
        }
        if (is_swapped)
            MPI_Type_free(&type);
    }
    return complete_all(team, count, requests, transfers);
}

static bool receive_somehow(MPI_Comm comm, int way, int source, char *inbox, int bytes)
{
    MPI_Message message;
    if (way == 0)
        return SUCCEEDS(MPI_Mprobe(source, 0, comm, &message, MPI_STATUS_IGNORE)) &&
               SUCCEEDS(MPI_Mrecv(inbox, bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE));
    return (way != 1 || SUCCEEDS(MPI_Probe(source, 0, comm, MPI_STATUS_IGNORE))) &&
           SUCCEEDS(MPI_Recv(inbox, bytes, MPI_BYTE, source, 0, comm, MPI_STATUS_IGNORE));
}

/* With one tag, a message that is lost, repeated or overtaken shows as wrong content. */
static bool send_burst(struct team *team)
{
    const struct ring ring = team->ring;
    int from = choose(team, ring.size), to = choose(team, ring.size), way = choose(team, 4);
    int source = choose(team, 3) ? from : MPI_ANY_SOURCE;
    int most = choose(team, 4) ? 1 << 14 : MOST_BYTES / 8;
    bool ok = true;
    enter("messages");
    for (int i = 0; ok && i < BURST && from != to; i++) {
        int seed = choose(team, SEEDS), bytes = choose_bytes(team, most);
        if (ring.rank == from) {
            char *message = new_message(seed, bytes);
            ok = SUCCEEDS(MPI_Send(message, bytes, MPI_BYTE, to, 0, ring.comm));
            discard(message, bytes);
        } else if (ring.rank == to) {
            char *inbox = new_inbox(bytes);
            ok = SETTLE(receive_somehow(ring.comm, way, source, inbox, bytes), inbox, seed, bytes);
        }
    }
    return ok;
}

static bool pass_persistent(struct team *team, const char *message, char *inbox, int bytes)
{
    const struct ring ring = team->ring;
    MPI_Request requests[2];
    bool is_partitioned = choose(team, 2), ok = true;
    if (is_partitioned) {
        CHECK_OK(MPI_Psend_init(message, PARTITIONS, bytes / PARTITIONS, MPI_BYTE, ring.next, 0,
                                ring.comm, MPI_INFO_NULL, &requests[0]));
        CHECK_OK(MPI_Precv_init(inbox, PARTITIONS, bytes / PARTITIONS, MPI_BYTE, ring.previous, 0,
                                ring.comm, MPI_INFO_NULL, &requests[1]));
    } else {
        CHECK_OK(MPI_Send_init(message, bytes, MPI_BYTE, ring.next, 0, ring.comm, &requests[0]));
        CHECK_OK(MPI_Recv_init(inbox, bytes, MPI_BYTE, ring.previous, 0, ring.comm, &requests[1]));
    }
    for (int turn = 0; ok && turn < 2; turn++) {
        memset(inbox, UNTOUCHED, bytes);
        CHECK_OK(MPI_Startall(2, requests));
        if (is_partitioned)
            ok = SUCCEEDS(MPI_Pready_range(0, PARTITIONS - 1, requests[0]));
        for (int i = 0; i < 2; i++) {
            if (!ok)
                revoke_team(team);
            ok &= SUCCEEDS(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        }
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(MPI_Request_free(&requests[i]));
    return ok;
}

static bool pass_round_ring(struct team *team)
{
    const struct ring ring = team->ring;
    int seed = choose(team, SEEDS), bytes = choose_bytes(team, MOST_BYTES / 8) * PARTITIONS;
    char *message = new_message(seed + ring.rank, bytes), *inbox = new_inbox(bytes);
    enter("messages");
    bool ok =
        choose(team, 2)
            ? pass_persistent(team, message, inbox, bytes)
            : SUCCEEDS(MPI_Sendrecv(message, bytes, MPI_BYTE, ring.next, 0, inbox, bytes, MPI_BYTE,
                                    ring.previous, 0, ring.comm, MPI_STATUS_IGNORE));
    discard(message, bytes);
    return SETTLE(ok, inbox, seed + ring.previous, bytes);
}
