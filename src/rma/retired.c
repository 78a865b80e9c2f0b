#include "rma/retired.h"

#include <unistd.h>

#include "base/memory.h"
#include "node/node.h"
#include "rma/direct.h"
#include "rma/heap.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

struct retired {
    struct kn_link link;
    uint64_t window_id;
    void *locks, *allocation;
    /* The window's ranks on this node. If it was never made they are not known, and it stays. */
    int count;
    struct neighbor {
        int proc;
        /* Of its struct kn_win_allocation, in the node's file. */
        uint64_t offset;
    } neighbors[];
};

static struct kn_list all_retired;

/* The heap's mapping, if the allocation is a region of its own. */
static struct kn_mapping *region_of(const struct kn_win *win)
{
    struct kn_mapping *mapping = kn_mapping_at(win->allocation);
    return mapping && !mapping->slab ? mapping : NULL;
}

void kn_win_publish_allocation(struct kn_win *win)
{
    if (!win->may_fail)
        return;
    struct kn_win_allocation *own = &win->locks->allocation;
    struct kn_mapping *mapping = region_of(win);
    own->window_id = kn_win_id(win);
    if (mapping) {
        own->region = mapping->region.name;
        own->bytes = mapping->region.bytes;
        mapping->published = own;
    } else if (!win->allocation && win->mapping && win->mapping->published) {
        /* This window lies in another's memory, and may have ranks that the other lacks. */
        win->mapping->published->bytes = 0;
    }
}

static void retire(struct kn_win *win)
{
    struct retired *retired =
        kn_allocate(1, sizeof *retired + (size_t)win->mappable_count * sizeof(struct neighbor));
    retired->window_id = kn_win_id(win);
    retired->count = win->mappable_count;
    for (int i = 0; i < retired->count; i++) {
        const struct kn_mappable_rank *other = &win->mappable_ranks[i];
        retired->neighbors[i] = (struct neighbor){kn_win_proc(win, other->rank),
                                                  other->locks.region + other->locks.offset +
                                                      offsetof(struct kn_win_locks, allocation)};
    }
    retired->locks = win->locks;
    if (win->flavor == MPI_WIN_FLAVOR_SHARED || (win->locks && win->locks->is_queried)) {
        retired->allocation = win->allocation;
        win->allocation = NULL;
    }
    win->locks = NULL;
    kn_list_append(&all_retired, &retired->link);
}

void kn_win_withdraw_allocation(struct kn_win *win)
{
    if (!win->may_fail)
        return;
    struct kn_mapping *mapping = region_of(win);
    if (mapping)
        mapping->published = NULL;
    if (win->locks)
        atomic_store_explicit(&win->locks->allocation.window_id, 0, memory_order_release);
    if (win->has_failed && (kn_mapping_at(win->locks) || kn_mapping_at(win->allocation)))
        retire(win);
    kn_retired_collect();
}

/* False if it has freed the window. Its locks may then be any memory, which is why they are not
 * mapped. */
static bool read_allocation(const struct retired *retired, const struct neighbor *neighbor,
                            struct kn_win_allocation *allocation)
{
    return pread(kn_job.shared_fd, allocation, sizeof *allocation, (off_t)neighbor->offset) ==
               sizeof *allocation &&
           allocation->window_id == retired->window_id;
}

static bool is_in_use(const struct retired *retired)
{
    struct kn_win_allocation allocation;
    for (int i = 0; i < retired->count; i++)
        if (!kn_proc_has_failed(retired->neighbors[i].proc) &&
            read_allocation(retired, &retired->neighbors[i], &allocation))
            return true;
    return !retired->count;
}

/* Several ranks may do this, so the regions' names are not used again. */
static void discard_allocations_of_dead(const struct retired *retired)
{
    for (int i = 0; i < retired->count; i++)
        if (kn_proc_has_failed(retired->neighbors[i].proc))
            kn_node->processes[kn_job_local_rank_of(retired->neighbors[i].proc)].has_lost_regions =
                true;
    struct kn_win_allocation allocation;
    for (int i = 0; i < retired->count; i++)
        if (kn_proc_has_failed(retired->neighbors[i].proc) &&
            read_allocation(retired, &retired->neighbors[i], &allocation) && allocation.bytes)
            kn_region_discard(allocation.region, allocation.bytes);
}

void kn_retired_collect(void)
{
    KN_LIST_FOR_EACH (link, &all_retired) {
        struct retired *retired = (struct retired *)link;
        /* Of two ranks that free the window at once, one sees that the other has. */
        kn_fence(memory_order_seq_cst);
        if (is_in_use(retired))
            continue;
        discard_allocations_of_dead(retired);
        kn_heap_free(retired->locks);
        kn_heap_free(retired->allocation);
        kn_list_remove(&all_retired, link);
        free(retired);
    }
}
