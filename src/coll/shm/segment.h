/* A segment: shared memory through which the members of one group of a node's tiers (grouping.h)
 * run collectives without messages.
 *
 * Every member takes part in every call on a segment, in the same order, one call at a time. In a
 * call a member may write one stream of bytes, which any others may read. It announces the stream
 * with a header of one cache line, which also holds the data if that is short. A longer stream
 * passes in chunks through a copy buffer of the writer, a ring. Each member publishes how far it
 * has read, and a writer looks at that only when it runs out of space.
 *
 * Writing a cache line that another core has just read costs more than the copy itself. Three
 * things avoid that cost:
 * - On a node with at most KN_GROUP_WIDTH members, two that send each other equal amounts use the
 *   pair buffers of that pair, and each refills the one that it emptied last.
 * - On a node with two, each begins with a bounce buffer. A stream that fits goes there in place of
 *   the copy buffer, and the bounce buffer then belongs to the reader.
 * - On a node with two, the reader may dirty the lines that it reads: see node/dirty_lines.h.
 *
 * A reader may end a call at any point, so ranks that disagree on a length stay in step.
 *
 * A member gives up a wait if the member that it waits for has failed or left, or the communicator
 * has a fault. It then leaves the segment for good (memory.h), and publishes nothing more. So what
 * it has published stays valid, and whoever needs more of it gives up in turn.
 *
 * No function here waits, except kn_segment_wait(). One that would have to notes which word it is
 * waiting for, changes nothing else, and returns false or NULL. The caller tries again once
 * kn_segment_can_resume(). */
#pragma once

#include "coll/label.h"
#include "coll/shm/copy_buffer.h"
#include "coll/shm/grouping.h"
#include "coll/subgroup.h"
#include "node/adaptive_copy.h"
#include "node/copy_choice.h"
#include "node/region.h"
#include "node/sleep.h"
#include "p2p/wait.h"

enum {
    /* The data that fits in a stream's header. */
    KN_INLINE_BYTES = 48,
    KN_HEADER_LABEL_BITS = 20,
    /* How many pair buffers a member holds for each other; the size of one, and of a pair's. */
    KN_PAIR_BUFFERS = 2,
    KN_PAIR_BUFFER_BYTES = 32 << 10,
    KN_PAIR_BYTES = 2 * KN_PAIR_BUFFERS * KN_PAIR_BUFFER_BYTES,
    /* A blocking call spins this often, a few microseconds, before it makes other progress. */
    KN_SEGMENT_SPINS = 128,
};

/* Chunk c of a stream lies at (start + c * stride) & mask in a buffer. */
struct kn_stream_location {
    /* Its name in a pool, or else its offset from the segment's start. */
    uint32_t buffer;
    uint32_t start, stride, mask;
    /* The bounce buffer's bit, or 0 for a copy buffer. */
    uint32_t bounce;
    bool is_in_pool, wants_dirtying;
};

struct kn_stream_header {
    /* Written last. */
    _Alignas(KN_CACHE_LINE) _Atomic uint64_t call;
    /* `declared` is the length on which writer and reader must agree. */
    uint64_t declared : 63 - KN_HEADER_LABEL_BITS, is_in_buffer : 1, label : KN_HEADER_LABEL_BITS;
    union {
        char payload[KN_INLINE_BYTES];
        struct {
            /* How many chunks have been written. */
            _Atomic uint64_t chunks;
            struct kn_stream_location where;
            /* In a reduce-scatter: where the writer divides the vector. */
            uint64_t division;
        } stream;
    };
};

/* In a header's `declared`: the stream is only an offer (single_copy.h). */
#define KN_DECLARES_OFFER (UINT64_C(1) << (62 - KN_HEADER_LABEL_BITS))

/* Each has its own choice of a single copy. */
enum kn_pair_pattern { KN_PAIR_COPIES, KN_PAIR_REDUCES, KN_PAIR_EXCHANGES, KN_PAIR_PATTERNS };

