/* Making communicators. One member makes the context id and tells the others, so no constructor
 * needs a round of agreement, and any number may run at once. */
#pragma once

#include "comm/comm.h"
#include "core_api.h"

/* Whether each member must hear from all others, so that none succeeds if one has died before the
 * call. */
KN_INLINE bool kn_constructor_synchronizes(const struct kn_group *group)
{
    return kn_group_may_be_tolerant(group);
}

/* With the lock of an intracommunicator: gives all the words of rank 0. The others' must be 0. */
int kn_share_words(uint64_t *words, int count, struct kn_comm *comm, struct kn_form form);

/* Adds the members to a hash, alike in every process. */
uint64_t kn_group_hash(uint64_t hash, const struct kn_group *group);

/* A duplicate of an intracommunicator for the library's own use: it has no attributes, hints,
 * topology or error handler. Unless it has its own endpoint, it is on endpoint 0. It may succeed
 * though a member never comes, so where that can be, the next collective must be on `comm`. */
int kn_comm_clone(struct kn_comm *comm, bool has_own_endpoint, struct kn_comm **clone);

/* Collective over an intracommunicator. Each process gives the group that it is to be in, whose
 * reference this takes over; one that is not in its group gets NULL. */
int kn_comm_from_own_group(struct kn_comm *comm, struct kn_group *group, struct kn_comm **newcomm);

/* MPI_Comm_split with a wider colour. */
#define KN_NO_COLOR UINT64_MAX
int kn_comm_split_wide(struct kn_comm *comm, uint64_t color, int key, struct kn_comm **newcomm);
