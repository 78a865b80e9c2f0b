#include "coll/shm/rounds.h"

#include "base/log.h"
#include "base/memory.h"

/* Beside the numbers of a pool's buffers. */
enum { RESERVE = KN_POOL_BUFFERS, NO_BUFFER };

/* Among tiers, a member does not see when all have read its buffer. So it keeps that many loans for
 * as long as their segments last, and for any other the call ends with one more barrier. */
enum { MOST_KEPT_LOANS = 2 };
static atomic_int kept_loans;

/* What each member tells the others. Its attached data follows, up to a multiple of this size. */
struct description {
    uint64_t value : 56, buffer : 5, half : 1, ends_with_barrier : 1, has_attached : 1;
};

static bool is_read(const struct kn_loan *loan)
{
    const struct kn_tiers *tiers = KN_CONTAINER(loan, struct kn_tiers, rounds.loan);
    return kn_grouping_is_flat(&tiers->grouping) && !tiers->rounds.is_in_use &&
           kn_segment_is_read(tiers->segments[0], tiers->rounds.last_call);
}

uint32_t kn_rounds_abandon_loan(struct kn_tiers *tiers)
{
    kept_loans -= tiers->rounds.is_kept;
    return kn_loan_abandon(&tiers->rounds.loan);
}

static void take_buffer(struct kn_rounds *rounds)
{
    struct kn_tiers *tiers = rounds->call.tiers;
    struct kn_loan *loan = &tiers->rounds.loan;
    rounds->keeps_loan = true;
    if (!kn_loan_resume(loan)) {
        loan->is_read = is_read;
        if (kn_loan_begin(loan, 0, tiers->segments[0]->copy_buffers.pool_buffers) &&
            !kn_grouping_is_flat(&tiers->grouping)) {
            const bool is_kept = atomic_fetch_add(&kept_loans, 1) < MOST_KEPT_LOANS;
            kept_loans -= !is_kept;
            rounds->keeps_loan = tiers->rounds.is_kept = is_kept;
            rounds->ends_with_barrier = !is_kept;
        }
    }
    tiers->rounds.is_in_use = loan->base;
    rounds->buffer = loan->base ? (uint8_t)loan->number : RESERVE;
}

