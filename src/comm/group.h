/* Groups of processes. */
#pragma once

#include "p2p/comm_base.h"
#include "wireup/wireup.h"

struct kn_group {
    struct kn_object object;
    struct kn_procs procs;
    /* This process's rank, or MPI_UNDEFINED. */
    int rank;
    /* Whether a member is of another job. */
    bool spans_jobs;
    /* The session that the group comes from, retained; NULL in the world model. */
    struct kn_session *session;
    /* For a group that has a table: its ranks in order of process number, made on first use. */
    int *_Atomic ranks_by_proc;
};

/* Whether any member may tolerate failures. All members get the same answer, though those of
 * another job may have another setting. */
KN_INLINE bool kn_group_may_be_tolerant(const struct kn_group *group)
{
    return kn_job.tolerates_failures || group->spans_jobs;
}

/* A group takes over the table, if there is one, and drops it if the list is evenly spaced. An
 * empty list gives MPI_GROUP_EMPTY. */
struct kn_group *kn_group_new(struct kn_procs procs, struct kn_session *session);

/* The group of those ranks of `group`. It takes over `ranks`, which must be valid and distinct. */
struct kn_group *kn_group_select(const struct kn_group *group, int *ranks, int count);

/* This process and another, in an order on which both agree. */
struct kn_group *kn_group_pair(int other);

/* The group of the first `count` ranks. */
struct kn_group *kn_group_prefix(struct kn_group *group, int count);

/* The rank of a process, or MPI_UNDEFINED. Takes at most logarithmic time, once the first call has
 * sorted the group. */
int kn_group_find(struct kn_group *group, int proc);

/* The first rank of `group` whose process is (or is not) in `other`, or MPI_UNDEFINED. */
int kn_group_first_rank(const struct kn_group *group, bool is_in, struct kn_group *other);

/* Fails with MPI_ERR_RANK unless the argument `name` is one of `size` ranks. `index` is its place
 * in an array, or -1. */
int kn_check_rank_in(const char *name, int index, int rank, int size);
