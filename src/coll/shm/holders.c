#include "coll/shm/holders.h"

#include "base/error.h"
#include "coll/shm/pool.h"
#include "node/node.h"
#include "node/region.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

/* Twice as many as a process may hold. */
enum { RECORDS_PER_RANK = 256 };

_Static_assert(KN_POOL_BUFFERS <= 16, "a holder has a bit for each");

/* A rank that dies as it joins or lets go may leave the count too high, but never too low. */
struct record {
    /* The generation, and in the lower half the holders; without any the record is free. The
     * generation is odd while the rest is being written. */
    _Atomic uint64_t state;
    uint64_t name;
    uint32_t bytes, members;
};

#define NEXT_GENERATION (UINT64_C(1) << 32)

static uint32_t record_count(void)
{
    return (uint32_t)kn_job.local_size * RECORDS_PER_RANK;
}

/* They are in a sparse region, which the first rank to need it allocates. NULL if that fails. */
static struct record *records(void)
{
    static struct record *_Atomic mapped;
    if (mapped)
        return mapped;
    const size_t bytes = record_count() * sizeof(struct record);
    uint64_t name;
    if (!kn_node->segment_records && kn_region_allocate(bytes, &name) == MPI_SUCCESS &&
        !atomic_compare_exchange_strong(&kn_node->segment_records, &(uint64_t){0}, name))
        kn_region_free(name, bytes);
    struct kn_region region;
    if (!kn_node->segment_records ||
        kn_region_attach(kn_node->segment_records, bytes, &region) != MPI_SUCCESS)
        kn_forget_fault();
    else if (!atomic_compare_exchange_strong(&mapped, &(struct record *){NULL}, region.base))
        kn_region_detach(&region, false);
    return mapped;
}

static bool take_record(struct record *table, struct kn_region_ticket *ticket)
{
    for (uint32_t turn = 0; turn < record_count(); turn++) {
        ticket->record = ((uint32_t)kn_job.local_rank * RECORDS_PER_RANK + turn) % record_count();
        struct record *record = &table[ticket->record];
        uint64_t state = record->state;
        if ((uint32_t)state ||
            !atomic_compare_exchange_strong(&record->state, &state, state + NEXT_GENERATION + 1))
            continue;
        record->name = ticket->name;
        record->bytes = ticket->bytes;
        record->members = ticket->members;
        ticket->generation = (uint32_t)((record->state += NEXT_GENERATION) / NEXT_GENERATION);
        return true;
    }
    return false;
}

struct kn_region_ticket kn_holders_create(size_t bytes, int members)
{
    struct kn_region_ticket ticket = {.bytes = (uint32_t)bytes, .members = (uint32_t)members};
    struct record *table = records();
    if (!table || kn_region_allocate(bytes, &ticket.name) != MPI_SUCCESS) {
        kn_forget_fault();
    } else if (!take_record(table, &ticket)) {
        kn_region_free(ticket.name, bytes);
        ticket.name = 0;
    }
    return ticket;
}

bool kn_holders_join(const struct kn_region_ticket *ticket)
{
    struct record *table = records();
    if (!table)
        return false;
    _Atomic uint64_t *state = &table[ticket->record].state;
    for (uint64_t seen = *state; (uint32_t)seen && seen / NEXT_GENERATION == ticket->generation;)
        if (atomic_compare_exchange_weak(state, &seen, seen + 1))
            return true;
    return false;
}

void kn_holders_enter(struct kn_holder *own)
{
    own->proc = kn_job.rank;
    own->holds = true;
}

void kn_holders_let_go(const struct kn_region_ticket *ticket, struct kn_holder *list,
                       struct kn_holder *own)
{
    if ((own && !atomic_exchange(&own->holds, false)) ||
        (uint32_t)atomic_fetch_sub(&records()[ticket->record].state, 1) != 1)
        return;
    for (uint32_t member = 0; list && member < ticket->members; member++)
        if (list[member].abandoned_buffers)
            kn_pool_give_back(kn_job_local_rank_of(list[member].proc),
                              list[member].abandoned_buffers);
    kn_region_free(ticket->name, ticket->bytes);
}

static void remove_failed_from(const struct record *table, uint32_t index)
{
    const struct record *record = &table[index];
    struct kn_region_ticket ticket = {.record = index,
                                      .generation = (uint32_t)(record->state / NEXT_GENERATION)};
    if (ticket.generation % 2 || !kn_holders_join(&ticket))
        return;
    ticket.name = record->name;
    ticket.bytes = record->bytes;
    ticket.members = record->members;
    struct kn_region start = {0};
    if (kn_region_attach(ticket.name, ticket.members * sizeof(struct kn_holder), &start) !=
        MPI_SUCCESS)
        kn_forget_fault();
    struct kn_holder *list = start.base;
    for (uint32_t member = 0; list && member < ticket.members; member++)
        if (list[member].holds && kn_proc_has_failed(list[member].proc))
            kn_holders_let_go(&ticket, list, &list[member]);
    kn_holders_let_go(&ticket, list, NULL);
    kn_region_detach(&start, false);
}

void kn_holders_remove_failed(void)
{
    static atomic_int failures_seen;
    const int failures = kn_failed_count();
    bool is_any_here = false;
    for (int place = atomic_exchange(&failures_seen, failures); place < failures; place++)
        is_any_here |= kn_shm_reaches(kn_failed_at(place)->proc);
    const struct record *table = is_any_here ? records() : NULL;
    for (uint32_t index = 0; table && index < record_count(); index++)
        remove_failed_from(table, index);
}
