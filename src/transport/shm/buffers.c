/* Buffers start small, and grow only as a link's traffic pays for them. An endpoint's budget covers
 * the copy buffers that it fills and the bounce buffers that it has mapped. When that is spent,
 * idle links give theirs up. */
#include "transport/shm/buffers.h"

#include <unistd.h>

#include "base/caches.h"
#include "base/memory_tools.h"
#include "node/buffer_growth.h"
#include "node/dirty_lines.h"
#include "wireup/wireup.h"

enum {
    SMALLEST_COPY_BUFFER = 16 << 10,
    SMALLEST_BOUNCE_BUFFER = 4 << 10,
    /* A link may make this much at once, before its traffic has paid for any. */
    ALLOWANCE = 64 << 10,
    /* For all of an endpoint's buffers, so that many peers cost little each. */
    BUDGET = 12 << 20,
};

/* A link is idle if it has carried nothing for this long, which is far longer than it takes to make
 * its first buffers again. */
#define IDLE_TIME (100 * KN_MILLISECOND)

static bool is_paid_for(const struct kn_shm_link *link, size_t bytes, size_t coming)
{
    return kn_buffer_may_grow(link->spent + bytes, ALLOWANCE, link->carried + coming);
}

/* A packet handler may be reading a buffer of the link's next packet. */
static bool is_at_rest(const struct kn_shm_link *link)
{
    return !link->peer->backlog.first && !link->received &&
           !(link->in.ring && kn_ring_has_packet(link)) && kn_ring_is_read(link);
}

void kn_ring_give_up_buffers(struct kn_shm_link *link)
{
    struct kn_shm_state *state = kn_shm_state(link->peer->endpoint);
    struct kn_region *copy_buffer = &link->out.copy_buffer;
    state->buffer_bytes -= copy_buffer->bytes;
    if (copy_buffer->base && link->written_here)
        kn_region_discard(copy_buffer->name, copy_buffer->bytes);
    kn_region_detach(copy_buffer, !link->written_here);
    for (int number = 0; number < KN_BOUNCE_BUFFERS; number++) {
        state->buffer_bytes -= link->bounce_buffers[number].bytes;
        kn_region_detach(&link->bounce_buffers[number],
                         memchr(link->held, number, link->held_count));
    }
    link->written_here = link->carried = link->spent = 0;
}

static KN_NOINLINE void reclaim(struct kn_shm_state *state, const struct kn_shm_link *in_use)
{
    const int64_t now = kn_now();
    if (now - state->last_reclaim < IDLE_TIME)
        return;
    state->last_reclaim = now;
    KN_LIST_FOR_EACH (item, &state->all_links) {
        struct kn_shm_link *link = KN_CONTAINER(item, struct kn_shm_link, among_links);
        if (link != in_use && link->carried == link->carried_at_reclaim &&
            !link->received_bounce_buffer && is_at_rest(link))
            kn_ring_give_up_buffers(link);
        link->carried_at_reclaim = link->carried;
        link->received_bounce_buffer = false;
    }
}

static bool is_in_budget(const struct kn_shm_link *link, const struct kn_region *old, size_t bytes)
{
    struct kn_shm_state *state = kn_shm_state(link->peer->endpoint);
    if (state->buffer_bytes + bytes - old->bytes > BUDGET)
        reclaim(state, link);
    return state->buffer_bytes + bytes - old->bytes <= BUDGET;
}

/* Whoever replaces a bounce buffer holds it, and has freed it. An old copy buffer is the receiver's
 * to free. */
void kn_ring_follow_sender(struct kn_shm_link *link, struct kn_region *region,
                           const struct kn_ring_piece *piece)
{
    struct kn_shm_state *state = kn_shm_state(link->peer->endpoint);
    const bool is_bounce_buffer = piece->bounce_buffer < KN_BOUNCE_BUFFERS;
    if (is_bounce_buffer && (state->buffer_bytes += piece->capacity - region->bytes) > BUDGET)
        reclaim(state, link);
    kn_region_detach(region, !is_bounce_buffer);
    kn_region_attach_or_die(piece->name, piece->capacity, region);
}

