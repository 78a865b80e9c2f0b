/* A segment: memory through which the ranks of a communicator that share a node run blocking
 * collectives without messages.
 *
 * Every member takes part in every call, in the same order. In a call a member may write one
 * stream, which any others may read. A stream is announced by a header of one cache line, which
 * holds it too if it is short. A longer one passes in rounds through the writer's copy buffer, a
 * ring. Each member shows how far it has read, and writers look at that only when they lack room.
 *
 * Writing a cache line that another core has just read costs more than the copy itself. So where
 * two members send each other equal amounts, the rounds pass through the pair buffers of that pair
 * instead: each fills the pair buffer that it emptied last. Likewise each member of a segment for
 * two begins with a bounce buffer, which takes a whole stream in place of the copy buffer and then
 * belongs to the reader. There the reader may also mark the lines of a short stream in the copy
 * buffer: see node/dirty_lines.h.
 *
 * A member maps the others' copy buffers and pair buffers only as it first uses them, and only as
 * far as they have grown.
 *
 * A reader may leave a call at any point, so ranks that disagree on a length stay in step. */
#pragma once

#include "coll/label.h"
#include "coll/subgroup.h"
#include "node/adaptive_copy.h"
#include "node/node.h"
#include "node/region.h"
#include "p2p/progress.h"

enum {
    KN_SEGMENT_MAX_MEMBERS = 256,
    KN_SEGMENT_MAX_HEADERS = 128,
    /* An copy buffer holds at least this many rounds. */
    KN_PIPELINE_DEPTH = 4,
    KN_MAX_CHUNK_BYTES = 64 << 10,
    KN_MIN_COPY_BUFFER = 16 << 10,
    KN_INLINE_BYTES = 48,
    KN_HEADER_LABEL_BITS = 20,
    /* How many pair buffers a member holds for each other. */
    KN_PAIR_BUFFERS = 2,
    KN_SEGMENT_BOUNCE_BUFFERS = 2,
    /* Spins: a few microseconds, for which all other progress can wait. */
    KN_SEGMENT_SPINS = 128,
};

/* Round r of a stream lies at (start + r * stride) & mask in a buffer. */
struct kn_stream_location {
    /* A member for its copy buffer; the bounce buffers follow the members. */
    uint32_t buffer;
    uint32_t start, stride, mask;
    /* The bounce buffer's bit, or 0 for an copy buffer. */
    uint32_t bounce;
    bool wants_dirtying;
};

struct kn_stream_header {
    /* Written last. */
    _Alignas(KN_CACHE_LINE) _Atomic uint64_t call;
    /* The length on which writer and reader must agree. */
    uint64_t declared : 63 - KN_HEADER_LABEL_BITS, is_elsewhere : 1, label : KN_HEADER_LABEL_BITS;
    union {
        char payload[KN_INLINE_BYTES];
        struct {
            _Atomic uint64_t chunks;
            struct kn_stream_location where;
            /* In a reduction by shares: how the writer cuts the vector. */
            uint64_t division;
        } stream;
    };
};

struct kn_segment_member {
    /* See kn_segment_position(). */
    KN_APART _Atomic uint64_t position;
    /* If this member may be asleep: 1 more than the member that it waits for, and the count. */
    KN_APART _Atomic int awaited;
    _Atomic uint64_t wanted;
    KN_APART struct kn_stream_header headers[KN_SEGMENT_MAX_HEADERS];
};

/* What a member has mapped of an copy buffer or a bounce buffer, and of the pair buffers that it
 * shares with a member. */
struct kn_segment_view {
    char *buffer, *pair_buffers;
    size_t buffer_bytes;
};

