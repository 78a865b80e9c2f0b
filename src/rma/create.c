/* Making and freeing windows. A rank that fails still takes part, so that all fail together. */
#include <limits.h>

#include "base/fork.h"
#include "base/memory.h"
#include "create/bytes.h"
#include "create/create.h"
#include "object/attribute.h"
#include "object/errhandler.h"
#include "rma/epoch.h"
#include "rma/fabric.h"
#include "rma/heap.h"
#include "rma/wire.h"
#include "wireup/wireup.h"

/* What a rank tells the others. */
struct card {
    int64_t error;
    struct kn_extent extent;
    struct kn_place memory, control;
    struct kn_fabric_card fabric;
};

int kn_windows_taking_messages;

static struct kn_map windows;

struct kn_win *kn_win_find(uint64_t id)
{
    return kn_map_get(&windows, id);
}

/* Frees all but what a request that outlives the window needs: its error handler. */
static void dismantle(struct kn_win *win)
{
    kn_win_close_targets(win);
    kn_win_fabric_stop(win);
    kn_map_remove(&windows, kn_win_id(win));
    kn_windows_taking_messages -= win->takes_messages;
    kn_serve_stop(win);
    kn_ranges_free_all(&win->attached);
    kn_mapping_close(win->mapping);
    kn_heap_free(win->allocation);
    kn_heap_free(win->control);
    kn_release(win->hints);
    kn_release(win->comm);
    free(win->extents);
    free(win->neighbors);
    win->object.kind = KN_NO_KIND;
}

static void destroy(struct kn_object *object)
{
    free(object);
}

/* A shared window needs the node's memory even where messages are made to use another transport. */
static bool is_near(const struct kn_win *win, int rank)
{
    int proc = kn_win_proc(win, rank);
    if (win->flavor == MPI_WIN_FLAVOR_SHARED)
        return proc < kn_job.size && kn_job_node_of(proc) == kn_job.node;
    return win->flavor != MPI_WIN_FLAVOR_DYNAMIC && kn_shm_reaches(proc);
}

static enum kn_sharing sharing_of(const struct kn_win *win)
{
    for (int rank = 0; rank < win->size; rank++)
        if (rank != win->rank && is_near(win, rank))
            return win->flavor == MPI_WIN_FLAVOR_SHARED ? KN_SHARED : KN_SHARED_IF_POSSIBLE;
    return KN_PRIVATE;
}

static int check_arguments(const struct kn_win *win)
{
    if (win->extent.size < 0)
        return kn_fail(MPI_ERR_SIZE, "size is %ld, but must not be negative",
                       (long)win->extent.size);
    if (win->extent.unit <= 0)
        return kn_fail(MPI_ERR_DISP, "disp_unit is %ld, but must be positive",
                       (long)win->extent.unit);
    for (int rank = 0; win->flavor == MPI_WIN_FLAVOR_SHARED && rank < win->size; rank++)
        if (!is_near(win, rank))
            return kn_fail(MPI_ERR_RMA_SHARED,
                           "rank %d of comm cannot share memory with rank %d; split comm with "
                           "MPI_COMM_TYPE_SHARED first",
                           rank, win->rank);
    return MPI_SUCCESS;
}

static int allocate(struct kn_win *win, size_t bytes, const struct kn_info *info,
                    enum kn_sharing sharing)
{
    size_t alignment;
    KN_TRY(kn_heap_alignment(info, &alignment));
    KN_TRY(kn_heap_allocate(bytes, alignment, sharing, &win->allocation));
    win->base = win->allocation;
    return MPI_SUCCESS;
}

/* Every rank gets the first error in the cards; one that has its own keeps that. */
static int exchange_cards(struct kn_win *win, struct card own, struct card *cards)
{
    KN_TRY(kn_allgather_bytes(&own, sizeof own, cards, win->comm));
    for (int rank = 0; rank < win->size && own.error == MPI_SUCCESS; rank++)
        if (cards[rank].error != MPI_SUCCESS)
            return kn_fail((int)cards[rank].error, "rank %d could not make its part of the window",
                           rank);
    return (int)own.error;
}

