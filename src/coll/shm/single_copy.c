#include "coll/shm/single_copy.h"

#include <math.h>

#include "node/single_copy.h"
#include "wireup/wireup.h"

#define AWAIT(segment, condition)                                                                  \
    while (!(condition))                                                                           \
    KN_TRY(kn_segment_wait(segment))

/* In a broadcast or gather the writer idles until its data has been read; two copies let it go on
 * sooner. A scatter's root has its own block to copy, and reductions were slower with this. */
static const float WRITER_WAITS = 1.25F;

static enum kn_pair_pattern pattern_of(const struct kn_pair_call *call)
{
    return call->outgoing.bytes && call->incoming.bytes ? KN_PAIR_EXCHANGES
           : call->kind == KN_REDUCE                    ? KN_PAIR_REDUCES
                                                        : KN_PAIR_COPIES;
}

static struct kn_segment_member *other_of(const struct kn_segment *segment)
{
    return &segment->members[!segment->me];
}

static int offer(struct kn_segment *segment, size_t bytes, uint64_t location)
{
    AWAIT(segment, kn_segment_open(segment, KN_DECLARES_OFFER | bytes, sizeof location, 1));
    memcpy(kn_segment_header(segment, segment->own)->payload, &location, sizeof location);
    kn_segment_publish(segment, 0);
    return MPI_SUCCESS;
}

static bool is_offer(const struct kn_stream_header *header)
{
    return header->declared & KN_DECLARES_OFFER;
}

static size_t length_in(const struct kn_stream_header *header)
{
    return header->declared & ~KN_DECLARES_OFFER;
}

static uint64_t location_in(const struct kn_stream_header *header)
{
    uint64_t location;
    memcpy(&location, header->payload, sizeof location);
    return location;
}

static size_t own_bytes(const struct kn_pair_call *call)
{
    return call->reduction ? call->incoming.bytes : call->own.bytes;
}

/* What needs nothing more of the other member: this one's own block, or the combining. */
static void do_own_part(const struct kn_pair_call *call)
{
    struct kn_segment *segment = call->group->segment;
    const struct kn_reduction *reduction = call->incoming.bytes ? call->reduction : NULL;
    if (!reduction && !call->own.bytes)
        return;
    const int64_t began = kn_now();
    if (reduction)
        kn_coll_combine(reduction->op, reduction->type, reduction->count,
                        segment->me ? reduction->output : reduction->input,
                        segment->me ? reduction->input : reduction->output, reduction->output);
    else
        kn_shm_copy_own(call->own_place, call->own, (struct kn_span){0, call->own.bytes},
                        kn_shm_exceeds_caches(segment, 2 * call->own.bytes));
    segment->own_costs[!!reduction] = kn_cost_since(began, own_bytes(call));
}

static bool read_offer(const struct kn_pair_call *call, uint64_t location, size_t bytes)
{
    const int local_rank = kn_job.local_rank + call->group->segment->others[0];
    const struct kn_reduction *reduction = call->reduction;
    if (!kn_can_read(local_rank, location) ||
        (reduction &&
         (reduction->input == reduction->output || !kn_shm_is_contiguous(reduction->type))))
        return false;
    bool has_read;
    KN_UNLOCKED(has_read = kn_read_location(local_rank, location, &call->incoming, 0, bytes));
    /* A writer that has given up may have changed its buffer meanwhile. */
    atomic_thread_fence(memory_order_seq_cst);
    return has_read && !kn_segment_member_is_gone(call->group->segment, !call->group->me);
}

/* Ends this member's reading, and says whether that has succeeded. */
static bool take_offer(const struct kn_pair_call *call, const struct kn_stream_header *header)
{
    struct kn_segment *segment = call->group->segment;
    const enum kn_pair_pattern pattern = pattern_of(call);
    const size_t bytes = length_in(header);
    const int64_t began = kn_now();
    const bool has_read = read_offer(call, location_in(header), bytes);
    /* The time of the usual algorithm includes this member's own part, which is yet to come. */
    const float cost = kn_cost_since(began, bytes) + segment->own_costs[!!call->reduction] *
                                                         (float)own_bytes(call) / (float)bytes;
    if (!has_read)
        atomic_store_explicit(&segment->own->refused_call, segment->call, memory_order_relaxed);
    const float weight = call->kind == KN_BCAST || call->kind == KN_GATHER ? WRITER_WAITS : 1;
    kn_copy_choice_note(&segment->choices[pattern], bytes, true,
                        has_read ? weight * cost : INFINITY);
    kn_segment_finish(segment);
    return has_read;
}

/* KN_AGAIN if the other member has refused this one's offer. */
static int await_reader(struct kn_segment *segment)
{
    AWAIT(segment, kn_segment_poll_readers(segment, segment->call + 1, 0));
    return atomic_load_explicit(&other_of(segment)->refused_call, memory_order_relaxed) ==
                   segment->call
               ? KN_AGAIN
               : MPI_SUCCESS;
}

static void time_two_copies(struct kn_segment *segment, enum kn_pair_pattern pattern, size_t bytes)
{
    segment->timed = (struct kn_timed_call){kn_now(), bytes, pattern};
}

