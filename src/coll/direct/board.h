/* A board: memory through which the ranks of a communicator that share a node run blocking
 * collectives without messages.
 *
 * Every member takes part in every call, in the same order. In a call a member may write one
 * stream, which any others may read. A stream is announced by a notice of one cache line, which
 * holds it too if it is short. A longer one passes in rounds through the writer's area, a ring.
 * Each member shows how far it has read, and writers look at that only when they lack room.
 *
 * Writing a cache line that another core has just read costs more than the copy itself. So where
 * two members send each other equal amounts, the rounds pass through the trays of that pair
 * instead: each fills the tray that it emptied last. Likewise each member of a board for two begins
 * with a shuttle, which takes a whole stream in place of the area and then belongs to the reader.
 * There the reader may also mark the lines of a short stream in the area: see
 * node/dirty_lines.h.
 *
 * A member maps the others' areas and trays only as it first uses them, and only as far as they
 * have grown.
 *
 * A reader may leave a call at any point, so ranks that disagree on a length stay in step. */
#pragma once

#include "coll/team.h"
#include "coll/topic.h"
#include "node/adaptive_copy.h"
#include "node/node.h"
#include "node/region.h"
#include "p2p/progress.h"

enum {
    KN_BOARD_MOST_SEATS = 256,
    KN_BOARD_MOST_NOTICES = 128,
    /* An area holds at least this many rounds. */
    KN_BOARD_DEPTH = 4,
    KN_BOARD_LARGEST_ROUND = 64 << 10,
    KN_BOARD_SMALLEST_AREA = 16 << 10,
    KN_NOTICE_BYTES = 48,
    KN_NOTICE_TOPIC_BITS = 20,
    /* How many trays a member holds for each other. */
    KN_BOARD_TRAYS = 2,
    KN_BOARD_SHUTTLES = 2,
    /* Spins: a few microseconds, for which all other progress can wait. */
    KN_BOARD_PATIENCE = 128,
};

/* Round r of a stream lies at (start + r * stride) & mask in a buffer. */
struct kn_whereabouts {
    /* A seat for its area; the shuttles follow the seats. */
    uint32_t buffer;
    uint32_t start, stride, mask;
    /* The shuttle's bit, or 0 for an area. */
    uint32_t shuttle;
    bool wants_marks;
};

struct kn_notice {
    /* Written last. */
    _Alignas(KN_CACHE_LINE) _Atomic uint64_t call;
    /* The length on which writer and reader must agree. */
    uint64_t declared : 63 - KN_NOTICE_TOPIC_BITS, is_elsewhere : 1, topic : KN_NOTICE_TOPIC_BITS;
    union {
        char payload[KN_NOTICE_BYTES];
        struct {
            _Atomic uint64_t rounds;
            struct kn_whereabouts where;
            /* In a reduction by shares: how the writer cuts the vector. */
            uint64_t division;
        } stream;
    };
};

struct kn_seat {
    /* See kn_board_position(). */
    KN_APART _Atomic uint64_t position;
    /* If this member may be asleep: 1 more than the seat that it waits for, and the count. */
    KN_APART _Atomic int awaited;
    _Atomic uint64_t wanted;
    KN_APART struct kn_notice notices[KN_BOARD_MOST_NOTICES];
};

/* What a member has mapped of an area or a shuttle, and of the trays that it shares with a seat. */
struct kn_board_view {
    char *buffer, *trays;
    size_t buffer_bytes;
};

struct kn_board {
    struct kn_seat *seats, *own;
    const struct kn_comm *comm;
    /* Calls count from 1. */
    uint64_t call;
    /* The mask keeps what fits of the call's number in the communicator. It is 0 if any member's
     * ABI lets it leave out calls. */
    unsigned topic, number_mask;
    /* As last seen, every other member has read what comes before this round of this call. */
    uint64_t clear_call, clear_round;
    /* How many calls a writer may be ahead of the slowest member: one less than the notices in use.
     */
    uint64_t lead;
    int size, me;
    /* Whether members take turns on CPUs, and how many the node has. All hold the same opinion. */
    bool crowded;
    unsigned cpus;

    /* The stream that is being written. */
    uint64_t declared;
    bool is_elsewhere;
    struct kn_whereabouts where;

    /* The bits of the shuttles that this member holds, and of the one that came last. */
    unsigned shuttles, warmest;
    size_t shuttle_bytes;

    /* What an area may grow to, and what this member's has grown to: powers of two. */
    size_t area_bytes, capacity;
    /* Bytes that have passed through the area. */
    uint64_t written;
    /* The latest streams in the area; those before `oldest` are known to be overwritten. */
    struct kn_stream {
        uint64_t call, start;
        size_t stride;
    } streams[KN_BOARD_MOST_NOTICES];
    uint64_t stream_count, oldest;
    struct kn_copy_costs copy_costs;