struct kn_segment {
    struct kn_segment_member *members, *own;
    const struct kn_comm *comm;
    /* Calls count from 1. */
    uint64_t call;
    /* The mask keeps what fits of the call's number in the communicator. It is 0 if any member's
     * ABI lets it leave out calls. */
    unsigned label, number_mask;
    /* As last seen, every other member has read what comes before this round of this call. */
    uint64_t clear_call, clear_chunk;
    /* How many calls a writer may be ahead of the slowest member: one less than the headers in use.
     */
    uint64_t lead;
    int size, me;
    /* Whether members take turns on CPUs, and how many the node has. All hold the same opinion. */
    bool oversubscribed;
    unsigned cpus;

    /* The stream that is being written. */
    uint64_t declared;
    bool is_elsewhere;
    struct kn_stream_location where;

    /* The bits of the bounce buffers that this member holds, and of the one that came last. */
    unsigned bounce_buffers, warmest;
    size_t bounce_bytes;

    /* What an copy buffer may grow to, and what this member's has grown to: powers of two. */
    size_t copy_buffer_bytes, capacity;
    /* Bytes that have passed through the copy buffer. */
    uint64_t written;
    /* The latest streams in the copy buffer; those before `oldest` are known to be overwritten. */
    struct kn_written_stream {
        uint64_t call, start;
        size_t stride;
    } streams[KN_SEGMENT_MAX_HEADERS];
    uint64_t stream_count, oldest;
    struct kn_copy_costs copy_costs;

    size_t pair_buffer_bytes;
    /* The rounds that earlier calls have passed through this member's pair buffers. */
    size_t pair_buffer_chunks;

    /* NULL unless there are two members, each with a CPU. */
    struct kn_exchange_line *exchange_line;
    unsigned exchange_line_calls;

    const struct kn_subgroup *group;
    /* The start of the segment's region, which is always mapped. */
    struct kn_region head;
    struct kn_segment_view views[];
};

/* Collective over `node`, which must outlive the segment. Gives all members a segment, or none. */
struct kn_segment *kn_segment_create(struct kn_comm *comm, const struct kn_subgroup *node);
void kn_segment_destroy(struct kn_segment *segment);

/* After a call that wrote a short stream: takes back the lines that the next will need, while
 * nobody waits for them. */
void kn_segment_prefetch(const struct kn_segment *segment);

/* The slow halves of the functions below. */
void kn_segment_wait(struct kn_segment *segment, int member_index, const _Atomic uint64_t *word,
                     uint64_t wanted);
void kn_segment_wait_for_readers(struct kn_segment *segment, uint64_t call, uint64_t chunk);
/* Waits as for a message that is never sent. */
KN_COLD _Noreturn void kn_segment_stall(void);
KN_NOINLINE void kn_segment_wake(const struct kn_segment *segment, uint64_t value);
void kn_segment_choose_buffer(struct kn_segment *segment, size_t chunk_bytes, size_t chunks);
void kn_segment_reserve_chunk(struct kn_segment *segment);
/* A failure to map ends the job. */
KN_NOINLINE void kn_segment_map_buffer(struct kn_segment *segment, int buffer, size_t bytes);
KN_NOINLINE void kn_segment_map_pair_buffers(struct kn_segment *segment, int member_index);

/* The next round that a member may still read. It wraps, but members are never far apart. */
KN_INLINE uint64_t kn_segment_position(uint64_t call, uint64_t chunk)
{
    return (call << 32) + chunk;
}

/* Pairs with the release in kn_segment_signal(). */
KN_INLINE bool kn_segment_has_reached(const _Atomic uint64_t *word, uint64_t wanted)
{
    return (int64_t)(atomic_load_explicit(word, memory_order_acquire) - wanted) >= 0;
}

KN_INLINE void kn_segment_signal(const struct kn_segment *segment, _Atomic uint64_t *word,
                                 uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
    if (kn_unlikely(kn_shm_anyone_sleeps()))
        kn_segment_wake(segment, value);
}

