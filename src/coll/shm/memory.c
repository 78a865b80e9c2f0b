/* One sparse region holds the list of holders and a part that is common to all members, then the
 * segment of each group, and then each member's reserve buffer. A segment has its members' headers,
 * their small copy buffers, and any pair and bounce buffers. A member maps only the segments of its
 * own groups. */
#include "coll/shm/memory.h"

#include <stdalign.h>
#include <sys/resource.h>

#include "base/caches.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/memory.h"
#include "coll/shm/exchange_line.h"
#include "coll/shm/rounds.h"
#include "node/oversubscription.h"
#include "wireup/wireup.h"

/* These bound the memory of a program that keeps many communicators busy. Sequences of blocking
 * calls count apart, so that many persistent requests cannot leave those without segments. */
enum { MOST_SEQUENCES = 64, MOST_WITH_PAIR_BUFFERS = 8, MOST_MAPPED_BYTES = 256 << 20 };
static atomic_int sequence_counts[2], pair_buffer_count;
static atomic_size_t reserved_bytes;

/* Under a limit on address space, the segments may map this fraction of it, and so may the pools.
 */
enum { ADDRESS_SPACE_FRACTION = 32 };

struct common {
    _Atomic uint64_t first_incomplete_call, first_unwanted_call;
    struct kn_exchange_line exchange_line;
};

static size_t holders_bytes(const struct kn_grouping *grouping)
{
    return KN_ROUND_UP((size_t)grouping->size * sizeof(struct kn_holder), alignof(struct common));
}

static size_t common_bytes(const struct kn_grouping *grouping)
{
    return kn_whole_pages(holders_bytes(grouping) + sizeof(struct common));
}

/* Of that member's small copy buffer in a segment; for the size, that of the pair buffers. */
static size_t buffer_offset(int size, int member)
{
    return kn_whole_pages((size_t)size * sizeof(struct kn_segment_member)) +
           (size_t)member * kn_whole_pages(KN_MAX_CHUNK_BYTES);
}

static size_t pair_buffers_bytes(int members)
{
    return members <= KN_GROUP_WIDTH ? (size_t)(members * (members - 1) / 2) * KN_PAIR_BYTES : 0;
}

/* A larger one would not stay in a core's cache, which oversubscribed members share with others. */
static uint32_t bounce_bytes(const struct kn_segment_parameters *parameters)
{
    return parameters->oversubscribed ? 2 * KN_MAX_CHUNK_BYTES
                                      : parameters->largest_copy_buffer / 4;
}

static size_t segment_bytes(const struct kn_segment_parameters *parameters,
                            const struct kn_grouping *grouping, const struct kn_tier_group *group)
{
    return buffer_offset(group->size, group->size) + pair_buffers_bytes(grouping->size) +
           (grouping->size == 2 ? 2 * kn_whole_pages(bounce_bytes(parameters)) : 0);
}

/* After the last group's, it is that of the reserve buffers. */
static size_t segment_offset(const struct kn_segment_parameters *parameters,
                             const struct kn_grouping *grouping, const struct kn_tier_group *group)
{
    size_t offset = common_bytes(grouping);
    for (const struct kn_tier_group *earlier = grouping->groups; earlier < group; earlier++)
        offset += segment_bytes(parameters, grouping, earlier);
    return offset;
}

static size_t reserves_bytes(const struct kn_grouping *grouping)
{
    return (size_t)grouping->size * KN_RESERVE_BYTES;
}

static size_t most_mapped(const struct kn_segment_parameters *parameters,
                          const struct kn_grouping *grouping)
{
    size_t bytes = common_bytes(grouping) + reserves_bytes(grouping);
    for (int tier = 0; tier < grouping->tier_count; tier++)
        bytes += segment_bytes(parameters, grouping, grouping->tiers[tier].group);
    return bytes;
}

static size_t address_space(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur / ADDRESS_SPACE_FRACTION : 0;
}

/* How many buffers of each rank of the node this process can map. */
static uint32_t mappable_pool_buffers(void)
{
    const size_t each = address_space() / (size_t)kn_job.local_size;
    int count = KN_POOL_BUFFERS;
    while (kn_pool_offset(count) > each)
        count--;
    return (uint32_t)count;
}