/* The part of the segment that one member writes. */
struct kn_segment_member {
    /* See kn_segment_position(). */
    KN_APART _Atomic uint64_t position;
    /* While this member may be asleep: 1 more than the index of the member that it waits for, and
     * the value that it waits for. */
    KN_APART _Atomic int awaited;
    _Atomic uint64_t wanted;
    /* See single_copy.c: the last call in which it has asked for an offer, and has refused one. */
    _Atomic uint64_t invited_call, refused_call;
    atomic_bool has_left;
    KN_APART struct kn_stream_header headers[KN_SEGMENT_MAX_HEADERS];
};

/* A member's private state. */
struct kn_segment {
    /* The first is at the segment's start. */
    struct kn_segment_member *members, *own;
    /* The calls on this segment, from 1. */
    uint64_t call;
    /* The running call's number in its communicator, of which the mask keeps what fits in a label.
     * The mask is 0 if any member's ABI lets it leave out calls. */
    const unsigned *number;
    unsigned label, number_mask;
    /* As last seen, every other member has read what comes before this chunk of this call. */
    uint64_t read_call, read_chunk;
    /* How many calls a writer may be ahead of the slowest member: the headers in use, less one. */
    uint64_t lead;
    int size, me;
    /* Whether it serves blocking calls, or else nonblocking or persistent ones. */
    bool is_blocking;
    /* Once it has, none of the shared memory is mapped, and no call may begin. */
    bool has_left;
    /* Whether it has all the communicator's ranks on this node, as its members in their order. */
    bool is_flat;
    /* Whether the node has more ranks than CPUs, and how many CPUs. All members hold the values of
     * member 0, so algorithms may be chosen by them. */
    bool oversubscribed;
    unsigned cpus;
    /* How many of the communicator's ranks may use this member's last-level cache. */
    int cache_sharers;
    /* See kn_segment_mark_incomplete(). All tiers share it, and only a failure writes it. */
    _Atomic uint64_t *first_incomplete_call;
    /* Likewise; see kn_segment_ask_to_close(). */
    _Atomic uint64_t *first_unwanted_call;

    /* The stream that is being written, and how many of its chunks fit in its buffer at once. */
    uint64_t declared;
    bool is_in_buffer;
    struct kn_stream_location where;
    size_t chunks, depth;
    /* Its copy buffer, if it has one. */
    struct kn_copy_buffer *copy_buffer;

    /* The bits of the bounce buffers that this member holds, and of the one that it got last. */
    unsigned bounce_buffers, latest_bounce;
    /* The size of each, and the offset of the first. */
    uint32_t bounce_bytes, bounce_offset;

    /* NULL if there are none. The count is of the chunks that earlier calls passed through them. */
    char *pair_buffers;
    size_t pair_buffer_chunks;

    /* NULL unless the segment serves the blocking calls of two members that have a CPU each. */
    struct kn_exchange_line *exchange_line;
    unsigned exchange_line_calls;
    /* The running call, if single_copy.c is timing it. */
    struct kn_timed_call {
        int64_t began;
        size_t bytes;
        enum kn_pair_pattern pattern;
    } timed;

    /* In the lowest tier's segment, for all: the running call cannot go on until this word has
     * reached that value, and has said so in `awaiting`. */
    const _Atomic uint64_t *awaited_word;
    uint64_t awaited_value;
    struct kn_segment_member *awaiting;
    struct kn_segment *lowest;

    struct kn_comm_base *comm;
    struct kn_tiers *tiers;
    struct kn_region region;
    struct kn_copy_costs copy_costs;
    struct kn_copy_buffers copy_buffers;
    struct kn_copy_choice choices[KN_PAIR_PATTERNS];
    struct kn_sent_buffers sent;
    float own_costs[2];
    uint64_t last_long_write;
    /* The local ranks of the other members, round the ring from this one, less its own. */
    int others[];
};

/* For a blocking call: makes other progress until kn_segment_can_resume(), and then resumes. If it
 * waits in vain, it leaves the segment and fails. */
__attribute__((warn_unused_result)) int kn_segment_wait(struct kn_segment *segment);

/* From any thread: whether that member has failed or left. */
bool kn_segment_member_is_gone(const struct kn_segment *segment, int index);

/* Tells the members of this one tier. */
void kn_segment_announce_leaving(struct kn_segment *segment);