/* The parts of a shared window follow one another in one allocation. The first rank that has a part
 * makes it, since the alignment is that rank's to ask for. */
static int allocate_together(struct kn_win *win, const struct kn_info *info, struct card *cards,
                             struct kn_place *memory)
{
    size_t total = 0, before = 0;
    int first = 0;
    for (int rank = 0; rank < win->size; rank++) {
        if (!total)
            first = rank;
        if (rank == win->rank)
            before = total;
        total = KN_MIN(total + (size_t)cards[rank].extent.size, (size_t)INTPTR_MAX);
    }
    struct card own = {0};
    if (win->rank == first) {
        own.error = allocate(win, total, info, KN_SHARED);
        own.memory = kn_place_of(win->base, total);
    }
    KN_TRY(exchange_cards(win, own, cards));
    *memory = cards[first].memory;
    memory->offset += before;
    return MPI_SUCCESS;
}

/* Collective if the window is contiguous. `rc` is the outcome so far. */
static int find_memory(struct kn_win *win, int rc, const struct kn_info *info,
                       enum kn_sharing sharing, struct card *cards, struct kn_place *memory)
{
    size_t bytes = (size_t)win->extent.size;
    if (win->flavor == MPI_WIN_FLAVOR_SHARED) {
        /* The hint only counts if every rank gives it. */
        bool apart = kn_info_find_switch(info, "alloc_shared_noncontig", false);
        KN_TRY(exchange_cards(win, (struct card){.error = rc, .extent = {win->extent.size, apart}},
                              cards));
        for (int rank = 0; rank < win->size; rank++)
            apart &= (bool)cards[rank].extent.unit;
        kn_info_put_switch(win->hints, "alloc_shared_noncontig", apart);
        if (!apart && sharing == KN_SHARED)
            return allocate_together(win, info, cards, memory);
    }
    KN_TRY(rc);
    if (bytes && (win->flavor == MPI_WIN_FLAVOR_SHARED || win->flavor == MPI_WIN_FLAVOR_ALLOCATE))
        KN_TRY(allocate(win, bytes, info, sharing));
    if (sharing != KN_PRIVATE)
        *memory = kn_place_of(win->base, bytes);
    return MPI_SUCCESS;
}

static int prepare_own_part(struct kn_win *win, enum kn_sharing sharing, struct card *own)
{
    if (own->memory.region)
        KN_TRY(kn_mapping_open(&own->memory, &win->mapping, &win->base));
    else if (win->extent.size)
        sharing = KN_PRIVATE;
    void *control;
    KN_TRY(kn_heap_allocate(sizeof *win->control, _Alignof(struct kn_control), sharing, &control));
    win->control = memset(control, 0, sizeof *win->control);
    own->control = kn_place_of(control, sizeof *win->control);
    win->control->lock.is_in_shared_memory = own->control.region != 0;
    return MPI_SUCCESS;
}

static void read_cards(struct kn_win *win, const struct card *cards)
{
    bool alike = true;
    int near = 0;
    win->neighbors = kn_allocate(KN_MIN(win->size, kn_job.local_size), sizeof *win->neighbors);
    for (int rank = 0; rank < win->size; rank++) {
        const struct card *card = &cards[rank];
        alike &= card->extent.size == win->extent.size && card->extent.unit == win->extent.unit;
        if (!is_near(win, rank))
            continue;
        near++;
        if (card->control.region)
            win->neighbors[win->neighbor_count++] =
                (struct kn_neighbor){rank, card->memory, card->control};
    }
    if (!alike) {
        win->extents = kn_allocate(win->size, sizeof *win->extents);
        for (int rank = 0; rank < win->size; rank++)
            win->extents[rank] = cards[rank].extent;
    }
    win->takes_messages = win->size > 1 && (near < win->size || !cards[win->rank].control.region);
    kn_windows_taking_messages += win->takes_messages;
    kn_win_calls_left = 0;
}

