#include "coll/direct/board.h"

#include <sys/mman.h>

#include "base/caches.h"
#include "node/dirty_lines.h"

enum { LONG_ROUND = 1 << 10 };

void kn_board_wait(struct kn_board *board, int seat, const _Atomic uint64_t *word, uint64_t wanted)
{
    for (int spins = kn_may_spin() ? KN_BOARD_PATIENCE : 0; spins; spins--) {
        kn_relax();
        if (kn_board_has_reached(word, wanted))
            return;
    }
    atomic_store_explicit(&board->own->wanted, wanted, memory_order_relaxed);
    atomic_store_explicit(&board->own->awaited, seat + 1, memory_order_relaxed);
    KN_WAIT_UNTIL(kn_board_has_reached(word, wanted));
    atomic_store_explicit(&board->own->awaited, 0, memory_order_relaxed);
}

void kn_board_stall(void)
{
    for (;;)
        KN_WAIT_UNTIL(false);
}

/* Waking every sleeper at every arrival would cost the square of their number. A sleeper has
 * written both words before its grace began: see node/sleep.h. */
void kn_board_wake(const struct kn_board *board, uint64_t value)
{
    const struct kn_team *team = board->team;
    for (int seat = 0; seat < board->size; seat++) {
        const struct kn_seat *other = &board->seats[seat];
        if (atomic_load_explicit(&other->awaited, memory_order_relaxed) == board->me + 1 &&
            (int64_t)(value - atomic_load_explicit(&other->wanted, memory_order_relaxed)) >= 0)
            kn_shm_wake(kn_procs_at(&team->comm->peers, kn_team_rank(team, seat)));
    }
}

void kn_board_wait_for_readers(struct kn_board *board, uint64_t call, uint64_t round)
{
    if (call < board->clear_call || (call == board->clear_call && round <= board->clear_round))
        return;
    const uint64_t wanted = kn_board_position(call, round);
    uint64_t least_lead = UINT64_MAX;
    for (int seat = 0; seat < board->size; seat++) {
        const _Atomic uint64_t *position = &board->seats[seat].position;
        if (seat == board->me)
            continue;
        if (!kn_board_has_reached(position, wanted))
            kn_board_wait(board, seat, position, wanted);
        const uint64_t lead = atomic_load_explicit(position, memory_order_acquire) - wanted;
        least_lead = KN_MIN(least_lead, lead);
    }
    board->clear_call = call + ((round + least_lead) >> 32);
    board->clear_round = (uint32_t)(round + least_lead);
}

static size_t power_of_two_from(size_t bytes)
{
    return (size_t)2 << (63 - __builtin_clzll(KN_MAX(bytes, KN_CACHE_LINE) - 1));
}

static KN_COLD void grow_area(struct kn_board *board, size_t wanted)
{
    kn_board_wait_for_readers(board, board->call, 0);
    board->oldest = board->stream_count;
    board->capacity = power_of_two_from(KN_MAX(wanted, KN_BOARD_SMALLEST_AREA));
    if (board->capacity > KN_BOARD_SMALLEST_AREA)
        kn_board_map_buffer(board, board->me, board->capacity);
    /* One call is cheaper than a fault for each page. */
    madvise(board->views[board->me].buffer, board->capacity, MADV_POPULATE_WRITE);
}

/* A longer stream was measured to be quicker without. */
static bool suits_marks(const struct kn_board *board, size_t bytes)
{
    return board->size == 2 && !board->crowded && kn_dirtying_pays() &&
           bytes <= kn_caches()->per_core / 8;
}

/* Whether a stream without marks would be quicker in a larger area. */
static bool is_cramped(const struct kn_board *board, size_t stride, size_t rounds)
{
    /* Its lines would have left the readers' caches by the time that they are rewritten. */
    if (!board->crowded)
        return stride >= LONG_ROUND;
    /* These share their caches. But the writer and its readers would wait less for turns. */
    const enum kn_collective kind = kn_topic_kind(board->topic);
    return (kind == KN_BCAST || kind == KN_SCATTER || kind == KN_ALLTOALLV) &&
           stride * rounds > board->capacity;
}