static bool are_within_limits(int sequences, size_t bytes)
{
    return sequences <= MOST_SEQUENCES && bytes <= MOST_MAPPED_BYTES && bytes <= address_space();
}

static void unreserve(size_t bytes, bool is_blocking)
{
    sequence_counts[is_blocking]--;
    reserved_bytes -= bytes;
}

static bool reserve(size_t bytes, bool is_blocking)
{
    const int sequences = atomic_fetch_add(&sequence_counts[is_blocking], 1) + 1;
    if (are_within_limits(sequences, atomic_fetch_add(&reserved_bytes, bytes) + bytes))
        return true;
    unreserve(bytes, is_blocking);
    return false;
}

static int local_rank_of(const struct kn_subgroup *node, int member)
{
    return kn_job_local_rank_of(kn_procs_at(&node->comm->peers, kn_subgroup_rank(node, member)));
}

/* Member 0 takes the node for oversubscribed until all its ranks have noted their localities. */
static void find_grouping(struct kn_grouping *grouping, const struct kn_subgroup *node,
                          bool oversubscribed)
{
    struct kn_locality localities[KN_MOST_MEMBERS];
    for (int member = 0; member < node->ranks.size; member++)
        localities[member] = kn_node->processes[local_rank_of(node, member)].locality;
    kn_grouping_find(grouping, localities, node->ranks.size, node->me, oversubscribed);
}

/* The power of two that is next above `bytes`, within those bounds. */
static uint32_t size_above(size_t bytes, uint32_t least, uint32_t most)
{
    while (least <= bytes && least < most)
        least *= 2;
    return least;
}

struct kn_segment_parameters kn_segment_allocate(const struct kn_subgroup *node, bool is_blocking)
{
    const size_t cache = kn_caches()->per_core;
    struct kn_segment_parameters parameters = {
        .largest_copy_buffer =
            size_above(cache, KN_PIPELINE_DEPTH * KN_MAX_CHUNK_BYTES, KN_LARGE_POOL_BUFFER_BYTES),
        .round_bytes = size_above(cache / 4, KN_MAX_CHUNK_BYTES, KN_SMALL_POOL_BUFFER_BYTES / 2),
        .pool_buffers = mappable_pool_buffers(),
        .oversubscribed = kn_is_oversubscribed(),
        .cpus = (uint32_t)KN_MAX(kn_node_cpus(), 1)};
    struct kn_grouping grouping;
    find_grouping(&grouping, node, parameters.oversubscribed);
    const size_t bytes =
        segment_offset(&parameters, &grouping, grouping.groups + grouping.group_count) +
        reserves_bytes(&grouping);
    /* Only an estimate, since other threads may reserve meanwhile. */
    if (are_within_limits(sequence_counts[is_blocking] + 1,
                          reserved_bytes + most_mapped(&parameters, &grouping)))
        parameters.ticket = kn_holders_create(bytes, grouping.size);
    kn_grouping_free(&grouping);
    return parameters;
}

/* A power of two. Few stay in the caches; many let a member do more each time that it has a CPU. */
static uint64_t headers_in_use(bool oversubscribed)
{
    return oversubscribed ? KN_SEGMENT_MAX_HEADERS : KN_SEGMENT_MAX_HEADERS / 4;
}

static int count_cache_sharers(const struct kn_tiers *tiers)
{
    const int own = kn_own_process_block->locality.cache_group;
    int count = 0;
    for (int position = 0; position < tiers->grouping.size; position++)
        count += kn_node->processes[tiers->local_ranks[position]].locality.cache_group == own;
    return count;
}

/* Among tiers, a member writes mostly for its leader. Anywhere else it writes for all others. */
static int numa_node_of_readers(const struct kn_segment *segment)
{
    const bool has_one_reader = !segment->is_flat && segment->me;
    const int first = has_one_reader ? segment->size - 1 - segment->me : 0;
    const int end = has_one_reader ? first + 1 : segment->size - 1;
    const struct kn_process_block *own = kn_own_process_block;
    const int numa_node = own[segment->others[first]].locality.numa_node;
    for (int other = first; other < end; other++)
        if (own[segment->others[other]].locality.numa_node != numa_node)
            return KN_ANYWHERE;
    return numa_node;
}

