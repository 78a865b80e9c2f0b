#include "comm/serialized_group.h"

#include <string.h>

#include "base/memory.h"

struct serialized_group {
    /* `stride` is 0 where there is a table. */
    int size, first, stride;
    int table[];
};

void *kn_serialized_group_write(const struct kn_group *group, size_t *bytes)
{
    const struct kn_procs *procs = &group->procs;
    *bytes = sizeof(struct serialized_group) + (procs->table ? procs->size * sizeof(int) : 0);
    struct serialized_group *serialized_group = kn_allocate(1, *bytes);
    *serialized_group = (struct serialized_group){procs->size, procs->first, procs->stride};
    if (procs->table)
        memcpy(serialized_group->table, procs->table, procs->size * sizeof(int));
    return serialized_group;
}

struct kn_group *kn_serialized_group_read(const void *bytes, struct kn_session *session)
{
    const struct serialized_group *serialized_group = bytes;
    struct kn_procs procs = {serialized_group->size, serialized_group->first,
                             serialized_group->stride, NULL};
    if (!serialized_group->stride)
        procs.table = memcpy(kn_allocate(procs.size, sizeof(int)), serialized_group->table,
                             procs.size * sizeof(int));
    return kn_group_new(procs, session);
}

struct kn_group *kn_serialized_group_learn(const struct kn_proc_address *addresses, int count,
                                           struct kn_session *session)
{
    struct kn_procs procs = {.size = count, .table = kn_allocate(count, sizeof(int))};
    for (int rank = 0; rank < count; rank++)
        procs.table[rank] = kn_proc_address_learn(&addresses[rank]);
    return kn_group_new(procs, session);
}
