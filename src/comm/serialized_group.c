#include "comm/serialized_group.h"

#include <string.h>

#include "base/memory.h"

struct roster {
    /* `stride` is 0 where there is a table. */
    int size, first, stride;
    int table[];
};

void *kn_serialized_group_write(const struct kn_group *group, size_t *bytes)
{
    const struct kn_procs *procs = &group->procs;
    *bytes = sizeof(struct roster) + (procs->table ? procs->size * sizeof(int) : 0);
    struct roster *roster = kn_allocate(1, *bytes);
    *roster = (struct roster){procs->size, procs->first, procs->stride};
    if (procs->table)
        memcpy(roster->table, procs->table, procs->size * sizeof(int));
    return roster;
}

struct kn_group *kn_serialized_group_read(const void *bytes, struct kn_session *session)
{
    const struct roster *roster = bytes;
    struct kn_procs procs = {roster->size, roster->first, roster->stride, NULL};
    if (!roster->stride)
        procs.table =
            memcpy(kn_allocate(procs.size, sizeof(int)), roster->table, procs.size * sizeof(int));
    return kn_group_new(procs, session);
}

struct kn_group *kn_serialized_group_learn(const struct kn_proc_address *contacts, int count,
                                           struct kn_session *session)
{
    struct kn_procs procs = {.size = count, .table = kn_allocate(count, sizeof(int))};
    for (int rank = 0; rank < count; rank++)
        procs.table[rank] = kn_proc_address_learn(&contacts[rank]);
    return kn_group_new(procs, session);
}
