/* Making, mapping and ending a segment. Its region holds a head with the members and the smallest
 * copy buffers, then room for each copy buffer at its largest, any bounce buffers, and the pair
 * buffers of each pair. They take memory only as they are used, and address space only in the
 * members that use them. */
#include <sys/resource.h>

#include "base/caches.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/memory.h"
#include "coll/reduction.h"
#include "coll/shm/exchange_line.h"

/* Bounds the memory and the mappings of a program that keeps many communicators busy. */
enum { MOST_SEGMENTS = 64 };
static int segments;

/* Under a limit on address space, all segments together may come to map this fraction of it. */
enum { ADDRESS_SPACE_FRACTION = 16 };
static size_t promised_bytes;

/* All the pair buffers that one member holds take at most TRAY_BUDGET. */
enum {
    LARGEST_PAIR_BUFFER = 32 << 10,
    PAIR_BUFFER_BUDGET = 2 << 20,
    LARGEST_COPY_BUFFER = 2 << 20
};
enum { LEAST_GROWN_COPY_BUFFER = KN_PIPELINE_DEPTH * KN_MAX_CHUNK_BYTES };

enum { NUMBERS = (1 << (KN_HEADER_LABEL_BITS - KN_KIND_BITS)) / KN_SEGMENT_MAX_MEMBERS };

struct head {
    _Atomic int leavers;
    struct kn_exchange_line exchange_line;
    struct kn_segment_member members[];
};

static size_t members_bytes(int size)
{
    return kn_whole_pages(sizeof(struct head) + (size_t)size * sizeof(struct kn_segment_member));
}

static size_t head_bytes(int size)
{
    return members_bytes(size) + (size_t)size * kn_whole_pages(KN_MIN_COPY_BUFFER);
}

static size_t pair_buffer_bytes(int size)
{
    size_t bytes = LARGEST_PAIR_BUFFER;
    while (bytes * KN_PAIR_BUFFERS * (size_t)size > PAIR_BUFFER_BUDGET)
        bytes /= 2;
    return bytes;
}

static size_t pair_bytes(int size)
{
    return kn_whole_pages(pair_buffer_bytes(size) * 2 * KN_PAIR_BUFFERS);
}

/* A bounce buffer gets the room of an copy buffer, so that one rule places both. */
static int buffer_count(int size)
{
    return size + (size == 2 ? KN_SEGMENT_BOUNCE_BUFFERS : 0);
}

static size_t buffer_offset(int size, size_t copy_buffer_bytes, int buffer)
{
    return head_bytes(size) + (size_t)buffer * copy_buffer_bytes;
}

/* Of the pair buffers of the members `low` and `high`. For 0 and the size, it is the region's end.
 */
static size_t pair_offset(int size, size_t copy_buffer_bytes, int low, int high)
{
    return buffer_offset(size, copy_buffer_bytes, buffer_count(size)) +
           (size_t)(high * (high - 1) / 2 + low) * pair_bytes(size);
}

static size_t region_bytes(int size, size_t copy_buffer_bytes)
{
    return pair_offset(size, copy_buffer_bytes, 0, size);
}

static size_t most_mapped(int size, size_t copy_buffer_bytes)
{
    return buffer_offset(size, copy_buffer_bytes, buffer_count(size)) +
           (size_t)(size - 1) * pair_bytes(size);
}

static bool can_afford(int size, size_t copy_buffer_bytes)
{
    struct rlimit limit;
    return segments < MOST_SEGMENTS && getrlimit(RLIMIT_AS, &limit) == 0 &&
           promised_bytes + most_mapped(size, copy_buffer_bytes) <=
               limit.rlim_cur / ADDRESS_SPACE_FRACTION;
}

static size_t choose_copy_buffer_bytes(int size)
{
    size_t bytes = LEAST_GROWN_COPY_BUFFER;
    while (bytes <= kn_caches()->per_core && bytes < LARGEST_COPY_BUFFER &&
           can_afford(size, 2 * bytes))
        bytes *= 2;
    return bytes;
}

/* A power of two. Few stay in the caches; many let a member do more in its turn on a CPU. */
static uint64_t headers(bool oversubscribed)
{
    return oversubscribed ? KN_SEGMENT_MAX_HEADERS : KN_SEGMENT_MAX_HEADERS / 4;
}

enum vote { HAS_MAPPED = 1, MAKES_EVERY_CALL = 2 };

/* The votes that all members give. */
static int common_votes(struct kn_executor *exec, const struct kn_subgroup *node, int votes)
{
    const struct kn_reduction all = {kn_op_named(MPI_BAND), kn_type_named(MPI_INT), 1, &votes,
                                     &votes};
    kn_subgroup_allreduce(exec, node, &all);
    return votes;
}

/* What the first member decides. */
struct offer {
    uint64_t name, copy_buffer_bytes;
    uint32_t oversubscribed, cpus;
    /* Filled in by all. */
    int64_t votes;
};

/* A larger one would not stay in a core's cache, which oversubscribed members share with others. */
static size_t bounce_bytes(int size, const struct offer *offer)
{
    if (size != 2)
        return 0;
    return offer->oversubscribed ? KN_MAX_CHUNK_BYTES : offer->copy_buffer_bytes / 4;
}

