#include "coll/shm/segment.h"

#include "base/caches.h"
#include "node/buffer_growth.h"
#include "node/dirty_lines.h"

enum { LONG_CHUNK = 1 << 10 };

void kn_segment_wait(struct kn_segment *segment, int member_index, const _Atomic uint64_t *word,
                     uint64_t wanted)
{
    for (int spins = kn_may_spin() ? KN_SEGMENT_SPINS : 0; spins; spins--) {
        kn_relax();
        if (kn_segment_has_reached(word, wanted))
            return;
    }
    atomic_store_explicit(&segment->own->wanted, wanted, memory_order_relaxed);
    atomic_store_explicit(&segment->own->awaited, member_index + 1, memory_order_relaxed);
    KN_WAIT_UNTIL(kn_segment_has_reached(word, wanted));
    atomic_store_explicit(&segment->own->awaited, 0, memory_order_relaxed);
}

void kn_segment_stall(void)
{
    for (;;)
        KN_WAIT_UNTIL(false);
}

/* Waking every sleeper at every arrival would cost the square of their number. A sleeper has
 * written both words before its grace began: see node/sleep.h. */
void kn_segment_wake(const struct kn_segment *segment, uint64_t value)
{
    const struct kn_subgroup *group = segment->group;
    for (int member_index = 0; member_index < segment->size; member_index++) {
        const struct kn_segment_member *other = &segment->members[member_index];
        if (atomic_load_explicit(&other->awaited, memory_order_relaxed) == segment->me + 1 &&
            (int64_t)(value - atomic_load_explicit(&other->wanted, memory_order_relaxed)) >= 0)
            kn_shm_wake(kn_procs_at(&group->comm->peers, kn_subgroup_rank(group, member_index)));
    }
}

void kn_segment_wait_for_readers(struct kn_segment *segment, uint64_t call, uint64_t chunk)
{
    if (call < segment->clear_call ||
        (call == segment->clear_call && chunk <= segment->clear_chunk))
        return;
    const uint64_t wanted = kn_segment_position(call, chunk);
    uint64_t least_lead = UINT64_MAX;
    for (int member_index = 0; member_index < segment->size; member_index++) {
        const _Atomic uint64_t *position = &segment->members[member_index].position;
        if (member_index == segment->me)
            continue;
        if (!kn_segment_has_reached(position, wanted))
            kn_segment_wait(segment, member_index, position, wanted);
        const uint64_t lead = atomic_load_explicit(position, memory_order_acquire) - wanted;
        least_lead = KN_MIN(least_lead, lead);
    }
    segment->clear_call = call + ((chunk + least_lead) >> 32);
    segment->clear_chunk = (uint32_t)(chunk + least_lead);
}

static size_t power_of_two_from(size_t bytes)
{
    return (size_t)2 << (63 - __builtin_clzll(KN_MAX(bytes, KN_CACHE_LINE) - 1));
}

static KN_COLD void grow_copy_buffer(struct kn_segment *segment, size_t wanted)
{
    kn_segment_wait_for_readers(segment, segment->call, 0);
    segment->oldest = segment->stream_count;
    segment->capacity = power_of_two_from(KN_MAX(wanted, KN_MIN_COPY_BUFFER));
    if (segment->capacity > KN_MIN_COPY_BUFFER)
        kn_segment_map_buffer(segment, segment->me, segment->capacity);
    kn_buffer_populate(segment->views[segment->me].buffer, segment->capacity);
}

/* A longer stream was measured to be quicker without. */
static bool suits_dirtying(const struct kn_segment *segment, size_t bytes)
{
    return segment->size == 2 && !segment->oversubscribed && kn_dirtying_pays() &&
           bytes <= kn_caches()->per_core / 8;
}

/* Whether a stream without marks would be quicker in a larger copy buffer. */
static bool is_cramped(const struct kn_segment *segment, size_t stride, size_t chunks)
{
    /* Its lines would have left the readers' caches by the time that they are rewritten. */
    if (!segment->oversubscribed)
        return stride >= LONG_CHUNK;
    /* These share their caches. But the writer and its readers would wait less for turns. */
    const enum kn_collective kind = kn_label_kind(segment->label);
    return (kind == KN_BCAST || kind == KN_SCATTER || kind == KN_ALLTOALLV) &&
           stride * chunks > segment->capacity;
}

/* A stride that divides the capacity keeps every round in one piece. */
static KN_NOINLINE void open_copy_buffer(struct kn_segment *segment, size_t chunk_bytes,
                                         size_t chunks)
{
    const size_t stride = power_of_two_from(chunk_bytes);
    const size_t wanted = KN_MIN(2 * KN_PIPELINE_DEPTH * stride * chunks,
                                 (size_t)KN_PIPELINE_DEPTH * KN_MAX_CHUNK_BYTES);
    const bool wants_dirtying = suits_dirtying(segment, stride * chunks);
    if (kn_unlikely(wanted > segment->capacity))
        grow_copy_buffer(segment, wanted);
    else if (!wants_dirtying && is_cramped(segment, stride, chunks) &&
             segment->capacity < segment->copy_buffer_bytes &&
             kn_buffer_may_grow(segment->capacity, 0, segment->written))
        grow_copy_buffer(segment, 2 * segment->capacity);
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
}

void kn_segment_choose_buffer(struct kn_segment *segment, size_t chunk_bytes, size_t chunks)
{
    const size_t stride = KN_ROUND_UP(chunk_bytes, KN_CACHE_LINE);
    if (!segment->bounce_buffers || stride * chunks > segment->bounce_bytes) {
        open_copy_buffer(segment, chunk_bytes, chunks);
        return;
    }
    const unsigned bit =
        segment->bounce_buffers & segment->warmest ? segment->warmest : segment->bounce_buffers;
    segment->bounce_buffers &= ~bit;
    segment->where = (struct kn_stream_location){.buffer = 2 + (bit >> 1),
                                                 .stride = (uint32_t)stride,
                                                 .mask = (uint32_t)segment->bounce_bytes - 1,
                                                 .bounce = bit};
}

/* Waits until the bytes that passed through the copy buffer before `end` have been read. */
static void reclaim(struct kn_segment *segment, uint64_t end)
{
    while (segment->oldest + 1 < segment->stream_count &&
           segment->streams[(segment->oldest + 1) % KN_SEGMENT_MAX_HEADERS].start < end)
        segment->oldest++;
    const struct kn_written_stream *stream =
        &segment->streams[segment->oldest % KN_SEGMENT_MAX_HEADERS];
    if (stream->start < end)
        kn_segment_wait_for_readers(segment, stream->call,
                                    ((end - stream->start - 1) >> __builtin_ctzll(stream->stride)) +
                                        1);
}

void kn_segment_reserve_chunk(struct kn_segment *segment)
{
    segment->written += segment->where.stride;
    if (segment->written > segment->capacity)
        reclaim(segment, segment->written - segment->capacity);
}

void kn_segment_prefetch(const struct kn_segment *segment)
{
    enum { MOST_BYTES = 8 << 10 };
    if (!segment->is_elsewhere || segment->where.bounce || segment->where.wants_dirtying ||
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