/* Takes part in a call without reading or writing, so that the later ones stay in step. */
void kn_segment_skip_call(struct kn_segment *segment);

/* Says that this member lacks data for its next call, because a process has failed. That holds for
 * every later call too, since the process stays a member of the communicator. If that has a fault,
 * the member leaves instead, and the others fail with the class of the fault. */
KN_COLD void kn_segment_mark_incomplete(struct kn_segment *segment);

KN_INLINE bool kn_segment_has_made_call(const struct kn_segment *segment,
                                        const _Atomic uint64_t *first)
{
    const uint64_t call = atomic_load_explicit(first, memory_order_relaxed);
    return call && call <= segment->call;
}

/* After a call. Whoever has read from the member that marked it is sure to see the mark. */
KN_INLINE bool kn_segment_was_incomplete(const struct kn_segment *segment)
{
    return kn_segment_has_made_call(segment, segment->first_incomplete_call);
}

/* Between collectives. Members that end a later one in which each hears from all others agree on
 * kn_segment_is_unwanted(): they have all seen the mark, and made the same calls. */
KN_COLD void kn_segment_ask_to_close(struct kn_segment *segment);

KN_INLINE bool kn_segment_is_unwanted(const struct kn_segment *segment)
{
    return kn_segment_has_made_call(segment, segment->first_unwanted_call);
}

/* The slow halves of the functions below. */
bool kn_segment_spin(struct kn_segment *segment, int index, const _Atomic uint64_t *word,
                     uint64_t wanted);
bool kn_segment_poll_readers(struct kn_segment *segment, uint64_t call, uint64_t chunk);
KN_COLD void kn_segment_stall(struct kn_segment *segment);
KN_NOINLINE void kn_segment_wake(const struct kn_segment *segment, uint64_t value);
KN_COLD bool kn_segment_awaited_is_gone(const struct kn_segment *segment);

/* From any thread: whether the other members have finished with that call, or are gone. */
bool kn_segment_is_read(const struct kn_segment *segment, uint64_t call);

/* The next chunk that a member may still read. It wraps, but members are never far apart. */
KN_INLINE uint64_t kn_segment_position(uint64_t call, uint64_t chunk)
{
    return (call << 32) + chunk;
}

/* The member to read from in the given turn, from 1 on. Ranks that arrive one by one mostly do so
 * in rising order, and a member that sleeps is then woken only twice. */
KN_INLINE int kn_segment_source(const struct kn_segment *segment, int turn)
{
    return segment->me - turn + (segment->me < turn ? segment->size : 0);
}

/* Pairs with the release in kn_segment_signal(). */
KN_INLINE bool kn_segment_has_reached(const _Atomic uint64_t *word, uint64_t wanted)
{
    return (int64_t)(atomic_load_explicit(word, memory_order_acquire) - wanted) >= 0;
}

/* Whether a word that member `index` writes has reached that value. */
KN_INLINE bool kn_segment_poll(struct kn_segment *segment, int index, const _Atomic uint64_t *word,
                               uint64_t wanted)
{
    return kn_segment_has_reached(word, wanted) || kn_segment_spin(segment, index, word, wanted);
}

KN_INLINE bool kn_segment_can_resume(const struct kn_segment *segment)
{
    return kn_segment_has_reached(segment->awaited_word, segment->awaited_value);
}

/* A member that has left because of a failure counts only once this one knows of that too, so that
 * its error can name the cause. */
KN_INLINE bool kn_segment_waits_in_vain(const struct kn_segment *segment)
{
    return kn_unlikely(kn_comm_fault(segment->comm)) ||
           (kn_unlikely(segment->comm->has_failed_member) && kn_segment_awaited_is_gone(segment));
}

KN_INLINE bool kn_segment_wait_is_over(const struct kn_segment *segment)
{
    return kn_segment_can_resume(segment) || kn_segment_waits_in_vain(segment);
}

/* The others need no longer wake this member. */
KN_INLINE void kn_segment_resume(struct kn_segment *segment)
{
    atomic_store_explicit(&segment->awaiting->awaited, 0, memory_order_relaxed);
}