/* Leaves `head` empty for all members if any of them cannot have it. */
static struct offer share_region(struct kn_comm *comm, const struct kn_subgroup *node,
                                 struct kn_region *head)
{
    const int size = node->ranks.size;
    struct offer offer = {0};
    if (node->me == 0) {
        offer.oversubscribed = kn_is_oversubscribed();
        offer.cpus = (uint32_t)KN_MAX(kn_node_cpus(), 1);
        offer.copy_buffer_bytes = choose_copy_buffer_bytes(size);
        if (can_afford(size, offer.copy_buffer_bytes))
            kn_region_allocate(region_bytes(size, offer.copy_buffer_bytes), &offer.name);
    }
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, KN_BLOCKING_FORM, KN_SEGMENT_SETUP, 0);
    kn_subgroup_bcast(&exec, node, kn_data_bytes(&offer, sizeof offer), 0);
    if (offer.name && can_afford(size, offer.copy_buffer_bytes))
        kn_region_attach(offer.name, head_bytes(size), head);
    if (offer.name)
        offer.votes = common_votes(&exec, node,
                                   (head->base ? HAS_MAPPED : 0) |
                                       (kn_front_end.has_lax_counts ? 0 : MAKES_EVERY_CALL));
    if (offer.name && !(offer.votes & HAS_MAPPED)) {
        kn_region_detach(head, false);
        if (node->me == 0)
            kn_region_free(offer.name, region_bytes(size, offer.copy_buffer_bytes));
    }
    kn_exec_end(&exec);
    return offer;
}

struct kn_segment *kn_segment_create(struct kn_comm *comm, const struct kn_subgroup *node)
{
    const int size = node->ranks.size;
    if (size < 2 || size > KN_SEGMENT_MAX_MEMBERS ||
        !kn_shm_reaches(kn_procs_at(&comm->base.peers, kn_subgroup_rank(node, !node->me))))
        return NULL;
    struct kn_region region = {0};
    const struct offer offer = share_region(comm, node, &region);
    if (!region.base) {
        /* Messages serve instead. */
        kn_forget_fault();
        return NULL;
    }
    struct head *head = region.base;
    struct kn_segment *segment =
        kn_allocate(1, sizeof *segment + (size_t)buffer_count(size) * sizeof *segment->views);
    *segment = (struct kn_segment){
        .members = head->members,
        .own = &head->members[node->me],
        .comm = comm,
        .number_mask = offer.votes & MAKES_EVERY_CALL ? NUMBERS - 1 : 0,
        .clear_call = 1,
        .lead = headers(offer.oversubscribed) - 1,
        .size = size,
        .me = node->me,
        .oversubscribed = offer.oversubscribed,
        .cpus = offer.cpus,
        .copy_buffer_bytes = offer.copy_buffer_bytes,
        .bounce_buffers = size == 2 ? 1U << node->me : 0,
        .bounce_bytes = bounce_bytes(size, &offer),
        .pair_buffer_bytes = pair_buffer_bytes(size),
        .exchange_line = size == 2 && !offer.oversubscribed ? &head->exchange_line : NULL,
        .group = node,
        .head = region};
    char *copy_buffer = (char *)head + members_bytes(size);
    for (int member_index = 0; member_index < size;
         member_index++, copy_buffer += kn_whole_pages(KN_MIN_COPY_BUFFER))
        segment->views[member_index] =
            (struct kn_segment_view){copy_buffer, .buffer_bytes = KN_MIN_COPY_BUFFER};
    segments++;
    promised_bytes += most_mapped(size, offer.copy_buffer_bytes);
    return segment;
}

static char *map_part(const struct kn_segment *segment, size_t offset, size_t bytes)
{
    struct kn_region part;
    if (kn_region_attach(segment->head.name + offset, bytes, &part) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
    return part.base;
}

static void unmap_part(char *base, size_t bytes)
{
    kn_region_detach(&(struct kn_region){base, bytes, 0}, false);
}

static void unmap_buffer(const struct kn_segment_view *view)
{
    if (view->buffer_bytes > KN_MIN_COPY_BUFFER)
        unmap_part(view->buffer, view->buffer_bytes);
}

void kn_segment_map_buffer(struct kn_segment *segment, int buffer, size_t bytes)
{
    struct kn_segment_view *view = &segment->views[buffer];
    unmap_buffer(view);
    view->buffer =
        map_part(segment, buffer_offset(segment->size, segment->copy_buffer_bytes, buffer), bytes);
    view->buffer_bytes = bytes;
}

void kn_segment_map_pair_buffers(struct kn_segment *segment, int member_index)
{
    const size_t offset =
        pair_offset(segment->size, segment->copy_buffer_bytes, KN_MIN(member_index, segment->me),
                    KN_MAX(member_index, segment->me));
    segment->views[member_index].pair_buffers =
        map_part(segment, offset, pair_bytes(segment->size));
}

void kn_segment_destroy(struct kn_segment *segment)
{
    if (!segment)
        return;
    const int size = segment->size;
    for (int i = 0; i < buffer_count(size); i++) {
        unmap_buffer(&segment->views[i]);
        unmap_part(segment->views[i].pair_buffers, pair_bytes(size));
    }
    struct head *head = segment->head.base;
    /* The last to leave frees the memory, after all the others' reading. */
    if (!kn_is_forked_child &&
        atomic_fetch_add_explicit(&head->leavers, 1, memory_order_acq_rel) == size - 1)
        kn_region_free(segment->head.name, region_bytes(size, segment->copy_buffer_bytes));
    kn_region_detach(&segment->head, false);
    segments--;
    promised_bytes -= most_mapped(size, segment->copy_buffer_bytes);
    free(segment);
}
