/* A group in the form in which it travels to another process. Process numbers mean something only
 * within a job, so this form serves for a group of one job that stays within it. Otherwise the
 * group travels as its members' addresses. */
#pragma once

#include "comm/group.h"
#include "transport/foreign.h"

/* The caller frees the result. */
void *kn_serialized_group_write(const struct kn_group *group, size_t *bytes);

struct kn_group *kn_serialized_group_read(const void *bytes, struct kn_session *session);

struct kn_group *kn_serialized_group_learn(const struct kn_proc_address *addresses, int count,
                                           struct kn_session *session);