static char *half_of(struct kn_tiers *tiers, int position, int buffer, long half)
{
    if (kn_likely(buffer != RESERVE))
        return kn_pool_buffer(kn_pool_buffer_name(tiers->local_ranks[position], buffer)) +
               half % 2 * (KN_SMALL_POOL_BUFFER_BYTES / 2);
    struct kn_region *reserves = &tiers->rounds.reserves;
    if (!reserves->base &&
        kn_region_attach(reserves->name, reserves->bytes, reserves) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
    return (char *)reserves->base + (2L * position + half % 2) * (KN_RESERVE_BYTES / 2);
}

char *kn_rounds_output(struct kn_rounds *rounds)
{
    struct kn_tiers *tiers = rounds->call.tiers;
    return half_of(tiers, tiers->grouping.position, rounds->buffer,
                   tiers->rounds.half + rounds->step);
}

const char *kn_rounds_input(struct kn_rounds *rounds, int position)
{
    struct kn_tiers *tiers = rounds->call.tiers;
    const struct kn_round_peer *peer = &tiers->rounds.peers[position];
    return half_of(tiers, position, peer->buffer, peer->half + rounds->step - 1);
}

bool kn_rounds_all_have_buffers(const struct kn_rounds *rounds)
{
    const struct kn_tiers *tiers = rounds->call.tiers;
    for (int position = 0; position < tiers->grouping.size; position++)
        if (tiers->rounds.peers[position].buffer == NO_BUFFER)
            return false;
    return true;
}

static void work(struct kn_rounds *rounds, const void *args)
{
    KN_CHUNK_WORK(rounds->work_bytes, rounds->algorithm->work(args, rounds));
}

/* Step 0 comes before the members meet, in the hope that all have a loan. */
static void begin(struct kn_rounds *rounds, const void *args)
{
    struct kn_tiers *tiers = rounds->call.tiers;
    rounds->buffer = NO_BUFFER;
    if (rounds->needs_buffer)
        take_buffer(rounds);
    rounds->round_bytes = tiers->rounds.round_bytes;
    rounds->algorithm->divide(args, rounds);
    if (rounds->buffer < RESERVE)
        work(rounds, args);
    const struct description own = {rounds->value, rounds->buffer, tiers->rounds.half,
                                    rounds->ends_with_barrier, rounds->attached.bytes > 0};
    char *record = kn_tree_scratch(tiers);
    memcpy(record, &own, sizeof own);
    kn_data_read(&rounds->attached, 0, record + sizeof own, rounds->attached.bytes);
    kn_tree_start(
        &rounds->tree,
        (struct kn_payload){record, sizeof own + KN_ROUND_UP(rounds->attached.bytes, sizeof own)});
}

static int meet(struct kn_rounds *rounds, const void *args)
{
    struct kn_tiers *tiers = rounds->call.tiers;
    if (!tiers->rounds.peers)
        tiers->rounds.peers =
            kn_allocate((size_t)tiers->grouping.size, sizeof *tiers->rounds.peers);
    const char *record = rounds->tree.payload.base;
    bool has_reserve = false;
    for (int position = 0; position < tiers->grouping.size; position++) {
        struct description theirs;
        memcpy(&theirs, record, sizeof theirs);
        record += sizeof theirs;
        tiers->rounds.peers[position] =
            (struct kn_round_peer){theirs.value, theirs.has_attached ? record : NULL,
                                   .buffer = theirs.buffer, .half = theirs.half};
        record += theirs.has_attached ? KN_ROUND_UP((size_t)theirs.value, sizeof theirs) : 0;
        has_reserve |= theirs.buffer == RESERVE;
        rounds->ends_with_barrier |= theirs.ends_with_barrier;
    }
    if (has_reserve) {
        rounds->round_bytes = KN_RESERVE_BYTES / 2;
        rounds->algorithm->divide(args, rounds);
    }
    rounds->step = !has_reserve;
    return rounds->algorithm->agree(args, rounds);
}

/* The others may still be reading the half that was written last, so the next call begins with the
 * other one. */
static int end(struct kn_rounds *rounds, int outcome)
{
    struct kn_tiers *tiers = rounds->call.tiers;
    struct kn_round_buffers *buffers = &tiers->rounds;
    buffers->half = (buffers->half + (unsigned)rounds->last_step) % 2;
    if (rounds->buffer < RESERVE) {
        buffers->is_in_use = false;
        buffers->last_call = tiers->segments[0]->call;
        (rounds->keeps_loan ? kn_loan_pause : kn_loan_end)(&buffers->loan);
    }
    kn_tiers_finish(tiers);
    return outcome;
}

int kn_rounds_advance(struct kn_rounds *rounds, const void *args)
{
    const struct kn_tree_call *call = &rounds->call;
    if (rounds->phase == KN_ROUNDS_BEGIN) {
        begin(rounds, args);
        rounds->phase = KN_ROUNDS_MEET;
    }
    if (rounds->phase == KN_ROUNDS_MEET) {
        int outcome = kn_tree_advance(call, &rounds->tree);
        if (outcome == KN_AGAIN)
            return outcome;
        if (!outcome && (call->listener == KN_EVERYONE || call->listener == call->tiers->node->me))
            outcome = meet(rounds, args);
        if (!rounds->last_step)
            return end(rounds, outcome);
        rounds->phase = KN_ROUNDS_WORK;
    }
    for (;; rounds->phase = KN_ROUNDS_WORK) {
        if (rounds->phase == KN_ROUNDS_WORK) {
            work(rounds, args);
            if (rounds->step == rounds->last_step && !rounds->ends_with_barrier)
                break;
            kn_tiers_next_call(call->tiers);
            kn_tree_start(&rounds->tree, (struct kn_payload){0});
            rounds->phase = KN_ROUNDS_WAIT;
        }
        /* The members have agreed on the length, so this cannot fail. */
        if (kn_tree_advance(call, &rounds->tree) == KN_AGAIN)
            return KN_AGAIN;
        if (rounds->step++ == rounds->last_step)
            break;
    }
    return end(rounds, MPI_SUCCESS);
}

int kn_pieces_relays(const struct kn_grouping *grouping)
{
    return KN_DIVIDE_UP(grouping->size - grouping->smallest_socket, grouping->smallest_socket);
}

void kn_pieces_read(const struct kn_pieces *pieces, const void *args, struct kn_rounds *rounds,
                    long round)
{
    const struct kn_grouping *grouping = &rounds->call.tiers->grouping;
    const struct kn_subgroup *node = rounds->call.tiers->node;
    /* Each begins elsewhere, so that they do not all wait for the same lines. */
    for (int turn = 0; turn < grouping->size; turn++) {
        const int position = kn_subgroup_shift(node, grouping->position, turn);
        const int distance = kn_subgroup_shift(node, position, -grouping->socket_first);
        size_t bytes = pieces->length(args, rounds, position, round);
        if (!pieces->relays || grouping->socket_size < grouping->smallest_socket ||
            distance < grouping->socket_size) {
            if (bytes)
                pieces->store(args, rounds, position, round,
                              (struct kn_payload){kn_rounds_input(rounds, position), bytes});
            continue;
        }
        const int relay = grouping->socket_first + distance % grouping->socket_size;
        const size_t place = (size_t)(distance / grouping->socket_size) * pieces->most_bytes;
        if (bytes && relay == grouping->position)
            memcpy(kn_rounds_output(rounds) + place, kn_rounds_input(rounds, position), bytes);
        bytes = pieces->length(args, rounds, position, round - 1);
        if (bytes)
            pieces->store(args, rounds, position, round - 1,
                          (struct kn_payload){kn_rounds_input(rounds, relay) + place, bytes});
    }
}