    size_t tray_bytes;
    /* The rounds that earlier calls have passed through this member's trays. */
    size_t tray_rounds;

    /* NULL unless there are two members, each with a CPU. */
    struct kn_slate *slate;
    unsigned slate_calls;

    const struct kn_team *team;
    /* The start of the board's region, which is always mapped. */
    struct kn_region head;
    struct kn_board_view views[];
};

/* Collective over `node`, which must outlive the board. Gives all members a board, or none. */
struct kn_board *kn_board_create(struct kn_comm *comm, const struct kn_team *node);
void kn_board_destroy(struct kn_board *board);

/* After a call that wrote a short stream: takes back the lines that the next will need, while
 * nobody waits for them. */
void kn_board_look_ahead(const struct kn_board *board);

/* The slow halves of the functions below. */
void kn_board_wait(struct kn_board *board, int seat, const _Atomic uint64_t *word, uint64_t wanted);
void kn_board_wait_for_readers(struct kn_board *board, uint64_t call, uint64_t round);
/* Waits as for a message that is never sent. */
KN_COLD _Noreturn void kn_board_stall(void);
KN_NOINLINE void kn_board_wake(const struct kn_board *board, uint64_t value);
void kn_board_find_room(struct kn_board *board, size_t round_bytes, size_t rounds);
void kn_board_clear_area(struct kn_board *board);
/* A failure to map ends the job. */
KN_NOINLINE void kn_board_map_buffer(struct kn_board *board, int buffer, size_t bytes);
KN_NOINLINE void kn_board_map_trays(struct kn_board *board, int seat);

/* The next round that a member may still read. It wraps, but members are never far apart. */
KN_INLINE uint64_t kn_board_position(uint64_t call, uint64_t round)
{
    return (call << 32) + round;
}

/* Pairs with the release in kn_board_show(). */
KN_INLINE bool kn_board_has_reached(const _Atomic uint64_t *word, uint64_t wanted)
{
    return (int64_t)(atomic_load_explicit(word, memory_order_acquire) - wanted) >= 0;
}

KN_INLINE void kn_board_show(const struct kn_board *board, _Atomic uint64_t *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
    if (kn_unlikely(kn_shm_anyone_sleeps()))
        kn_board_wake(board, value);
}

KN_INLINE void kn_board_begin(struct kn_board *board, enum kn_collective kind, int root)
{
    const unsigned number = board->comm->blocking_calls & board->number_mask;
    board->topic = kn_topic(kind, number * KN_BOARD_MOST_SEATS + (unsigned)root);
    /* A rank that never had to wait here would leave its messages unattended for good. */
    if (kn_unlikely(++board->call % 32 == 0))
        kn_progress();
}

/* This member will read no round before that one again. */
KN_INLINE void kn_board_release(struct kn_board *board, size_t round)
{
    kn_board_show(board, &board->own->position, kn_board_position(board->call, round));
}

/* This member will read nothing more in this call. It may go on writing. */
KN_INLINE void kn_board_finish(struct kn_board *board)
{
    kn_board_show(board, &board->own->position, kn_board_position(board->call + 1, 0));
}

KN_INLINE struct kn_notice *kn_board_notice(const struct kn_board *board, struct kn_seat *seat)
{
    return &seat->notices[board->call & board->lead];
}

/* Begins this member's stream, before it reads any other in this call. Each round is then claimed,
 * filled and published, in order. Only on a board for more than two may the writer read it back. */
KN_INLINE void kn_board_open(struct kn_board *board, size_t declared, size_t round_bytes,
                             size_t rounds)
{
    if (kn_unlikely(board->call > board->clear_call + board->lead))
        kn_board_wait_for_readers(board, board->call - board->lead, 0);
    board->declared = declared;
    board->is_elsewhere = rounds > 1 || round_bytes > KN_NOTICE_BYTES;
    if (board->is_elsewhere)
        kn_board_find_room(board, round_bytes, rounds);
}

KN_INLINE char *kn_board_locate(struct kn_board *board, const struct kn_whereabouts *where,
                                size_t round)
{
    const struct kn_board_view *view = &board->views[where->buffer];
    if (kn_unlikely(where->mask >= view->buffer_bytes))
        kn_board_map_buffer(board, (int)where->buffer, (size_t)where->mask + 1);
    return view->buffer + ((where->start + round * where->stride) & where->mask);
}

/* Waits until every member has released the round KN_BOARD_DEPTH before, at worst. */
KN_INLINE char *kn_board_claim(struct kn_board *board, size_t round)
{
    if (!board->is_elsewhere)
        return kn_board_notice(board, board->own)->payload;
    if (!board->where.shuttle)
        kn_board_clear_area(board);
    return kn_board_locate(board, &board->where, round);
}

