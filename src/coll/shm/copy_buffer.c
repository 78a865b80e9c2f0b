#include "coll/shm/copy_buffer.h"

#include "base/caches.h"
#include "coll/shm/segment.h"
#include "node/buffer_growth.h"
#include "node/dirty_lines.h"
#include "wireup/wireup.h"

enum { LONG_CHUNK = 1 << 10, LEAST_CAPACITY = 16 << 10 };

static size_t power_of_two_from(size_t bytes)
{
    return (size_t)2 << (63 - __builtin_clzll(KN_MAX(bytes, KN_CACHE_LINE) - 1));
}

static struct kn_written_stream *stream_at(struct kn_copy_buffer *buffer, uint64_t number)
{
    return &buffer->streams[number % KN_SEGMENT_MAX_HEADERS];
}

/* Its streams have been read. */
static void resize(struct kn_copy_buffer *buffer, char *base, size_t capacity)
{
    buffer->oldest = buffer->stream_count;
    if (capacity > buffer->capacity)
        kn_buffer_populate(base, capacity);
    buffer->capacity = capacity;
}

static KN_COLD bool grow_small(struct kn_segment *segment, size_t wanted)
{
    struct kn_copy_buffers *buffers = &segment->copy_buffers;
    if (buffers->small.capacity && !kn_segment_poll_readers(segment, segment->call, 0))
        return false;
    KN_NEAR(buffers->numa_node, resize(&buffers->small, (char *)segment->members + buffers->offset,
                                       KN_MAX(wanted, LEAST_CAPACITY)));
    return true;
}

static bool is_read(const struct kn_loan *loan)
{
    struct kn_segment *segment = KN_CONTAINER(loan, struct kn_segment, copy_buffers.loan);
    struct kn_copy_buffer *buffer = &segment->copy_buffers.borrowed;
    return buffer->oldest == buffer->stream_count ||
           kn_segment_is_read(segment, stream_at(buffer, buffer->stream_count - 1)->call);
}

/* Any buffer that the loan has is in use, and has been read. It may end up with none. */
static KN_COLD void borrow(struct kn_segment *segment, size_t wanted)
{
    struct kn_copy_buffers *buffers = &segment->copy_buffers;
    struct kn_loan *loan = &buffers->loan;
    loan->is_read = is_read;
    if (loan->base && wanted > kn_pool_buffer_bytes(loan->number))
        kn_loan_end(loan);
    if (!loan->base && !kn_loan_begin(loan, wanted, buffers->pool_buffers) &&
        !kn_loan_begin(loan, 0, buffers->pool_buffers))
        return;
    /* Only more traffic brings another attempt at a large one. */
    if (wanted > kn_pool_buffer_bytes(loan->number))
        buffers->carried = 0;
    resize(&buffers->borrowed, loan->base, KN_MIN(wanted, kn_pool_buffer_bytes(loan->number)));
}

/* Says whether it need not wait. The loan is then in use, if it has a buffer. */
static bool fit_borrowed(struct kn_segment *segment, size_t wanted)
{
    struct kn_copy_buffers *buffers = &segment->copy_buffers;
    const size_t capacity = buffers->borrowed.capacity;
    if (kn_unlikely(wanted > capacity) && buffers->loan.base &&
        !kn_segment_poll_readers(segment, segment->call, 0))
        return false;
    if (kn_unlikely(!kn_loan_resume(&buffers->loan) || wanted > capacity))
        borrow(segment, KN_MAX(wanted, capacity));
    return true;
}

/* A longer stream was measured to be faster without dirtying. */
static bool dirtying_pays(const struct kn_segment *segment, size_t bytes)
{
    return segment->is_flat && segment->size == 2 && !segment->oversubscribed &&
           kn_dirtying_pays() && bytes <= kn_caches()->per_core / 8;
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
           stride * chunks > segment->copy_buffers.borrowed.capacity;
}

/* The capacity that a stream would best have: a power of two. */
static size_t wanted_capacity(struct kn_segment *segment, size_t stride, size_t chunks,
                              bool wants_dirtying)
{
    struct kn_copy_buffers *buffers = &segment->copy_buffers;
    const size_t wanted =
        KN_PIPELINE_DEPTH * power_of_two_from(KN_MIN(stride * chunks, KN_MAX_CHUNK_BYTES));
    if (wants_dirtying || !larger_buffer_pays(segment, stride, chunks))
        return wanted;
    const size_t capacity = KN_MAX(buffers->borrowed.capacity, LEAST_CAPACITY);
    buffers->carried += stride * chunks;
    const bool grows =
        capacity < buffers->largest && kn_buffer_may_grow(capacity, 0, buffers->carried);
    return KN_MAX(wanted, grows ? 2 * capacity : capacity);
}

