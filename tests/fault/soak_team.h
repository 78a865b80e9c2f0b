/* A communicator of the soak program, with its agreements, and buffers whose calls may fail. */
#pragma once

#include <pthread.h>

#include "fault/soak_faults.h"
#include "p2p/traffic.h"

/* An agreement's flag has a bit for each member beside this one. */
enum { MOST_MEMBERS = 24, ALL_IS_WELL = 1 << MOST_MEMBERS, MOST_BYTES = 1 << 21 };

struct team {
    struct ring ring;
    /* The source of the choices that all members make alike. */
    uint64_t plan;
    /* No other communicator of the run has the same. */
    char name[160];
    int pids[MOST_MEMBERS];
    int agreements;
    /* How many communicators lie between this and the whole team. */
    int depth;
};

static uint64_t job_seed;

static int choose(struct team *team, int limit)
{
    return random_below(&team->plan, limit);
}

/* Each power of two is as likely as any other. */
static int choose_bytes(struct team *team, int most)
{
    return choose(team, 1 + (most >> choose(team, 18)));
}

/* After an error, members have made different numbers of choices. */
static void align_plan(struct team *team)
{
    team->plan = ((job_seed * 1009 + team->depth) * 1009 + team->ring.size) * 1009;
    team->plan += team->agreements + 100003 * strtoull(team->name, NULL, 10);
    choose(team, 1);
}

/* Which of the team's members the group has, as bits. Frees the group. */
static int members_in(const struct team *team, MPI_Group group)
{
    MPI_Group all;
    int bits = 0;
    MPI_Comm_group(team->ring.comm, &all);
    for (int rank = 0, there; rank < team->ring.size; rank++) {
        MPI_Group_translate_ranks(all, 1, &rank, group, &there);
        bits |= (there != MPI_UNDEFINED) << rank;
    }
    MPI_Group_free(&all);
    MPI_Group_free(&group);
    return bits;
}

/* Those that this process knows to have failed, which it also logs. */
static int failed_members(const struct team *team)
{
    MPI_Group group;
    CHECK_OK(MPIX_Comm_get_failed(team->ring.comm, &group));
    int bits = members_in(team, group);
    for (int rank = 0; rank < team->ring.size; rank++)
        if (bits >> rank & 1)
            note("declared %d", team->pids[rank]);
    return bits;
}

/* For a communicator of some of the parent's members. */
static struct team team_of(MPI_Comm comm, const struct team *parent)
{
    struct team team = {.ring = ring_of(comm), .depth = parent->depth};
    MPI_Group own, all;
    MPI_Comm_group(comm, &own);
    MPI_Comm_group(parent->ring.comm, &all);
    for (int rank = 0, there; rank < team.ring.size; rank++) {
        MPI_Group_translate_ranks(own, 1, &rank, all, &there);
        CHECK(there != MPI_UNDEFINED);
        team.pids[rank] = parent->pids[there];
    }
    MPI_Group_free(&own);
    MPI_Group_free(&all);
    return team;
}

static void revoke_team(const struct team *team)
{
    enter("revoke");
    CHECK_OK(MPIX_Comm_revoke(team->ring.comm));
    show_phase("outside");
}

/* Returns the class. `flag` gets whether all who took part said true. */
static int agree_on(struct team *team, bool *flag)
{
    const struct ring ring = team->ring;
    int everyone = (1 << ring.size) - 1, acknowledged, code;
    int bits = (everyone & ~(1 << ring.rank)) | (*flag ? ALL_IS_WELL : 0);
    CHECK_OK(MPIX_Comm_ack_failed(ring.comm, 0, &acknowledged));
    align_plan(team);

    enter("agree");
    if (choose(team, 4)) {
        code = MPIX_Comm_agree(ring.comm, &bits);
    } else {
        MPI_Request request;
        CHECK_OK(MPIX_Comm_iagree(ring.comm, &bits, &request));
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    show_phase("outside");
    note("decision %s#%d %x/%d", team->name, team->agreements++, bits, class_of(code));

    int absent = bits & everyone;
    if (code != MPI_SUCCESS)
        CHECK_CLASS(code, MPIX_ERR_PROC_FAILED);
    else
        CHECK(__builtin_popcount(absent) <= acknowledged);
    int failed = failed_members(team);
    CHECK(!(absent >> ring.rank & 1) && !(absent & ~failed) && (code == MPI_SUCCESS || failed));
    CHECK(*flag || !(bits & ALL_IS_WELL));
    *flag = bits & ALL_IS_WELL;
    align_plan(team);
    return class_of(code);
}

/* Whether all members are alive and have succeeded. One that has not frees the others first. */
static bool all_succeeded(struct team *team, bool succeeded)
{
    if (!succeeded)
        revoke_team(team);
    return agree_on(team, &succeeded) == MPI_SUCCESS && succeeded;
}

/* Buffers of calls that failed. Nothing may write to them any more. */
static struct abandoned {
    struct abandoned *next;
    char *inbox;
    size_t bytes;
} * abandoned;
static pthread_mutex_t abandoned_lock = PTHREAD_MUTEX_INITIALIZER;

static void abandon(void *inbox, size_t bytes)
{
    struct abandoned *entry = malloc(sizeof *entry);
    CHECK(entry);
    pthread_mutex_lock(&abandoned_lock);
    *entry = (struct abandoned){abandoned, memset(inbox, UNTOUCHED, bytes), bytes};
    abandoned = entry;
    pthread_mutex_unlock(&abandoned_lock);
}

static void check_abandoned(void)
{
    while (abandoned) {
        struct abandoned *entry = abandoned;
        abandoned = entry->next;
        CHECK_INBOX(entry->inbox, entry->bytes, 0, 0);
        free(entry);
    }
}

/* Gives up an inbox, which holds that message if its call succeeded. Returns `succeeded`. */
#define SETTLE(succeeded, inbox, seed, bytes)                                                      \
    settle(__FILE__, __LINE__, succeeded, inbox, seed, bytes)

static bool settle(const char *file, int line, bool succeeded, char *inbox, int seed, size_t bytes)
{
    if (succeeded)
        check_inbox(file, line, inbox, bytes, seed, bytes);
    else
        abandon(inbox, bytes);
    return succeeded;
}

/* The same for one that its caller has checked. */
static bool release(bool succeeded, void *inbox, size_t bytes)
{
    if (succeeded)
        discard(inbox, 0);
    else
        abandon(inbox, bytes);
    return succeeded;
}