static void add_pair_buffers(struct kn_segment *segment,
                             const struct kn_segment_parameters *parameters)
{
    if (atomic_fetch_add(&pair_buffer_count, 1) >= MOST_WITH_PAIR_BUFFERS) {
        pair_buffer_count--;
        return;
    }
    segment->pair_buffers = (char *)segment->members + buffer_offset(segment->size, segment->size);
    if (segment->size > 2)
        return;
    segment->bounce_buffers = 1U << segment->me;
    segment->bounce_bytes = bounce_bytes(parameters);
    segment->bounce_offset = (uint32_t)buffer_offset(2, 2) + KN_PAIR_BYTES;
}

void kn_segment_drop_pair_buffers(struct kn_segment *segment)
{
    pair_buffer_count -= segment->pair_buffers != NULL;
    segment->pair_buffers = NULL;
    segment->bounce_buffers = 0;
}

static void add_segment(struct kn_tiers *tiers, int tier,
                        const struct kn_segment_parameters *parameters, bool is_blocking,
                        struct kn_segment_member *members)
{
    const struct kn_tier_group *group = tiers->grouping.tiers[tier].group;
    const int size = group->size, me = tiers->grouping.tiers[tier].me;
    struct common *common = (void *)((char *)tiers->common.base + holders_bytes(&tiers->grouping));
    struct kn_segment *segment = tiers->segments[tier] =
        kn_allocate_aligned(sizeof *segment + (size_t)size * sizeof *segment->others);
    const bool has_line = tiers->grouping.size == 2 && !parameters->oversubscribed && is_blocking;
    *segment = (struct kn_segment){.members = members,
                                   .own = &members[me],
                                   .read_call = 1,
                                   .lead = headers_in_use(parameters->oversubscribed) - 1,
                                   .size = size,
                                   .me = me,
                                   .is_blocking = is_blocking,
                                   .is_flat = kn_grouping_is_flat(&tiers->grouping),
                                   .oversubscribed = parameters->oversubscribed,
                                   .cpus = parameters->cpus,
                                   .cache_sharers = count_cache_sharers(tiers),
                                   .first_incomplete_call = &common->first_incomplete_call,
                                   .first_unwanted_call = &common->first_unwanted_call,
                                   .exchange_line = has_line ? &common->exchange_line : NULL,
                                   .lowest = tiers->segments[0],
                                   .comm = tiers->node->comm,
                                   .tiers = tiers,
                                   .copy_buffers = {.offset = (uint32_t)buffer_offset(size, me),
                                                    .largest = parameters->largest_copy_buffer,
                                                    .pool_buffers = (int)parameters->pool_buffers}};
    for (int turn = 1; turn < size; turn++)
        segment->others[turn - 1] =
            tiers->local_ranks[group->bounds[(me + turn) % size]] - kn_job.local_rank;
    segment->copy_buffers.numa_node = numa_node_of_readers(segment);
    if (pair_buffers_bytes(tiers->grouping.size))
        add_pair_buffers(segment, parameters);
}

/* NULL unless the list is mapped. */
static struct kn_holder *own_holder(const struct kn_tiers *tiers)
{
    struct kn_holder *list = tiers->common.base;
    return list ? &list[tiers->grouping.position] : NULL;
}

/* A flat grouping's one segment is mapped along with the common part. */
static int map_segments(struct kn_tiers *tiers, const struct kn_segment_parameters *parameters,
                        bool is_blocking)
{
    const struct kn_grouping *grouping = &tiers->grouping;
    const size_t end =
        segment_offset(parameters, grouping, grouping->groups + grouping->group_count);
    tiers->rounds.reserves = (struct kn_region){.bytes = reserves_bytes(grouping),
                                                .name = parameters->ticket.name + end};
    KN_TRY(kn_region_attach(parameters->ticket.name,
                            kn_grouping_is_flat(grouping) ? end : common_bytes(grouping),
                            &tiers->common));
    kn_holders_enter(own_holder(tiers));
    if (kn_grouping_is_flat(grouping)) {
        add_segment(tiers, 0, parameters, is_blocking,
                    (void *)((char *)tiers->common.base + common_bytes(grouping)));
        return MPI_SUCCESS;
    }
    for (int tier = 0; tier < grouping->tier_count; tier++) {
        const struct kn_tier_group *group = grouping->tiers[tier].group;
        struct kn_region region;
        KN_TRY(
            kn_region_attach(parameters->ticket.name + segment_offset(parameters, grouping, group),
                             segment_bytes(parameters, grouping, group), &region));
        add_segment(tiers, tier, parameters, is_blocking, region.base);
        tiers->segments[tier]->region = region;
    }
    return MPI_SUCCESS;
}