static struct kn_fabric_card merge_fabric_cards(const struct kn_win *win, const struct card *cards)
{
    struct kn_fabric_card all = cards[0].fabric;
    for (int rank = 1; rank < win->size; rank++) {
        all.key_bytes = KN_MAX(all.key_bytes, cards[rank].fabric.key_bytes);
        if (cards[rank].fabric.atomics != all.atomics)
            all.atomics = 0;
    }
    return all;
}

/* A rank can serve messages before the last exchange, since others may leave that before it. */
static int set_up(struct kn_win *win, const struct kn_info *info)
{
    struct card *cards = kn_allocate(win->size, sizeof *cards), own = {.extent = win->extent};
    enum kn_sharing sharing = sharing_of(win);
    own.error = find_memory(win, check_arguments(win), info, sharing, cards, &own.memory);
    if (own.error == MPI_SUCCESS)
        own.error = prepare_own_part(win, sharing, &own);
    if (own.error == MPI_SUCCESS)
        own.fabric = kn_win_fabric_start(win, info);
    int rc = exchange_cards(win, own, cards);
    if (rc == MPI_SUCCESS) {
        read_cards(win, cards);
        rc = kn_win_fabric_agree(win, merge_fabric_cards(win, cards));
    }
    free(cards);
    return rc;
}

static int create(int flavor, void *base, struct kn_extent extent, struct kn_info *info,
                  struct kn_comm *comm, void *baseptr, struct kn_win **out)
{
    struct kn_comm *clone;
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    KN_TRY(kn_comm_clone(comm, &clone));
    struct kn_win *win = KN_NEW(struct kn_win);
    win->object = KN_OBJECT(KN_WIN, destroy);
    win->object.errhandler = kn_retain(kn_errhandler_named(MPI_ERRORS_ARE_FATAL));
    win->comm = clone;
    win->size = clone->base.peers.size;
    win->rank = clone->base.rank;
    win->targets = kn_allocate(win->size, sizeof *win->targets);
    win->flavor = flavor;
    win->base = base;
    win->extent = extent;
    win->narrow_unit = extent.unit > INT_MAX ? MPI_UNDEFINED : (int)extent.unit;
    kn_win_take_first_hints(win, info);
    kn_wire_listen();
    kn_map_put(&windows, kn_win_id(win), win);

    int rc = set_up(win, info);
    if (rc != MPI_SUCCESS) {
        dismantle(win);
        kn_release(win);
        return rc;
    }
    if (baseptr)
        memcpy(baseptr, &win->base, sizeof win->base);
    *out = win;
    return MPI_SUCCESS;
}

int kn_win_create(void *base, MPI_Aint size, MPI_Aint disp_unit, struct kn_info *info,
                  struct kn_comm *comm, struct kn_win **win)
{
    return create(MPI_WIN_FLAVOR_CREATE, base, (struct kn_extent){size, disp_unit}, info, comm,
                  NULL, win);
}

int kn_win_allocate(int flavor, MPI_Aint size, MPI_Aint disp_unit, struct kn_info *info,
                    struct kn_comm *comm, void *baseptr, struct kn_win **win)
{
    return create(flavor, NULL, (struct kn_extent){size, disp_unit}, info, comm, baseptr, win);
}

int kn_win_create_dynamic(struct kn_info *info, struct kn_comm *comm, struct kn_win **win)
{
    return create(MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, (struct kn_extent){0, 1}, info, comm, NULL,
                  win);
}

int kn_win_free(struct kn_win **handle)
{
    struct kn_win *win = *handle;
    if (kn_is_forked_child) {
        *handle = NULL;
        return MPI_SUCCESS;
    }
    KN_TRY(kn_epoch_allow_collective(win));
    KN_TRY(kn_epoch_flush_all(win, KN_CONFIRM));
    KN_TRY(kn_attr_delete_all(&win->object));
    KN_TRY(kn_barrier(win->comm, KN_BLOCKING_FORM));
    dismantle(win);
    kn_release(win);
    *handle = NULL;
    return MPI_SUCCESS;
}