/* A stride that divides the capacity keeps every chunk in one piece. */
static KN_NOINLINE bool open_copy_buffer(struct kn_segment *segment, size_t chunk_bytes,
                                         size_t chunks)
{
    struct kn_copy_buffers *buffers = &segment->copy_buffers;
    const size_t stride = power_of_two_from(chunk_bytes);
    const bool wants_dirtying = dirtying_pays(segment, stride * chunks);
    const size_t wanted = wanted_capacity(segment, stride, chunks, wants_dirtying);
    /* Among tiers, long data takes no streams. */
    const bool wants_loan = wanted > LEAST_CAPACITY && segment->is_flat;
    if (wants_loan && !fit_borrowed(segment, wanted))
        return false;
    const bool is_in_pool = wants_loan && buffers->loan.base;
    struct kn_copy_buffer *buffer = is_in_pool ? &buffers->borrowed : &buffers->small;
    const size_t needed = KN_MIN(power_of_two_from(stride * chunks), KN_MAX_CHUNK_BYTES);
    if (kn_unlikely(needed > buffer->capacity) && !grow_small(segment, needed))
        return false;
    buffer->written = (buffer->written + stride - 1) & -stride;
    *stream_at(buffer, buffer->stream_count++) =
        (struct kn_written_stream){segment->call, buffer->written, stride};
    if (buffer->stream_count - buffer->oldest > KN_SEGMENT_MAX_HEADERS)
        buffer->oldest++;
    segment->copy_buffer = buffer;
    segment->chunks = chunks;
    segment->depth = buffer->capacity >> __builtin_ctzll(stride);
    segment->where = (struct kn_stream_location){
        .buffer = is_in_pool ? kn_pool_buffer_name(kn_job.local_rank, buffers->loan.number)
                             : buffers->offset,
        .start = (uint32_t)buffer->written,
        .stride = (uint32_t)stride,
        .mask = (uint32_t)buffer->capacity - 1,
        .is_in_pool = is_in_pool,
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
    segment->depth = chunks;
    segment->where = (struct kn_stream_location){.buffer = segment->bounce_offset +
                                                           (bit >> 1) * segment->bounce_bytes,
                                                 .stride = (uint32_t)stride,
                                                 .mask = segment->bounce_bytes - 1,
                                                 .bounce = bit};
    return true;
}

/* Whether the bytes that passed through the copy buffer before `end` have been read. */
static bool is_read_up_to(struct kn_segment *segment, struct kn_copy_buffer *buffer, uint64_t end)
{
    while (buffer->oldest + 1 < buffer->stream_count &&
           stream_at(buffer, buffer->oldest + 1)->start < end)
        buffer->oldest++;
    const struct kn_written_stream *stream = stream_at(buffer, buffer->oldest);
    if (stream->start >= end)
        return true;
    const uint64_t last_chunk = (end - stream->start - 1) >> __builtin_ctzll(stream->stride);
    return kn_segment_poll_readers(segment, stream->call, last_chunk + 1);
}

bool kn_segment_reserve_chunk(struct kn_segment *segment)
{
    struct kn_copy_buffer *buffer = segment->copy_buffer;
    const uint64_t end = buffer->written + segment->where.stride;
    if (end > buffer->capacity && !is_read_up_to(segment, buffer, end - buffer->capacity))
        return false;
    buffer->written = end;
    return true;
}

void kn_segment_prefetch(struct kn_segment *segment)
{
    enum { MOST_BYTES = 8 << 10 };
    const struct kn_stream_location *where = &segment->where;
    if (!segment->is_in_buffer || where->bounce || where->wants_dirtying || segment->oversubscribed)
        return;
    const size_t bytes = segment->chunks * where->stride;
    const char *base = kn_segment_locate(segment, where, 0) - (where->start & where->mask);
    for (size_t at = 0; bytes <= MOST_BYTES && at < bytes; at += KN_CACHE_LINE) {
        const char *line = base + ((where->start + bytes + at) & where->mask);
#ifdef __x86_64__
        /* The builtin asks only for a shared copy, unless built for a particular processor. */
        __asm__("prefetchw %0" : : "m"(*line));
#else
        __builtin_prefetch(line, 1);
#endif
    }
}
