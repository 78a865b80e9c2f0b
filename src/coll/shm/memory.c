/* A segment's region begins with a head, which has the members' headers and their smallest copy
 * buffers. Then comes space for each copy buffer at its largest, for any bounce buffers, and for
 * the pair buffers of each pair. These take memory only as they are used, and address space only in
 * the members that use them. */
#include "coll/shm/memory.h"

#include <sys/resource.h>

#include "base/caches.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/memory.h"
#include "coll/shm/exchange_line.h"
#include "node/oversubscription.h"

/* Bounds the memory and the mappings of a program that keeps many communicators busy. Segments for
 * blocking calls count apart, so that many persistent requests cannot leave those without. */
enum { MAX_SEGMENTS = 64 };
static atomic_int segment_counts[2];

/* Under a limit on address space, all segments together may come to map this fraction of it. */
enum { ADDRESS_SPACE_FRACTION = 16 };
static atomic_size_t reserved_bytes;

/* All the pair buffers that one member holds take at most PAIR_BUFFER_BUDGET. */
enum {
    LARGEST_PAIR_BUFFER = 32 << 10,
    PAIR_BUFFER_BUDGET = 2 << 20,
    LARGEST_COPY_BUFFER = 2 << 20
};
enum { LEAST_GROWN_COPY_BUFFER = KN_PIPELINE_DEPTH * KN_MAX_CHUNK_BYTES };

struct segment_head {
    _Atomic int leavers;
    struct kn_exchange_line exchange_line;
    struct kn_segment_member members[];
};