void kn_shm_note_two_copies(struct kn_segment *segment)
{
    const struct kn_timed_call timed = segment->timed;
    struct kn_copy_choice *choice = &segment->choices[timed.pattern];
    segment->timed.began = 0;
    /* A reader's time begins once the first chunk has been written. */
    const size_t first =
        timed.pattern == KN_PAIR_EXCHANGES ? 0 : kn_shm_chunk_bytes(segment, timed.bytes, false);
    kn_copy_choice_note(choice, timed.bytes, false,
                        kn_cost_since(timed.began, timed.bytes) * (float)(timed.bytes + first) /
                            (float)timed.bytes);
}

static KN_COLD int fail_length(const struct kn_pair_call *call,
                               const struct kn_stream_header *header)
{
    const int other = kn_subgroup_rank(call->group, !call->group->me);
    const int error = length_in(header) != call->incoming.bytes
                          ? kn_coll_mismatch(other, length_in(header), call->incoming.bytes)
                          : kn_fail(MPI_ERR_NOT_SAME,
                                    "rank %d does not expect the %zu bytes that this rank gives it",
                                    other, call->outgoing.bytes);
    kn_segment_finish(call->group->segment);
    return error;
}

/* The reader must be in the call, or an offer would keep a writer from running ahead. One that has
 * invited the last is given a moment to come. */
static bool is_invited(struct kn_segment *segment)
{
    const _Atomic uint64_t *invited = &other_of(segment)->invited_call;
    const uint64_t call = segment->call + 1, last = segment->last_long_write;
    segment->last_long_write = call;
    const bool is_expected = last && atomic_load_explicit(invited, memory_order_relaxed) >= last;
    for (int spins = is_expected && kn_may_spin() ? KN_SEGMENT_SPINS : 0;
         spins && atomic_load_explicit(invited, memory_order_relaxed) != call; spins--)
        kn_relax();
    return atomic_load_explicit(invited, memory_order_relaxed) == call;
}

static int write_only(const struct kn_pair_call *call)
{
    struct kn_segment *segment = call->group->segment;
    const uint64_t location =
        kn_seems_unchanged(&segment->sent, &call->outgoing) && is_invited(segment)
            ? kn_location_of(&call->outgoing)
            : 0;
    if (!location)
        return KN_AGAIN;
    kn_segment_begin(segment, call->kind, call->root);
    KN_TRY(offer(segment, call->outgoing.bytes, location));
    kn_segment_finish(segment);
    do_own_part(call);
    return await_reader(segment);
}

static int read_only(const struct kn_pair_call *call)
{
    struct kn_segment *segment = call->group->segment;
    const enum kn_pair_pattern pattern = pattern_of(call);
    const bool is_timed =
        kn_copy_choice_wants_time(&segment->choices[pattern], call->incoming.bytes);
    if (kn_chooses_single_copy(segment->choices[pattern].singles, call->incoming.bytes))
        atomic_store_explicit(&segment->own->invited_call, segment->call + 1, memory_order_relaxed);
    else if (!is_timed)
        return KN_AGAIN;
    kn_segment_begin(segment, call->kind, call->root);
    const struct kn_stream_header *header;
    AWAIT(segment, header = kn_segment_poll_header(segment, !segment->me));
    if (!is_offer(header)) {
        segment->call--;
        if (is_timed)
            time_two_copies(segment, pattern, call->incoming.bytes);
        return KN_AGAIN;
    }
    if (call->reduction ? length_in(header) != call->incoming.bytes
                        : !kn_shm_accepts(length_in(header), call->incoming.bytes))
        return fail_length(call, header);
    if (!take_offer(call, header))
        return KN_AGAIN;
    do_own_part(call);
    return MPI_SUCCESS;
}

static int exchange(const struct kn_pair_call *call)
{
    struct kn_segment *segment = call->group->segment;
    struct kn_copy_choice *choice = &segment->choices[KN_PAIR_EXCHANGES];
    const size_t bytes = call->outgoing.bytes;
    const bool is_in_place = call->outgoing.base == call->incoming.base;
    const uint64_t location = kn_chooses_single_copy(choice->singles, bytes) && !is_in_place &&
                                      kn_seems_unchanged(&segment->sent, &call->outgoing)
                                  ? kn_location_of(&call->outgoing)
                                  : 0;
    kn_segment_begin(segment, call->kind, call->root);
    KN_TRY(offer(segment, bytes, location));
    const struct kn_stream_header *header;
    AWAIT(segment, header = kn_segment_poll_header(segment, !segment->me));
    if (!is_offer(header) || length_in(header) != bytes)
        return fail_length(call, header);
    if (!location || !location_in(header)) {
        kn_segment_finish(segment);
        if (kn_copy_choice_wants_time(choice, bytes))
            time_two_copies(segment, KN_PAIR_EXCHANGES, bytes);
        return KN_AGAIN;
    }
    const bool has_read = take_offer(call, header);
    do_own_part(call);
    KN_TRY(await_reader(segment));
    return has_read ? MPI_SUCCESS : KN_AGAIN;
}

int kn_shm_try_single_copy(const struct kn_pair_call *call)
{
    return pattern_of(call) == KN_PAIR_EXCHANGES ? exchange(call)
           : call->outgoing.bytes                ? write_only(call)
                                                 : read_only(call);
}