/* A stride that divides the capacity keeps every round in one piece. */
static KN_NOINLINE void open_area(struct kn_board *board, size_t round_bytes, size_t rounds)
{
    const size_t stride = power_of_two_from(round_bytes);
    const size_t wanted = KN_MIN(2 * KN_BOARD_DEPTH * stride * rounds,
                                 (size_t)KN_BOARD_DEPTH * KN_BOARD_LARGEST_ROUND);
    const bool wants_marks = suits_marks(board, stride * rounds);
    if (kn_unlikely(wanted > board->capacity))
        grow_area(board, wanted);
    else if (!wants_marks && is_cramped(board, stride, rounds) &&
             board->capacity < board->area_bytes &&
             board->written > KN_REGION_PRICE * board->capacity)
        grow_area(board, 2 * board->capacity);
    board->written = (board->written + stride - 1) & -stride;
    board->streams[board->stream_count++ % KN_BOARD_MOST_NOTICES] =
        (struct kn_stream){board->call, board->written, stride};
    if (board->stream_count - board->oldest > KN_BOARD_MOST_NOTICES)
        board->oldest++;
    board->where = (struct kn_whereabouts){.buffer = (uint32_t)board->me,
                                           .start = (uint32_t)board->written,
                                           .stride = (uint32_t)stride,
                                           .mask = (uint32_t)board->capacity - 1,
                                           .wants_marks = wants_marks};
}

void kn_board_find_room(struct kn_board *board, size_t round_bytes, size_t rounds)
{
    const size_t stride = KN_ROUND_UP(round_bytes, KN_CACHE_LINE);
    if (!board->shuttles || stride * rounds > board->shuttle_bytes) {
        open_area(board, round_bytes, rounds);
        return;
    }
    const unsigned bit = board->shuttles & board->warmest ? board->warmest : board->shuttles;
    board->shuttles &= ~bit;
    board->where = (struct kn_whereabouts){.buffer = 2 + (bit >> 1),
                                           .stride = (uint32_t)stride,
                                           .mask = (uint32_t)board->shuttle_bytes - 1,
                                           .shuttle = bit};
}

/* Waits until the bytes that passed through the area before `end` have been read. */
static void reclaim(struct kn_board *board, uint64_t end)
{
    while (board->oldest + 1 < board->stream_count &&
           board->streams[(board->oldest + 1) % KN_BOARD_MOST_NOTICES].start < end)
        board->oldest++;
    const struct kn_stream *stream = &board->streams[board->oldest % KN_BOARD_MOST_NOTICES];
    if (stream->start < end)
        kn_board_wait_for_readers(board, stream->call,
                                  ((end - stream->start - 1) >> __builtin_ctzll(stream->stride)) +
                                      1);
}

void kn_board_clear_area(struct kn_board *board)
{
    board->written += board->where.stride;
    if (board->written > board->capacity)
        reclaim(board, board->written - board->capacity);
}

void kn_board_look_ahead(const struct kn_board *board)
{
    enum { MOST_BYTES = 8 << 10 };
    if (!board->is_elsewhere || board->where.shuttle || board->where.wants_marks || board->crowded)
        return;
    const struct kn_stream *latest =
        &board->streams[(board->stream_count - 1) % KN_BOARD_MOST_NOTICES];
    const size_t bytes = board->written - latest->start;
    const char *area = board->views[board->me].buffer;
    for (size_t at = 0; bytes <= MOST_BYTES && at < bytes; at += KN_CACHE_LINE) {
        const char *line = area + ((board->written + at) & (board->capacity - 1));
#ifdef __x86_64__
        /* The builtin asks only for a shared copy, unless built for a particular processor. */
        __asm__("prefetchw %0" : : "m"(*line));
#else
        __builtin_prefetch(line, 1);
#endif
    }
}
