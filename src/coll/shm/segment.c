/* Waiting for other members, and waking them. */
#include "coll/shm/segment.h"

#include "coll/shm/memory.h"
#include "coll/state.h"
#include "p2p/endpoints.h"
#include "p2p/request.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

static void note_wait(struct kn_segment *segment, const _Atomic uint64_t *word, uint64_t wanted)
{
    segment->lowest->awaited_word = word;
    segment->lowest->awaited_value = wanted;
    segment->lowest->awaiting = segment->own;
}

bool kn_segment_spin(struct kn_segment *segment, int index, const _Atomic uint64_t *word,
                     uint64_t wanted)
{
    for (int spins = segment->is_blocking && kn_may_spin() ? KN_SEGMENT_SPINS : 0; spins; spins--) {
        kn_relax();
        if (kn_segment_has_reached(word, wanted))
            return true;
    }
    note_wait(segment, word, wanted);
    atomic_store_explicit(&segment->own->wanted, wanted, memory_order_relaxed);
    atomic_store_explicit(&segment->own->awaited, index + 1, memory_order_relaxed);
    return false;
}

void kn_segment_stall(struct kn_segment *segment)
{
    static const _Atomic uint64_t always_zero;
    note_wait(segment, &always_zero, 1);
}

bool kn_segment_member_is_gone(const struct kn_segment *segment, int index)
{
    const struct kn_tiers *tiers = segment->tiers;
    int tier = 0;
    while (tiers->segments[tier] != segment)
        tier++;
    const int rank = kn_tiers_rank_at(tiers, tiers->grouping.tiers[tier].group->bounds[index]);
    return segment->members[index].has_left ||
           kn_proc_has_failed(kn_procs_at(&segment->comm->peers, rank));
}

bool kn_segment_awaited_is_gone(const struct kn_segment *segment)
{
    struct kn_segment *const *tier = segment->tiers->segments;
    while ((*tier)->own != segment->awaiting)
        tier++;
    const int awaited = atomic_load_explicit(&segment->awaiting->awaited, memory_order_relaxed);
    return awaited && kn_segment_member_is_gone(*tier, awaited - 1);
}

void kn_segment_announce_leaving(struct kn_segment *segment)
{
    segment->own->has_left = true;
    /* The program may now change a buffer that it has offered. Pairs with read_offer(). */
    atomic_thread_fence(memory_order_seq_cst);
    for (int turn = 1; turn < segment->size; turn++)
        if (segment->members[(segment->me + turn) % segment->size].awaited == segment->me + 1)
            kn_shm_wake(kn_job.local_rank + segment->others[turn - 1]);
}

struct segment_wait {
    struct kn_task task;
    const struct kn_segment *segment;
    struct kn_request *request;
};

static bool complete_if_ready(struct kn_task *task)
{
    const struct segment_wait *wait = KN_CONTAINER(task, struct segment_wait, task);
    const bool is_ready = kn_segment_wait_is_over(wait->segment);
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
                                kn_request_create(&plain, segment->comm, NULL)};
    kn_task_enqueue(kn_held_endpoint(), &wait.task);
    kn_request_finish(wait.request, NULL);
}

static KN_COLD int give_up(struct kn_segment *segment)
{
    kn_coll_state(kn_subgroup_comm(segment->tiers->node))->fast_path = NULL;
    kn_segment_leave(segment);
    return kn_fail_for_comm(segment->comm);
}

int kn_segment_wait(struct kn_segment *segment)
{
    if (kn_unlikely(atomic_load_explicit(&kn_threaded, memory_order_relaxed)))
        wait_among_threads(segment);
    else
        KN_WAIT_FOR_AND_THEN(.request = NULL, kn_segment_can_resume(segment),
                             kn_segment_wait_is_over(segment));
    /* A member may have done its part just before it went. */
    if (kn_unlikely(!kn_segment_can_resume(segment)))
        return give_up(segment);
    kn_segment_resume(segment);
    return MPI_SUCCESS;
}

static void mark_next_call(const struct kn_segment *segment, _Atomic uint64_t *first)
{
    const uint64_t call = segment->call + 1;
    for (uint64_t seen = 0; !atomic_compare_exchange_strong(first, &seen, call) && seen > call;)
        continue;
}

void kn_segment_mark_incomplete(struct kn_segment *segment)
{
    if (kn_comm_fault(segment->comm))
        kn_segment_leave(segment);
    if (!segment->has_left)
        mark_next_call(segment, segment->first_incomplete_call);
}

void kn_segment_ask_to_close(struct kn_segment *segment)
{
    if (!segment->has_left)
        mark_next_call(segment, segment->first_unwanted_call);
}

void kn_segment_skip_call(struct kn_segment *segment)
{
    const struct kn_tiers *tiers = segment->tiers;
    for (int tier = 0; tier < tiers->grouping.tier_count; tier++)
        tiers->segments[tier]->call++;
    kn_tiers_finish(tiers);
}

/* Only those that wait for this value are woken, or each call would make a system call for every
 * pair of members. A member writes both words before it announces a sleep: see node/sleep.h. */
void kn_segment_wake(const struct kn_segment *segment, uint64_t value)
{
    const struct kn_control_block *own = kn_held_endpoint()->control;
    for (int turn = 1; turn < segment->size; turn++) {
        const int distance = segment->others[turn - 1];
        const struct kn_segment_member *other =
            &segment->members[(segment->me + turn) % segment->size];
        if (kn_control_block_has_sleeper(own + distance) &&
            atomic_load_explicit(&other->awaited, memory_order_relaxed) == segment->me + 1 &&
            (int64_t)(value - atomic_load_explicit(&other->wanted, memory_order_relaxed)) >= 0)
            kn_shm_wake(kn_job.local_rank + distance);
    }
}

bool kn_segment_is_read(const struct kn_segment *segment, uint64_t call)
{
    for (int index = 0; index < segment->size; index++)
        if (index != segment->me &&
            !kn_segment_has_reached(&segment->members[index].position,
                                    kn_segment_position(call + 1, 0)) &&
            !kn_segment_member_is_gone(segment, index))
            return false;
    return true;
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