KN_INLINE void kn_segment_signal(const struct kn_segment *segment, _Atomic uint64_t *word,
                                 uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
    const struct kn_control_block *own = kn_held_endpoint()->control;
    bool any_sleeps = kn_control_block_has_sleeper(own + segment->others[0]);
    for (int other = 1; other < segment->size - 1; other++)
        any_sleeps |= kn_control_block_has_sleeper(own + segment->others[other]);
    if (kn_unlikely(any_sleeps))
        kn_segment_wake(segment, value);
}

KN_INLINE void kn_segment_begin(struct kn_segment *segment, enum kn_collective kind, int root)
{
    const unsigned number = *segment->number & segment->number_mask;
    segment->label = kn_label(kind, number * KN_WIDEST_GROUP + (unsigned)root % KN_WIDEST_GROUP);
    /* A rank whose blocking calls never have to wait must still attend to its messages. */
    if (kn_unlikely(++segment->call % 32 == 0) && segment->is_blocking)
        kn_progress();
}

/* This member will read no chunk before that one again. */
KN_INLINE void kn_segment_release(struct kn_segment *segment, size_t chunk)
{
    kn_segment_signal(segment, &segment->own->position, kn_segment_position(segment->call, chunk));
}

/* This member will read nothing more in this call. It may go on writing. */
KN_INLINE void kn_segment_finish(struct kn_segment *segment)
{
    kn_segment_signal(segment, &segment->own->position, kn_segment_position(segment->call + 1, 0));
}

/* Every member is known to have begun this call, and so to have read all earlier ones. That spares
 * a writer from looking at their positions. */
KN_INLINE void kn_segment_note_all_begun(struct kn_segment *segment)
{
    segment->read_call = segment->call;
    segment->read_chunk = 0;
}

KN_INLINE struct kn_stream_header *kn_segment_header(const struct kn_segment *segment,
                                                     struct kn_segment_member *member)
{
    return &member->headers[segment->call & segment->lead];
}

/* Begins this member's stream, before it reads any other in this call. Each chunk is then claimed,
 * filled and published, in order. */
KN_INLINE bool kn_segment_open(struct kn_segment *segment, size_t declared, size_t chunk_bytes,
                               size_t chunks)
{
    if (kn_unlikely(segment->call > segment->read_call + segment->lead) &&
        !kn_segment_poll_readers(segment, segment->call - segment->lead, 0))
        return false;
    segment->declared = declared;
    segment->is_in_buffer = chunks > 1 || chunk_bytes > KN_INLINE_BYTES;
    return !segment->is_in_buffer || kn_segment_choose_buffer(segment, chunk_bytes, chunks);
}

KN_INLINE char *kn_segment_locate(struct kn_segment *segment,
                                  const struct kn_stream_location *where, size_t chunk)
{
    char *buffer = where->is_in_pool ? kn_pool_buffer(where->buffer)
                                     : (char *)segment->members + where->buffer;
    return buffer + ((where->start + chunk * where->stride) & where->mask);
}

/* Gives the place for the next chunk of this member's stream. At worst, that needs every member to
 * have released the chunk that is `depth` before it. */
KN_INLINE bool kn_segment_claim(struct kn_segment *segment, size_t chunk, char **place)
{
    if (!segment->is_in_buffer) {
        *place = kn_segment_header(segment, segment->own)->payload;
        return true;
    }
    if (!segment->where.bounce && kn_unlikely(!kn_segment_reserve_chunk(segment)))
        return false;
    *place = kn_segment_locate(segment, &segment->where, chunk);
    return true;
}

KN_INLINE void kn_segment_publish(struct kn_segment *segment, size_t chunk)
{
    struct kn_stream_header *header = kn_segment_header(segment, segment->own);
    if (segment->is_in_buffer && segment->where.is_in_pool && chunk + 1 == segment->chunks)
        kn_loan_pause(&segment->copy_buffers.loan);
    if (chunk) {
        kn_segment_signal(segment, &header->stream.chunks, chunk + 1);
        return;
    }
    if (segment->is_in_buffer) {
        atomic_store_explicit(&header->stream.chunks, 1, memory_order_relaxed);
        header->stream.where = segment->where;
    }
    header->declared = segment->declared;
    header->is_in_buffer = segment->is_in_buffer;
    header->label = segment->label;
    kn_segment_signal(segment, &header->call, segment->call);
}

