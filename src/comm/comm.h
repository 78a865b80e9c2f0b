/* Communicators. */
#pragma once

#include "comm/group.h"

/* Whom the neighbourhood collectives talk to, in order. A rank may be MPI_PROC_NULL. */
struct kn_neighbors {
    int indegree, outdegree;
    int *sources, *targets;
    /* Then both lists are the lower and the upper neighbour of each dimension in turn. */
    bool cartesian;
};

struct kn_comm {
    struct kn_comm_base base;
    struct kn_group *group;
    /* Only an intercommunicator has these two. `local` is a private intracommunicator over `group`.
     */
    struct kn_group *remote_group;
    struct kn_comm *local;
    /* NULL without a topology. */
    const struct kn_neighbors *neighbors;
    /* The collectives' own state, made on first use, and released with the communicator. */
    struct kn_object *collectives;
    /* Likewise what fault/ keeps. */
    struct kn_object *fault_state;
    /* The blocking collectives that have begun. */
    unsigned blocking_calls;
    /* The collective calls of any form that the checker has seen; and how many of them it knows
     * every member to have begun. */
    _Atomic int64_t checked_calls, synchronised_calls;
    /* What `neighbors` is part of. Duplicates share it. */
    struct kn_topology *topology;
    /* The hints that the user has set, or NULL. */
    struct kn_info *hints;
    /* Whether it has processes of other jobs, and their death would end this one. */
    bool is_connected_to_other_jobs;
};

/* What MPI_Comm_get_parent gives, until that is freed. */
extern struct kn_comm *kn_parent_comm;

/* A communicator that has the error handler of `parent`, unless that is NULL. It retains the
 * groups; `remote_group` is NULL for an intracommunicator. It carries no messages until opened. */
struct kn_comm *kn_comm_new(const struct kn_comm *parent, struct kn_group *group,
                            struct kn_group *remote_group);

/* For one that is not open yet. */
void kn_comm_replace_groups(struct kn_comm *comm, struct kn_group *group,
                            struct kn_group *remote_group);

/* An intracommunicator needs one id. An intercommunicator needs another, and its two groups may
 * give the two in either order. */
void kn_comm_open(struct kn_comm *comm, uint64_t context_id, uint64_t other_id);

/* From now on, this communicator is no reason to need the processes of other jobs. */
void kn_comm_drop_connections(struct kn_comm *comm);

/* Fails with MPI_ERR_COMM for a predefined communicator. Otherwise deletes its attributes. */
int kn_comm_prepare_to_free(struct kn_comm *comm);

KN_INLINE bool kn_comm_is_inter(const struct kn_comm *comm)
{
    return comm->remote_group;
}

/* Fails with MPI_ERR_COMM unless the argument `name` is (or is not) an intercommunicator. */
int kn_comm_check_inter(const char *name, const struct kn_comm *comm, bool wanted);

KN_INLINE bool kn_comm_is_root(const struct kn_comm *comm, int root)
{
    return root == (kn_comm_is_inter(comm) ? MPI_ROOT : comm->base.rank);
}

KN_INLINE bool kn_comm_in_place(const struct kn_comm *comm, const void *buffer)
{
    return buffer == MPI_IN_PLACE && !kn_comm_is_inter(comm);
}

KN_INLINE int kn_comm_indegree(const struct kn_comm *comm)
{
    return comm->neighbors ? comm->neighbors->indegree : 0;
}

KN_INLINE int kn_comm_outdegree(const struct kn_comm *comm)
{
    return comm->neighbors ? comm->neighbors->outdegree : 0;
}

/* An open intracommunicator over those ranks of the job. */
struct kn_comm *kn_comm_over_range(int first, int size, uint64_t context_id);

/* For MPI_Init and MPI_Finalize: MPI_COMM_WORLD and MPI_COMM_SELF come to exist; their attributes
 * are deleted, MPI_COMM_SELF's first; they cease to exist. */
void kn_comms_start(void);
int kn_comms_delete_attributes(void);
void kn_comms_stop(void);