KN_INLINE void kn_segment_begin(struct kn_segment *segment, enum kn_collective kind, int root)
{
    const unsigned number = segment->comm->blocking_calls & segment->number_mask;
    segment->label = kn_label(kind, number * KN_SEGMENT_MAX_MEMBERS + (unsigned)root);
    /* A rank that never had to wait here would leave its messages unattended for good. */
    if (kn_unlikely(++segment->call % 32 == 0))
        kn_progress();
}

/* This member will read no round before that one again. */
KN_INLINE void kn_segment_release(struct kn_segment *segment, size_t chunk)
{
    kn_segment_signal(segment, &segment->own->position, kn_segment_position(segment->call, chunk));
}

/* This member will read nothing more in this call. It may go on writing. */
KN_INLINE void kn_segment_finish(struct kn_segment *segment)
{
    kn_segment_signal(segment, &segment->own->position, kn_segment_position(segment->call + 1, 0));
}

KN_INLINE struct kn_stream_header *kn_segment_header(const struct kn_segment *segment,
                                                     struct kn_segment_member *member_index)
{
    return &member_index->headers[segment->call & segment->lead];
}

/* Begins this member's stream, before it reads any other in this call. Each round is then claimed,
 * filled and published, in order. Only on a segment for more than two may the writer read it back.
 */
KN_INLINE void kn_segment_open(struct kn_segment *segment, size_t declared, size_t chunk_bytes,
                               size_t chunks)
{
    if (kn_unlikely(segment->call > segment->clear_call + segment->lead))
        kn_segment_wait_for_readers(segment, segment->call - segment->lead, 0);
    segment->declared = declared;
    segment->is_elsewhere = chunks > 1 || chunk_bytes > KN_INLINE_BYTES;
    if (segment->is_elsewhere)
        kn_segment_choose_buffer(segment, chunk_bytes, chunks);
}

KN_INLINE char *kn_segment_locate(struct kn_segment *segment,
                                  const struct kn_stream_location *where, size_t chunk)
{
    const struct kn_segment_view *view = &segment->views[where->buffer];
    if (kn_unlikely(where->mask >= view->buffer_bytes))
        kn_segment_map_buffer(segment, (int)where->buffer, (size_t)where->mask + 1);
    return view->buffer + ((where->start + chunk * where->stride) & where->mask);
}

/* Waits until every member has released the round KN_PIPELINE_DEPTH before, at worst. */
KN_INLINE char *kn_segment_claim(struct kn_segment *segment, size_t chunk)
{
    if (!segment->is_elsewhere)
        return kn_segment_header(segment, segment->own)->payload;
    if (!segment->where.bounce)
        kn_segment_reserve_chunk(segment);
    return kn_segment_locate(segment, &segment->where, chunk);
}

/* As kn_data_read(), into a round that was claimed. */
KN_INLINE void kn_segment_fill(struct kn_segment *segment, const struct kn_data *data,
                               size_t offset, char *to, size_t bytes)
{
    if (segment->where.bounce)
        kn_data_read(data, offset, to, bytes);
    else
        kn_adaptive_read(&segment->copy_costs, data, offset, to, bytes);
}

KN_INLINE void kn_segment_publish(struct kn_segment *segment, size_t chunk)
{
    struct kn_stream_header *header = kn_segment_header(segment, segment->own);
    if (chunk) {
        kn_segment_signal(segment, &header->stream.chunks, chunk + 1);
        return;
    }
    if (segment->is_elsewhere) {
        atomic_store_explicit(&header->stream.chunks, 1, memory_order_relaxed);
        header->stream.where = segment->where;
    }
    header->declared = segment->declared;
    header->is_elsewhere = segment->is_elsewhere;
    header->label = segment->label;
    kn_segment_signal(segment, &header->call, segment->call);
}

/* Begins a stream whose rounds are all in pair buffers, and so are not claimed. */
KN_INLINE void kn_segment_open_pair_buffers(struct kn_segment *segment, size_t declared)
{
    kn_segment_open(segment, declared, 0, 1);
    atomic_store_explicit(&kn_segment_header(segment, segment->own)->stream.chunks, 1,
                          memory_order_relaxed);
}