/* Begins a stream whose chunks are all in pair buffers, and so are not claimed. */
KN_INLINE bool kn_segment_open_pair_buffers(struct kn_segment *segment, size_t declared)
{
    if (!kn_segment_open(segment, declared, 0, 1))
        return false;
    atomic_store_explicit(&kn_segment_header(segment, segment->own)->stream.chunks, 1,
                          memory_order_relaxed);
    return true;
}

/* The pair buffer that carries a chunk of this call from one member to another. The writer must
 * have read the chunk KN_PAIR_BUFFERS before it. A call that succeeds adds its chunks to
 * `pair_buffer_chunks`; in one that fails, no member may have read any. */
KN_INLINE char *kn_segment_pair_buffer(struct kn_segment *segment, int from, int to, size_t chunk)
{
    const size_t low = (size_t)KN_MIN(from, to), high = (size_t)KN_MAX(from, to);
    const size_t turn = segment->pair_buffer_chunks + chunk + (from < to ? 0 : KN_PAIR_BUFFERS);
    return segment->pair_buffers + (high * (high - 1) / 2 + low) * KN_PAIR_BYTES +
           turn % (2 * KN_PAIR_BUFFERS) * KN_PAIR_BUFFER_BYTES;
}

/* Publishes a stream that has a length but no data. */
KN_INLINE bool kn_segment_declare(struct kn_segment *segment, size_t declared)
{
    if (!kn_segment_open(segment, declared, 0, 1))
        return false;
    kn_segment_publish(segment, 0);
    return true;
}

/* That member's header, once its stream has begun. If that member is making another call, the
 * header never comes, just as a message with another tag would not. */
KN_INLINE const struct kn_stream_header *kn_segment_poll_header(struct kn_segment *segment,
                                                                int index)
{
    const struct kn_stream_header *header = kn_segment_header(segment, &segment->members[index]);
    if (kn_unlikely(!kn_segment_poll(segment, index, &header->call, segment->call)))
        return NULL;
    if (kn_likely(header->label == segment->label))
        return header;
    kn_segment_stall(segment);
    return NULL;
}

/* Whether a chunk of a stream that has begun has been written. */
KN_INLINE bool kn_segment_poll_chunk(struct kn_segment *segment, int index,
                                     const struct kn_stream_header *header, size_t chunk)
{
    return !chunk || kn_segment_poll(segment, index, &header->stream.chunks, chunk + 1);
}

/* Whether both functions above would succeed at once. It neither spins nor notes a wait. */
KN_INLINE bool kn_segment_has_arrived(const struct kn_segment *segment, int index, size_t chunk)
{
    const struct kn_stream_header *header = kn_segment_header(segment, &segment->members[index]);
    return kn_segment_has_reached(&header->call, segment->call) &&
           (!chunk || !header->is_in_buffer ||
            kn_segment_has_reached(&header->stream.chunks, chunk + 1));
}

/* Where a chunk that has arrived lies, unless it is in a pair buffer. If it is in a bounce buffer,
 * that now belongs to the reader, which must poll for the stream's last chunk before it reuses it.
 */
KN_INLINE const char *kn_segment_chunk(struct kn_segment *segment, int index, size_t chunk)
{
    const struct kn_stream_header *header = kn_segment_header(segment, &segment->members[index]);
    if (!header->is_in_buffer)
        return header->payload;
    if (header->stream.where.bounce)
        segment->bounce_buffers |= segment->latest_bounce = header->stream.where.bounce;
    return kn_segment_locate(segment, &header->stream.where, chunk);
}

/* Whether the reader of that member's stream should dirty each chunk before it releases it. */
KN_INLINE bool kn_segment_wants_dirtying(const struct kn_segment *segment, int index)
{
    const struct kn_stream_header *header = kn_segment_header(segment, &segment->members[index]);
    return header->is_in_buffer && header->stream.where.wants_dirtying;
}