/* As kn_data_read(), into a round that was claimed. */
KN_INLINE void kn_board_fill(struct kn_board *board, const struct kn_data *data, size_t offset,
                             char *to, size_t bytes)
{
    if (board->where.shuttle)
        kn_data_read(data, offset, to, bytes);
    else
        kn_adaptive_read(&board->copy_costs, data, offset, to, bytes);
}

KN_INLINE void kn_board_publish(struct kn_board *board, size_t round)
{
    struct kn_notice *notice = kn_board_notice(board, board->own);
    if (round) {
        kn_board_show(board, &notice->stream.rounds, round + 1);
        return;
    }
    if (board->is_elsewhere) {
        atomic_store_explicit(&notice->stream.rounds, 1, memory_order_relaxed);
        notice->stream.where = board->where;
    }
    notice->declared = board->declared;
    notice->is_elsewhere = board->is_elsewhere;
    notice->topic = board->topic;
    kn_board_show(board, &notice->call, board->call);
}

/* Begins a stream whose rounds are all in trays, and so are not claimed. */
KN_INLINE void kn_board_open_trays(struct kn_board *board, size_t declared)
{
    kn_board_open(board, declared, 0, 1);
    atomic_store_explicit(&kn_board_notice(board, board->own)->stream.rounds, 1,
                          memory_order_relaxed);
}

/* The tray that carries a round of this call from one seat to another. The writer must have read
 * the round KN_BOARD_TRAYS before. A call that succeeds adds its rounds to `tray_rounds`; in one
 * that fails, no member may have read any. */
KN_INLINE char *kn_board_tray(struct kn_board *board, int from, int to, size_t round)
{
    const int other = from == board->me ? to : from;
    if (kn_unlikely(!board->views[other].trays))
        kn_board_map_trays(board, other);
    const size_t turn = board->tray_rounds + round + (from < to ? 0 : KN_BOARD_TRAYS);
    return board->views[other].trays + turn % (2 * KN_BOARD_TRAYS) * board->tray_bytes;
}

/* A whole stream of one round. */
KN_INLINE void kn_board_post(struct kn_board *board, struct kn_data data)
{
    kn_board_open(board, data.bytes, data.bytes, 1);
    kn_data_read(&data, 0, kn_board_claim(board, 0), data.bytes);
    kn_board_publish(board, 0);
}

/* A stream with nothing in it. */
KN_INLINE void kn_board_declare(struct kn_board *board, size_t declared)
{
    kn_board_open(board, declared, 0, 1);
    kn_board_publish(board, 0);
}

/* Waits for that seat's stream to begin. */
KN_INLINE const struct kn_notice *kn_board_await(struct kn_board *board, int seat)
{
    const struct kn_notice *notice = kn_board_notice(board, &board->seats[seat]);
    if (!kn_board_has_reached(&notice->call, board->call))
        kn_board_wait(board, seat, &notice->call, board->call);
    if (kn_unlikely(notice->topic != board->topic))
        kn_board_stall();
    return notice;
}

/* Whether the two calls around this one would return at once. */
KN_INLINE bool kn_board_has_come(const struct kn_board *board, int seat, size_t round)
{
    const struct kn_notice *notice = kn_board_notice(board, &board->seats[seat]);
    return kn_board_has_reached(&notice->call, board->call) &&
           (!round || !notice->is_elsewhere ||
            kn_board_has_reached(&notice->stream.rounds, round + 1));
}

/* Waits for a round of a stream that has begun. */
KN_INLINE void kn_board_await_round(struct kn_board *board, int seat,
                                    const struct kn_notice *notice, size_t round)
{
    if (round && !kn_board_has_reached(&notice->stream.rounds, round + 1))
        kn_board_wait(board, seat, &notice->stream.rounds, round + 1);
}

/* Where a round that has come lies, unless it is in a tray. A reader that asks takes over the
 * shuttle, if there is one, and so must go on to await the stream's last round. */
KN_INLINE const char *kn_board_round(struct kn_board *board, int seat, size_t round)
{
    const struct kn_notice *notice = kn_board_notice(board, &board->seats[seat]);
    if (!notice->is_elsewhere)
        return notice->payload;
    if (notice->stream.where.shuttle)
        board->shuttles |= board->warmest = notice->stream.where.shuttle;
    return kn_board_locate(board, &notice->stream.where, round);
}

/* Whether the reader of a stream that has begun should mark each round before it releases that. */
KN_INLINE bool kn_board_wants_marks(const struct kn_board *board, int seat)
{
    const struct kn_notice *notice = kn_board_notice(board, &board->seats[seat]);
    return notice->is_elsewhere && notice->stream.where.wants_marks;
}