static void let_go(struct kn_tiers *tiers)
{
    if (!kn_is_forked_child)
        kn_holders_let_go(&tiers->ticket, tiers->common.base, own_holder(tiers));
    for (int tier = 0; tier < KN_MOST_TIERS && tiers->segments[tier]; tier++) {
        kn_segment_drop_pair_buffers(tiers->segments[tier]);
        kn_region_detach(&tiers->segments[tier]->region, false);
    }
    kn_region_detach(&tiers->common, false);
    kn_region_detach(&tiers->rounds.reserves, false);
}

static void free_tiers(struct kn_tiers *tiers)
{
    for (int tier = 0; tier < KN_MOST_TIERS; tier++)
        free(tiers->segments[tier]);
    kn_reduction_plan_free(&tiers->plan);
    kn_grouping_free(&tiers->grouping);
    free(tiers->rounds.peers);
    free(tiers->local_ranks);
    free(tiers->scratch);
    free(tiers);
}

struct kn_segment *kn_segment_attach(const struct kn_segment_parameters *parameters,
                                     const struct kn_subgroup *node, bool is_blocking)
{
    struct kn_tiers *tiers = KN_NEW_APART(struct kn_tiers);
    const struct kn_grouping *grouping = &tiers->grouping;
    kn_pool_open();
    kn_holders_remove_failed();
    find_grouping(&tiers->grouping, node, parameters->oversubscribed);
    tiers->node = node;
    tiers->ticket = parameters->ticket;
    tiers->reserved_bytes = most_mapped(parameters, grouping);
    tiers->rounds.round_bytes = parameters->round_bytes;
    tiers->local_ranks = kn_allocate((size_t)grouping->size, sizeof *tiers->local_ranks);
    for (int position = 0; position < grouping->size; position++)
        tiers->local_ranks[position] = local_rank_of(node, grouping->member_at[position]);
    if (parameters->pool_buffers <= mappable_pool_buffers() &&
        reserve(tiers->reserved_bytes, is_blocking)) {
        if (kn_holders_join(&tiers->ticket)) {
            if (map_segments(tiers, parameters, is_blocking) == MPI_SUCCESS) {
                kn_reduction_plan_make(&tiers->plan, grouping, node);
                return tiers->segments[0];
            }
            kn_forget_fault();
            let_go(tiers);
        }
        unreserve(tiers->reserved_bytes, is_blocking);
    }
    free_tiers(tiers);
    return NULL;
}

void kn_segment_leave(struct kn_segment *segment)
{
    /* Callers read these after a call: it was incomplete, and the segment is not to be closed. */
    static _Atomic uint64_t first_call = 1, no_call;
    if (!segment || segment->has_left)
        return;
    struct kn_tiers *tiers = segment->tiers;
    if (!kn_is_forked_child) {
        own_holder(tiers)->abandoned_buffers =
            (uint16_t)(kn_loan_abandon(&segment->copy_buffers.loan) |
                       kn_rounds_abandon_loan(tiers));
        for (int tier = 0; tier < tiers->grouping.tier_count; tier++)
            kn_segment_announce_leaving(tiers->segments[tier]);
    }
    segment->has_left = true;
    segment->first_incomplete_call = &first_call;
    segment->first_unwanted_call = &no_call;
    let_go(tiers);
    unreserve(tiers->reserved_bytes, segment->is_blocking);
}

void kn_segment_destroy(struct kn_segment *segment)
{
    kn_segment_leave(segment);
    if (segment)
        free_tiers(segment->tiers);
}
