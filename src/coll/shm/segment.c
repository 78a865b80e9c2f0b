/* Waiting for other members, and the space in a member's copy buffer. */
#include "coll/shm/segment.h"

#include "base/caches.h"
#include "node/buffer_growth.h"
#include "node/dirty_lines.h"
#include "p2p/endpoints.h"
#include "p2p/request.h"

enum { LONG_CHUNK = 1 << 10 };

bool kn_segment_spin(struct kn_segment *segment, int index, const _Atomic uint64_t *word,
                     uint64_t wanted)
{
    for (int spins = segment->is_blocking && kn_may_spin() ? KN_SEGMENT_SPINS : 0; spins; spins--) {
        kn_relax();
        if (kn_segment_has_reached(word, wanted))
            return true;
    }
    segment->awaited_word = word;
    segment->awaited_value = wanted;
    atomic_store_explicit(&segment->own->wanted, wanted, memory_order_relaxed);
    atomic_store_explicit(&segment->own->awaited, index + 1, memory_order_relaxed);
    return false;
}

void kn_segment_stall(struct kn_segment *segment)
{
    static const _Atomic uint64_t always_zero;
    segment->awaited_word = &always_zero;
    segment->awaited_value = 1;
}

struct segment_wait {
    struct kn_task task;
    const struct kn_segment *segment;
    struct kn_request *request;
};

static bool complete_if_ready(struct kn_task *task)
{
    const struct segment_wait *wait = KN_CONTAINER(task, struct segment_wait, task);
    const bool is_ready = kn_segment_can_resume(wait->segment);
    if (is_ready)
        kn_request_complete(wait->request);
    else
        kn_task_enqueue(kn_held_endpoint(), task);
    return is_ready;
}

/* A thread that waits for a condition is woken by all progress on its endpoint, and one that waits
 * for a request only by that request. So the thread that polls watches the segment for this one. */
static KN_NOINLINE void wait_among_threads(const struct kn_segment *segment)
{
    static const struct kn_request_class plain;
    struct segment_wait wait = {{.run = complete_if_ready, .follows_peers = true},
                                segment,
                                kn_request_create(&plain, segment->group->comm, NULL)};
    kn_task_enqueue(kn_held_endpoint(), &wait.task);
    kn_request_finish(wait.request, NULL);
}

void kn_segment_wait(struct kn_segment *segment)
{
    if (kn_unlikely(atomic_load_explicit(&kn_threaded, memory_order_relaxed)))
        wait_among_threads(segment);
    else
        KN_WAIT_UNTIL(kn_segment_can_resume(segment));
    kn_segment_resume(segment);
}

void kn_segment_mark_incomplete(struct kn_segment *segment)
{
    _Atomic uint64_t *first = &segment->members[0].first_incomplete_call;
    const uint64_t call = segment->call + 1;
    for (uint64_t seen = 0; !atomic_compare_exchange_strong(first, &seen, call) && seen > call;)
        continue;
}

void kn_segment_skip_call(struct kn_segment *segment)
{
    segment->call++;
    kn_segment_finish(segment);
}

/* Only those that wait for this value are woken, or each call would make a system call for every
 * pair of members. A member writes both words before it announces a sleep: see node/sleep.h. */
void kn_segment_wake(const struct kn_segment *segment, uint64_t value)
{
    const struct kn_subgroup *group = segment->group;
    for (int index = 0; index < segment->size; index++) {
        const struct kn_segment_member *other = &segment->members[index];
        if (atomic_load_explicit(&other->awaited, memory_order_relaxed) == segment->me + 1 &&
            (int64_t)(value - atomic_load_explicit(&other->wanted, memory_order_relaxed)) >= 0)
            kn_shm_wake(kn_procs_at(&group->comm->peers, kn_subgroup_rank(group, index)));
    }
}

/* Whether every other member has read what comes before that chunk of that call. */
bool kn_segment_poll_readers(struct kn_segment *segment, uint64_t call, uint64_t chunk)
{
    if (call < segment->read_call || (call == segment->read_call && chunk <= segment->read_chunk))
        return true;
    const uint64_t wanted = kn_segment_position(call, chunk);
    uint64_t least_lead = UINT64_MAX;
    for (int index = 0; index < segment->size; index++) {
        const _Atomic uint64_t *position = &segment->members[index].position;
        if (index == segment->me)
            continue;
        if (!kn_segment_poll(segment, index, position, wanted))
            return false;
        const uint64_t lead = atomic_load_explicit(position, memory_order_acquire) - wanted;
        least_lead = KN_MIN(least_lead, lead);
    }
    segment->read_call = call + ((chunk + least_lead) >> 32);
    segment->read_chunk = (uint32_t)(chunk + least_lead);
    return true;
}

static size_t power_of_two_from(size_t bytes)
{
    return (size_t)2 << (63 - __builtin_clzll(KN_MAX(bytes, KN_CACHE_LINE) - 1));
}

static KN_COLD bool grow_copy_buffer(struct kn_segment *segment, size_t wanted)
{
    if (!kn_segment_poll_readers(segment, segment->call, 0))
        return false;
    segment->oldest = segment->stream_count;
    segment->capacity = power_of_two_from(KN_MAX(wanted, KN_MIN_COPY_BUFFER));
    if (segment->capacity > KN_MIN_COPY_BUFFER)
        kn_segment_map_buffer(segment, segment->me, segment->capacity);
    kn_buffer_populate(segment->views[segment->me].buffer, segment->capacity);
    return true;
}

