/* The tiers of a communicator's ranks on one node, its members.
 *
 * The members that share a last-level cache form groups. The first of each group, its leader, joins
 * a group of the next tier, and so on through NUMA nodes and sockets to the one group at the top.
 * A group has at most KN_GROUP_WIDTH members, so a wide domain takes several tiers, and one with a
 * single member takes none. A grouping of one group is flat.
 *
 * A member's position is its place when all are sorted by socket, NUMA node and cache. So those
 * below any leader have a run of positions, however the ranks are bound. */
#pragma once

#include "node/locality.h"

enum {
    /* A core can wait for about this many cache lines at once. */
    KN_GROUP_WIDTH = 8,
    /* Where members wait for CPUs, each tier costs a turn of them all, and no cache is their own.
     */
    KN_WIDEST_GROUP = 256,
    KN_MOST_MEMBERS = 1024,
    KN_MOST_TIERS = 16,
    /* A socket with less than this fraction of the members has too few to relay the others' data.
     */
    KN_SMALL_SOCKET_FRACTION = 8,
};

struct kn_tier_group {
    int size;
    /* Its member i stands for the positions from bounds[i] to bounds[i + 1], and has the first. */
    uint16_t *bounds;
};

struct kn_grouping {
    int size, position;
    uint16_t *member_at, *position_of;
    /* Each comes before any that is above it. */
    struct kn_tier_group *groups;
    int group_count;
    /* The groups that this member is in, from the lowest. It leads all but the last. */
    struct kn_tier {
        const struct kn_tier_group *group;
        int me;
    } tiers[KN_MOST_TIERS];
    int tier_count;
    /* The positions of this member's socket, and how many the smallest socket has that can relay;
     * all, if none can. A flat grouping counts as one socket. */
    int socket_first, socket_size, smallest_socket;
};

/* `localities` are by member. */
void kn_grouping_find(struct kn_grouping *grouping, const struct kn_locality *localities, int size,
                      int me, bool is_oversubscribed);
void kn_grouping_free(struct kn_grouping *grouping);

KN_INLINE bool kn_grouping_is_flat(const struct kn_grouping *grouping)
{
    return grouping->group_count == 1;
}

KN_INLINE bool kn_tier_group_spans(const struct kn_tier_group *group, int position)
{
    return group->bounds[0] <= position && position < group->bounds[group->size];
}

/* The group's member that stands for a position, or else its leader, who stands for the rest. */
KN_INLINE int kn_tier_group_find(const struct kn_tier_group *group, int position)
{
    int index = kn_tier_group_spans(group, position) ? group->size - 1 : 0;
    while (index && group->bounds[index] > position)
        index--;
    return index;
}
