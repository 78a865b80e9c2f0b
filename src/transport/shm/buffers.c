/* Buffers start small, and grow only as a link's traffic pays for them. */
#include "transport/shm/buffers.h"

#include <unistd.h>

#include "base/caches.h"
#include "node/buffer_growth.h"
#include "node/dirty_lines.h"
#include "wireup/wireup.h"

enum {
    SMALLEST_COPY_BUFFER = 16 << 10,
    SMALLEST_BOUNCE_BUFFER = 4 << 10,
    /* A link may make this much at once, before its traffic has paid for any. */
    ALLOWANCE = 64 << 10,
    /* Once an endpoint has made this much, its buffers stop growing, so many peers cost little
       each. */
    BUDGET = 12 << 20,
};

static bool is_paid_for(const struct kn_shm_link *link, size_t bytes, size_t coming)
{
    return kn_buffer_may_grow(link->spent + bytes, ALLOWANCE, link->carried + coming);
}

static bool is_in_budget(const struct kn_shm_link *link, const struct kn_region *old, size_t bytes)
{
    return kn_shm_state(link->peer->endpoint)->buffer_bytes + bytes - old->bytes <= BUDGET;
}

static size_t at_least_a_page(size_t power_of_two)
{
    return KN_MAX(power_of_two, (size_t)getpagesize());
}

static void replace(struct kn_shm_link *link, struct kn_region *region, size_t bytes, bool free_old)
{
    kn_shm_state(link->peer->endpoint)->buffer_bytes += bytes - region->bytes;
    link->spent += bytes;
    kn_region_detach(region, free_old);
    kn_region_create_or_die(bytes, region);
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
    if (!is_paid_for(link, bytes, 0) || !is_in_budget(link, &link->bounce_buffers[number], bytes))
        return false;
    if (!link->held_count) {
        link->bounce_buffers_made++;
        link->held[link->held_count++] = number;
    }
    replace(link, &link->bounce_buffers[number], bytes, true);
    return true;
}