/* A longer stream was measured to be faster without dirtying. */
static bool dirtying_pays(const struct kn_segment *segment, size_t bytes)
{
    return segment->size == 2 && !segment->oversubscribed && kn_dirtying_pays() &&
           bytes <= kn_caches()->per_core / 8;
}

/* For a stream whose lines are not dirtied. */
static bool larger_buffer_pays(const struct kn_segment *segment, size_t stride, size_t chunks)
{
    /* In a larger one, lines have left the readers' caches by the time that they are rewritten. */
    if (!segment->oversubscribed)
        return stride >= LONG_CHUNK;
    /* These members share their caches, but a larger one saves them switches of the CPU. */
    const enum kn_collective kind = kn_label_kind(segment->label);
    return (kind == KN_BCAST || kind == KN_SCATTER || kind == KN_ALLTOALLV) &&
           stride * chunks > segment->capacity;
}

/* A stride that divides the capacity keeps every chunk in one piece. */
static KN_NOINLINE bool open_copy_buffer(struct kn_segment *segment, size_t chunk_bytes,
                                         size_t chunks)
{
    const size_t stride = power_of_two_from(chunk_bytes);
    size_t wanted = KN_MIN(2 * KN_PIPELINE_DEPTH * stride * chunks,
                           (size_t)KN_PIPELINE_DEPTH * KN_MAX_CHUNK_BYTES);
    const bool wants_dirtying = dirtying_pays(segment, stride * chunks);
    if (wanted <= segment->capacity && !wants_dirtying &&
        larger_buffer_pays(segment, stride, chunks) &&
        segment->capacity < segment->copy_buffer_bytes &&
        kn_buffer_may_grow(segment->capacity, 0, segment->written))
        wanted = 2 * segment->capacity;
    if (kn_unlikely(wanted > segment->capacity) && !grow_copy_buffer(segment, wanted))
        return false;
    segment->written = (segment->written + stride - 1) & -stride;
    segment->streams[segment->stream_count++ % KN_SEGMENT_MAX_HEADERS] =
        (struct kn_written_stream){segment->call, segment->written, stride};
    if (segment->stream_count - segment->oldest > KN_SEGMENT_MAX_HEADERS)
        segment->oldest++;
    segment->where = (struct kn_stream_location){.buffer = (uint32_t)segment->me,
                                                 .start = (uint32_t)segment->written,
                                                 .stride = (uint32_t)stride,
                                                 .mask = (uint32_t)segment->capacity - 1,
                                                 .wants_dirtying = wants_dirtying};
    return true;
}

bool kn_segment_choose_buffer(struct kn_segment *segment, size_t chunk_bytes, size_t chunks)
{
    const size_t stride = KN_ROUND_UP(chunk_bytes, KN_CACHE_LINE);
    const unsigned held = segment->bounce_buffers;
    if (!held || stride * chunks > segment->bounce_bytes)
        return open_copy_buffer(segment, chunk_bytes, chunks);
    const unsigned bit = held & segment->latest_bounce ? segment->latest_bounce : held;
    segment->bounce_buffers &= ~bit;
    segment->where = (struct kn_stream_location){.buffer = 2 + (bit >> 1),
                                                 .stride = (uint32_t)stride,
                                                 .mask = (uint32_t)segment->bounce_bytes - 1,
                                                 .bounce = bit};
    return true;
}

/* Whether the bytes that passed through the copy buffer before `end` have been read. */
static bool is_read_up_to(struct kn_segment *segment, uint64_t end)
{
    while (segment->oldest + 1 < segment->stream_count &&
           segment->streams[(segment->oldest + 1) % KN_SEGMENT_MAX_HEADERS].start < end)
        segment->oldest++;
    const struct kn_written_stream *stream =
        &segment->streams[segment->oldest % KN_SEGMENT_MAX_HEADERS];
    if (stream->start >= end)
        return true;
    const uint64_t last_chunk = (end - stream->start - 1) >> __builtin_ctzll(stream->stride);
    return kn_segment_poll_readers(segment, stream->call, last_chunk + 1);
}

bool kn_segment_reserve_chunk(struct kn_segment *segment)
{
    const uint64_t end = segment->written + segment->where.stride;
    if (end > segment->capacity && !is_read_up_to(segment, end - segment->capacity))
        return false;
    segment->written = end;
    return true;
}

void kn_segment_prefetch(const struct kn_segment *segment)
{
    enum { MOST_BYTES = 8 << 10 };
    if (!segment->is_in_buffer || segment->where.bounce || segment->where.wants_dirtying ||
        segment->oversubscribed)
        return;
    const struct kn_written_stream *latest =
        &segment->streams[(segment->stream_count - 1) % KN_SEGMENT_MAX_HEADERS];
    const size_t bytes = segment->written - latest->start;
    const char *copy_buffer = segment->views[segment->me].buffer;
    for (size_t at = 0; bytes <= MOST_BYTES && at < bytes; at += KN_CACHE_LINE) {
        const char *line = copy_buffer + ((segment->written + at) & (segment->capacity - 1));
#ifdef __x86_64__
        /* The builtin asks only for a shared copy, unless built for a particular processor. */
        __asm__("prefetchw %0" : : "m"(*line));
#else
        __builtin_prefetch(line, 1);
#endif
    }
}