static size_t members_bytes(int size)
{
    return kn_whole_pages(sizeof(struct segment_head) +
                          (size_t)size * sizeof(struct kn_segment_member));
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

/* A bounce buffer gets the space of a copy buffer, so that one rule places both. */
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

/* Whether that many segments of one kind, and that much address space, are within the limits. */
static bool are_within_limits(int segments, size_t bytes)
{
    struct rlimit limit;
    return segments <= MAX_SEGMENTS && getrlimit(RLIMIT_AS, &limit) == 0 &&
           bytes <= limit.rlim_cur / ADDRESS_SPACE_FRACTION;
}

/* Only an estimate, since other threads may reserve meanwhile. */
static bool would_fit(int size, size_t copy_buffer_bytes, bool is_blocking)
{
    return are_within_limits(segment_counts[is_blocking] + 1,
                             reserved_bytes + most_mapped(size, copy_buffer_bytes));
}

static void unreserve(size_t bytes, bool is_blocking)
{
    segment_counts[is_blocking]--;
    reserved_bytes -= bytes;
}

static bool reserve(size_t bytes, bool is_blocking)
{
    const int segments = atomic_fetch_add(&segment_counts[is_blocking], 1) + 1;
    if (are_within_limits(segments, atomic_fetch_add(&reserved_bytes, bytes) + bytes))
        return true;
    unreserve(bytes, is_blocking);
    return false;
}

struct kn_segment_parameters kn_segment_allocate(int size, bool is_blocking)
{
    size_t bytes = LEAST_GROWN_COPY_BUFFER;
    while (bytes <= kn_caches()->per_core && bytes < LARGEST_COPY_BUFFER &&
           would_fit(size, 2 * bytes, is_blocking))
        bytes *= 2;
    struct kn_segment_parameters parameters = {.copy_buffer_bytes = bytes,
                                               .oversubscribed = kn_is_oversubscribed(),
                                               .cpus = (uint32_t)KN_MAX(kn_node_cpus(), 1)};
    if (would_fit(size, bytes, is_blocking) &&
        kn_region_allocate(region_bytes(size, bytes), &parameters.name) != MPI_SUCCESS)
        kn_forget_fault();
    return parameters;
}

/* A power of two. Few stay in the caches; many let a member do more each time that it has a CPU. */
static uint64_t headers_in_use(bool oversubscribed)
{
    return oversubscribed ? KN_SEGMENT_MAX_HEADERS : KN_SEGMENT_MAX_HEADERS / 4;
}

/* A larger one would not stay in a core's cache, which oversubscribed members share with others. */
static size_t bounce_bytes(int size, const struct kn_segment_parameters *parameters)
{
    if (size != 2)
        return 0;
    return parameters->oversubscribed ? KN_MAX_CHUNK_BYTES : parameters->copy_buffer_bytes / 4;
}

struct kn_segment *kn_segment_attach(const struct kn_segment_parameters *parameters,
                                     const struct kn_subgroup *node, bool is_blocking)
{
    const int size = node->ranks.size;
    const size_t address_space = most_mapped(size, parameters->copy_buffer_bytes);
    if (!reserve(address_space, is_blocking))
        return NULL;
    struct kn_region region;
    if (kn_region_attach(parameters->name, head_bytes(size), &region) != MPI_SUCCESS) {
        kn_forget_fault();
        unreserve(address_space, is_blocking);
        return NULL;
    }
    struct segment_head *head = region.base;
    const bool has_line = size == 2 && !parameters->oversubscribed && is_blocking;
    struct kn_segment *segment =
        kn_allocate_aligned(sizeof *segment + (size_t)buffer_count(size) * sizeof *segment->views);
    *segment = (struct kn_segment){.members = head->members,
                                   .own = &head->members[node->me],
                                   .read_call = 1,
                                   .lead = headers_in_use(parameters->oversubscribed) - 1,
                                   .size = size,
                                   .me = node->me,
                                   .is_blocking = is_blocking,
                                   .oversubscribed = parameters->oversubscribed,
                                   .cpus = parameters->cpus,
                                   .copy_buffer_bytes = parameters->copy_buffer_bytes,
                                   .bounce_buffers = size == 2 ? 1U << node->me : 0,
                                   .bounce_bytes = bounce_bytes(size, parameters),
                                   .pair_buffer_bytes = pair_buffer_bytes(size),
                                   .exchange_line = has_line ? &head->exchange_line : NULL,
                                   .group = node,
                                   .head = region};
    char *buffer = (char *)head + members_bytes(size);
    for (int index = 0; index < size; index++, buffer += kn_whole_pages(KN_MIN_COPY_BUFFER))
        segment->views[index] =
            (struct kn_segment_view){buffer, .buffer_bytes = KN_MIN_COPY_BUFFER};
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

void kn_segment_map_pair_buffers(struct kn_segment *segment, int index)
{
    const size_t offset = pair_offset(segment->size, segment->copy_buffer_bytes,
                                      KN_MIN(index, segment->me), KN_MAX(index, segment->me));
    segment->views[index].pair_buffers = map_part(segment, offset, pair_bytes(segment->size));
}

static void detach(struct kn_segment *segment)
{
    for (int i = 0; i < buffer_count(segment->size); i++) {
        unmap_buffer(&segment->views[i]);
        unmap_part(segment->views[i].pair_buffers, pair_bytes(segment->size));
    }
    kn_region_detach(&segment->head, false);
    unreserve(most_mapped(segment->size, segment->copy_buffer_bytes), segment->is_blocking);
    free(segment);
}

void kn_segment_abandon(struct kn_segment *segment, const struct kn_segment_parameters *parameters,
                        const struct kn_subgroup *node)
{
    if (segment)
        detach(segment);
    if (node->me == 0 && parameters->name)
        kn_region_free(parameters->name,
                       region_bytes(node->ranks.size, parameters->copy_buffer_bytes));
}

void kn_segment_destroy(struct kn_segment *segment)
{
    if (!segment)
        return;
    struct segment_head *head = segment->head.base;
    /* The last to leave frees the memory, after all the others' reading. */
    if (!kn_is_forked_child &&
        atomic_fetch_add_explicit(&head->leavers, 1, memory_order_acq_rel) == segment->size - 1)
        kn_region_free(segment->head.name, region_bytes(segment->size, segment->copy_buffer_bytes));
    detach(segment);
}