static size_t at_least_a_page(size_t power_of_two)
{
    return KN_MAX(power_of_two, (size_t)getpagesize());
}

void kn_ring_create_near_reader(const struct kn_shm_link *link, size_t bytes,
                                struct kn_region *region)
{
    const struct kn_process_block *reader =
        &kn_node->processes[kn_job_local_rank_of(link->peer->proc)];
    /* It says where it runs before it opens an endpoint. */
    KN_NEAR(reader->endpoints ? reader->locality.numa_node : KN_ANYWHERE,
            kn_region_create_or_die(bytes, region));
}

static void replace(struct kn_shm_link *link, struct kn_region *region, size_t bytes, bool free_old)
{
    kn_shm_state(link->peer->endpoint)->buffer_bytes += bytes - region->bytes;
    link->spent += bytes;
    kn_region_detach(region, free_old);
    kn_ring_create_near_reader(link, bytes, region);
    kn_buffer_populate(region->base, bytes);
}

/* Dirtied lines are best rewritten while a cache still has them. */
static size_t largest_copy_buffer(void)
{
    return kn_dirtying_pays() ? kn_caches()->per_core / 4 : 2 * kn_caches()->per_core;
}

/* The receiver frees the old copy buffer, on seeing the first piece in the new one. */
void kn_ring_fit_copy_buffer(struct kn_shm_link *link, size_t length)
{
    struct kn_region *copy_buffer = &link->out.copy_buffer;
    /* An eager message should not wait for its receiver. */
    size_t needed = KN_MIN(length, KN_SHM_EAGER_LIMIT);
    if (kn_likely(copy_buffer->bytes >= needed &&
                  !is_paid_for(link, 2 * copy_buffer->bytes, length)))
        return;
    size_t bytes = copy_buffer->bytes ? copy_buffer->bytes : at_least_a_page(SMALLEST_COPY_BUFFER);
    while (bytes < needed && is_in_budget(link, copy_buffer, 2 * bytes))
        bytes *= 2;
    /* It grows fourfold or more, since each size on the way costs fresh memory. */
    size_t largest = largest_copy_buffer();
    for (size_t next = 2 * bytes; next <= largest && is_paid_for(link, next, length) &&
                                  is_in_budget(link, copy_buffer, next);
         next *= 2)
        if (copy_buffer->bytes && (next >= 4 * copy_buffer->bytes || 2 * next > largest))
            bytes = next;
    if (bytes == copy_buffer->bytes)
        return;
    replace(link, copy_buffer, bytes, !link->written_here);
    link->written_here = 0;
    link->written_limit = link->written + (uint32_t)bytes;
}

/* Memcheck would take the peer's bytes in a bounce buffer to be as undefined as those last sent
 * from there. A rank says whether it runs under that before it opens an endpoint. */
static bool may_involve_memcheck(const struct kn_shm_link *link)
{
    const struct kn_process_block *peer =
        &kn_node->processes[kn_job_local_rank_of(link->peer->proc)];
    return kn_runs_under(KN_MEMCHECK) || !peer->endpoints || peer->is_under_memcheck;
}

bool kn_ring_make_bounce_buffer(struct kn_shm_link *link, size_t length)
{
    /* A peer that has sent none back would keep further ones too. */
    int most = link->bounce_buffer_came ? KN_BOUNCE_BUFFERS / 2 : 1;
    if ((!link->held_count && link->bounce_buffers_made >= most) ||
        length > 2 * kn_caches()->per_core)
        return false;
    size_t bytes = at_least_a_page(SMALLEST_BOUNCE_BUFFER);
    while (bytes < length)
        bytes *= 2;
    uint8_t number = link->held_count
                         ? link->held[link->held_count - 1]
                         : 2 * link->bounce_buffers_made + (link->peer->proc < kn_job.rank);
    if (!is_paid_for(link, bytes, 0) || !is_in_budget(link, &link->bounce_buffers[number], bytes) ||
        may_involve_memcheck(link))
        return false;
    if (!link->held_count) {
        link->bounce_buffers_made++;
        link->held[link->held_count++] = number;
    }
    replace(link, &link->bounce_buffers[number], bytes, true);
    return true;
}
