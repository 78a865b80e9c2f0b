/* Buffers start small, and grow only as a link's traffic pays for them. */
#include "transport/shm/buffers.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/caches.h"
#include "node/dirty_lines.h"
#include "wireup/wireup.h"

enum {
    SMALLEST_AREA = 16 << 10,
    SMALLEST_SHUTTLE = 4 << 10,
    /* A link may make this much at once, before its traffic has paid for any. */
    ADVANCE = 64 << 10,
    /* Once a rank has made this much, its buffers stop growing, so many peers cost little each. */
    BUDGET = 12 << 20,
};

static size_t bytes_made;

static bool is_paid_for(const struct kn_shm_link *link, size_t bytes, size_t coming)
{
    return link->spent + bytes <= ADVANCE + (link->carried + coming) / KN_REGION_PRICE;
}

static bool is_in_budget(const struct kn_region *old, size_t bytes)
{
    return bytes_made + bytes - old->bytes <= BUDGET;
}

static size_t at_least_a_page(size_t power_of_two)
{
    return KN_MAX(power_of_two, (size_t)getpagesize());
}

static void replace(struct kn_shm_link *link, struct kn_region *region, size_t bytes, bool free_old)
{
    bytes_made += bytes - region->bytes;
    link->spent += bytes;
    kn_region_detach(region, free_old);
    kn_region_create_or_die(bytes, region);
    /* One call is cheaper than a fault for each page. */
    madvise(region->base, bytes, MADV_POPULATE_WRITE);
}

/* Marked lines are best rewritten while a cache still has them. */
static size_t largest_area(void)
{
    return kn_dirtying_pays() ? kn_caches()->per_core / 4 : 2 * kn_caches()->per_core;
}

/* The receiver frees the old area, on seeing the first piece in the new one. */
void kn_ring_fit_area(struct kn_shm_link *link, size_t length)
{
    struct kn_region *area = &link->out.area;
    /* An eager message should not wait for its receiver. */
    size_t needed = KN_MIN(length, KN_SHM_EAGER_LIMIT);
    if (kn_likely(area->bytes >= needed && !is_paid_for(link, 2 * area->bytes, length)))
        return;
    size_t bytes = area->bytes ? area->bytes : at_least_a_page(SMALLEST_AREA);
    while (bytes < needed && is_in_budget(area, 2 * bytes))
        bytes *= 2;
    /* Long steps leave less memory behind that was made in vain. */
    size_t largest = largest_area();
    for (size_t next = 2 * bytes;
         next <= largest && is_paid_for(link, next, length) && is_in_budget(area, next); next *= 2)
        if (area->bytes && (next >= 4 * area->bytes || 2 * next > largest))
            bytes = next;
    if (bytes == area->bytes)
        return;
    replace(link, area, bytes, !link->written_here);
    link->written_here = 0;
    link->written_limit = link->written + (uint32_t)bytes;
}

bool kn_ring_make_shuttle(struct kn_shm_link *link, size_t length)
{
    /* Where none has come the other way, more would be lost too. */
    int most = link->shuttle_came ? KN_SHUTTLES / 2 : 1;
    if ((!link->held_count && link->shuttles_made >= most) || length > 2 * kn_caches()->per_core)
        return false;
    size_t bytes = at_least_a_page(SMALLEST_SHUTTLE);
    while (bytes < length)
        bytes *= 2;
    uint8_t number = link->held_count ? link->held[link->held_count - 1]
                                      : 2 * link->shuttles_made + (link->peer->proc < kn_job.rank);
    if (!is_paid_for(link, bytes, 0) || !is_in_budget(&link->shuttles[number], bytes))
        return false;
    if (!link->held_count) {
        link->shuttles_made++;
        link->held[link->held_count++] = number;
    }
    replace(link, &link->shuttles[number], bytes, true);
    return true;
}