/* The pair buffer that carries a round of this call from one member to another. The writer must
 * have read the round KN_PAIR_BUFFERS before. A call that succeeds adds its rounds to `pair
 * buffer_rounds`; in one that fails, no member may have read any. */
KN_INLINE char *kn_segment_pair_buffer(struct kn_segment *segment, int from, int to, size_t chunk)
{
    const int other = from == segment->me ? to : from;
    if (kn_unlikely(!segment->views[other].pair_buffers))
        kn_segment_map_pair_buffers(segment, other);
    const size_t turn = segment->pair_buffer_chunks + chunk + (from < to ? 0 : KN_PAIR_BUFFERS);
    return segment->views[other].pair_buffers +
           turn % (2 * KN_PAIR_BUFFERS) * segment->pair_buffer_bytes;
}

/* A whole stream of one round. */
KN_INLINE void kn_segment_post(struct kn_segment *segment, struct kn_data data)
{
    kn_segment_open(segment, data.bytes, data.bytes, 1);
    kn_data_read(&data, 0, kn_segment_claim(segment, 0), data.bytes);
    kn_segment_publish(segment, 0);
}

/* A stream with nothing in it. */
KN_INLINE void kn_segment_declare(struct kn_segment *segment, size_t declared)
{
    kn_segment_open(segment, declared, 0, 1);
    kn_segment_publish(segment, 0);
}

/* Waits for that member's stream to begin. */
KN_INLINE const struct kn_stream_header *kn_segment_await(struct kn_segment *segment,
                                                          int member_index)
{
    const struct kn_stream_header *header =
        kn_segment_header(segment, &segment->members[member_index]);
    if (!kn_segment_has_reached(&header->call, segment->call))
        kn_segment_wait(segment, member_index, &header->call, segment->call);
    if (kn_unlikely(header->label != segment->label))
        kn_segment_stall();
    return header;
}

/* Whether the two calls around this one would return at once. */
KN_INLINE bool kn_segment_has_arrived(const struct kn_segment *segment, int member_index,
                                      size_t chunk)
{
    const struct kn_stream_header *header =
        kn_segment_header(segment, &segment->members[member_index]);
    return kn_segment_has_reached(&header->call, segment->call) &&
           (!chunk || !header->is_elsewhere ||
            kn_segment_has_reached(&header->stream.chunks, chunk + 1));
}

/* Waits for a round of a stream that has begun. */
KN_INLINE void kn_segment_await_chunk(struct kn_segment *segment, int member_index,
                                      const struct kn_stream_header *header, size_t chunk)
{
    if (chunk && !kn_segment_has_reached(&header->stream.chunks, chunk + 1))
        kn_segment_wait(segment, member_index, &header->stream.chunks, chunk + 1);
}

/* Where a round that has come lies, unless it is in a pair buffer. A reader that asks takes over
 * the bounce buffer, if there is one, and so must go on to await the stream's last round. */
KN_INLINE const char *kn_segment_chunk(struct kn_segment *segment, int member_index, size_t chunk)
{
    const struct kn_stream_header *header =
        kn_segment_header(segment, &segment->members[member_index]);
    if (!header->is_elsewhere)
        return header->payload;
    if (header->stream.where.bounce)
        segment->bounce_buffers |= segment->warmest = header->stream.where.bounce;
    return kn_segment_locate(segment, &header->stream.where, chunk);
}

/* Whether the reader of a stream that has begun should mark each round before it releases that. */
KN_INLINE bool kn_segment_wants_dirtying(const struct kn_segment *segment, int member_index)
{
    const struct kn_stream_header *header =
        kn_segment_header(segment, &segment->members[member_index]);
    return header->is_elsewhere && header->stream.where.wants_dirtying;
}
