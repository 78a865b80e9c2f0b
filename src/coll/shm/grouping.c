#include "coll/shm/grouping.h"

#include "base/memory.h"

/* A member's key has a field for its socket, NUMA node, cache group and number. */
enum { FIELD_BITS = 16, SOCKET_SHIFT = 3 * FIELD_BITS };

static uint64_t key_of(struct kn_locality locality, int member)
{
    return (uint64_t)(uint16_t)locality.socket << SOCKET_SHIFT |
           (uint64_t)(uint16_t)locality.numa_node << 2 * FIELD_BITS |
           (uint64_t)(uint16_t)locality.cache_group << FIELD_BITS | (uint64_t)member;
}

static int compare_keys(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool share_domain(uint64_t key, uint64_t other, int shift)
{
    return shift > SOCKET_SHIFT || key >> shift == other >> shift;
}

static void add_group(struct kn_grouping *grouping, const uint16_t *bounds, int size)
{
    struct kn_tier_group *group = &grouping->groups[grouping->group_count++];
    *group = (struct kn_tier_group){size, kn_allocate((size_t)size + 1, sizeof *bounds)};
    for (int index = 0; index <= size; index++) {
        group->bounds[index] = bounds[index];
        if (index < size && bounds[index] == grouping->position)
            grouping->tiers[grouping->tier_count++] = (struct kn_tier){group, index};
    }
}

/* `leaders` has the positions of those that are in no group yet or lead theirs, and then the size.
 * Returns how many are left. */
static int add_tier(struct kn_grouping *grouping, const uint64_t *keys, int shift, int width,
                    uint16_t *leaders, int count)
{
    int left = 0;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < KN_MIN(count, first + width) &&
               share_domain(keys[leaders[first]], keys[leaders[end]], shift))
            end++;
        if (end - first > 1)
            add_group(grouping, leaders + first, end - first);
        leaders[left++] = leaders[first];
    }
    leaders[left] = leaders[count];
    return left;
}

static void find_sockets(struct kn_grouping *grouping, const uint64_t *keys)
{
    grouping->smallest_socket = grouping->size;
    for (int first = 0, end = 0; first < grouping->size; first = end) {
        while (end < grouping->size && share_domain(keys[first], keys[end], SOCKET_SHIFT))
            end++;
        if ((end - first) * KN_SMALL_SOCKET_FRACTION >= grouping->size)
            grouping->smallest_socket = KN_MIN(grouping->smallest_socket, end - first);
        if (first <= grouping->position && grouping->position < end) {
            grouping->socket_first = first;
            grouping->socket_size = end - first;
        }
    }
}

void kn_grouping_find(struct kn_grouping *grouping, const struct kn_locality *localities, int size,
                      int me, bool is_oversubscribed)
{
    /* So few cannot fill the link between sockets, and one step among them all is quickest. */
    const bool ignores_domains = is_oversubscribed || size <= KN_GROUP_WIDTH;
    const int width = is_oversubscribed ? KN_WIDEST_GROUP : KN_GROUP_WIDTH;
    uint64_t *keys = kn_allocate((size_t)size, sizeof *keys);
    uint16_t *leaders = kn_allocate((size_t)size + 1, sizeof *leaders);
    *grouping = (struct kn_grouping){.size = size,
                                     .member_at = kn_allocate((size_t)size, sizeof(uint16_t)),
                                     .position_of = kn_allocate((size_t)size, sizeof(uint16_t)),
                                     .groups = kn_allocate((size_t)size, sizeof *grouping->groups)};
    for (int member = 0; member < size; member++)
        keys[member] = ignores_domains ? (uint64_t)member : key_of(localities[member], member);
    qsort(keys, (size_t)size, sizeof *keys, compare_keys);
    for (int position = 0; position < size; position++) {
        grouping->member_at[position] = (uint16_t)keys[position];
        grouping->position_of[grouping->member_at[position]] = leaders[position] =
            (uint16_t)position;
    }
    leaders[size] = (uint16_t)size;
    grouping->position = grouping->position_of[me];
    for (int count = size, shift = FIELD_BITS; count > 1;) {
        const int left = add_tier(grouping, keys, shift, width, leaders, count);
        shift += left == count ? FIELD_BITS : 0;
        count = left;
    }
    find_sockets(grouping, keys);
    free(leaders);
    free(keys);
}

void kn_grouping_free(struct kn_grouping *grouping)
{
    for (int i = 0; i < grouping->group_count; i++)
        free(grouping->groups[i].bounds);
    free(grouping->groups);
    free(grouping->member_at);
    free(grouping->position_of);
}
