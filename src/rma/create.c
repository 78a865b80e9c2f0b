/* Making and freeing windows. A rank that fails still takes part, so that all fail together.
 * Making one holds endpoint 0, except for what packets or operations touch.
 *
 * After a death or a revocation, only some ranks may have the window, and only some may come to
 * free it. So neither then waits for another rank's call; see fault.h. */
#include <limits.h>

#include "base/fork.h"
#include "base/memory.h"
#include "create/bytes.h"
#include "create/create.h"
#include "fault/clone.h"
#include "object/attribute.h"
#include "object/errhandler.h"
#include "rma/dispatch.h"
#include "rma/epoch.h"
#include "rma/fabric/fabric.h"
#include "rma/fault.h"
#include "rma/gpu.h"
#include "rma/heap.h"
#include "rma/retired.h"
#include "rma/users.h"
#include "rma/wire.h"
#include "wireup/wireup.h"

/* What a rank tells the others as the window is made. */
struct rank_info {
    int64_t error;
    struct kn_win_bounds bounds;
    struct kn_shared_address memory, locks;
    uint64_t location;
    struct kn_win_fabric_info fabric;
};

static void stop_serving(struct kn_win *win)
{
    KN_HOLD(win->endpoint);
    win->is_closing = true;
    kn_task_remove(win->endpoint, &win->drainer);
    kn_win_close_targets(win);
    kn_win_fabric_stop(win);
    kn_map_remove(win->has_failed ? &win->rma->failed_windows : &win->rma->windows, kn_win_id(win));
    win->rma->windows_taking_messages -= win->takes_messages;
    win->has_network_origins = false;
    kn_win_update_listening(win);
    if (win->has_failed)
        kn_rma_keep_listening(win->endpoint);
    kn_serve_stop(win);
    kn_ranges_free_all(&win->attached);
}

/* Frees all but what a request that outlives the window needs: its error handler. */
static void free_resources(struct kn_win *win)
{
    stop_serving(win);
    KN_HOLD(kn_endpoints);
    if (win->mapping)
        win->mapping->is_exposed = true;
    kn_mapping_close(win->mapping);
    kn_win_withdraw_allocation(win);
    kn_heap_free(win->allocation);
    kn_heap_free(win->locks);
    kn_release(win->hints);
    kn_release(win->posted_group);
    kn_release(win->comm);
    free(win->all_bounds);
    free(win->mappable_ranks);
    win->object.kind = KN_NO_KIND;
}

static void destroy(struct kn_object *object)
{
    free(object);
}

/* A shared window needs the node's memory even where messages are made to use another transport. */
static bool can_share_memory(const struct kn_win *win, int rank)
{
    int proc = kn_win_proc(win, rank);
    if (win->flavor == MPI_WIN_FLAVOR_SHARED)
        return proc < kn_job.size && kn_job_node_of(proc) == kn_job.node;
    return win->flavor != MPI_WIN_FLAVOR_DYNAMIC && kn_shm_reaches(proc);
}

static enum kn_sharing sharing_of(const struct kn_win *win)
{
    for (int rank = 0; rank < win->size; rank++)
        if (rank != win->rank && can_share_memory(win, rank))
            return win->flavor == MPI_WIN_FLAVOR_SHARED ? KN_SHARED : KN_SHARED_IF_POSSIBLE;
    return KN_PRIVATE;
}

static int check_arguments(const struct kn_win *win)
{
    if (win->bounds.size < 0)
        return kn_fail(MPI_ERR_SIZE, "size is %ld, but must not be negative",
                       (long)win->bounds.size);
    if (win->bounds.unit <= 0)
        return kn_fail(MPI_ERR_DISP, "disp_unit is %ld, but must be positive",
                       (long)win->bounds.unit);
    for (int rank = 0; win->flavor == MPI_WIN_FLAVOR_SHARED && rank < win->size; rank++)
        if (!can_share_memory(win, rank))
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

/* Every rank gets the first error in `infos`; one that has its own keeps that. */
static int exchange_infos(struct kn_win *win, struct rank_info own, struct rank_info *infos)
{
    if (kn_error_is_fault((int)own.error))
        return (int)own.error;
    KN_TRY(kn_allgather_bytes(&own, sizeof own, infos, win->making_comm));
    for (int rank = 0; rank < win->size && own.error == MPI_SUCCESS; rank++)
        if (infos[rank].error != MPI_SUCCESS)
            return kn_fail((int)infos[rank].error, "rank %d could not make its part of the window",
                           rank);
    return (int)own.error;
}

/* The parts of a shared window follow one another in one allocation. The first rank that has a part
 * makes it, since the alignment is that rank's to ask for. */
static int allocate_together(struct kn_win *win, const struct kn_info *info,
                             struct rank_info *infos, struct kn_shared_address *memory)
{
    size_t total = 0, before = 0;
    int first = 0;
    for (int rank = 0; rank < win->size; rank++) {
        if (!total)
            first = rank;
        if (rank == win->rank)
            before = total;
        total = KN_MIN(total + (size_t)infos[rank].bounds.size, (size_t)INTPTR_MAX);
    }
    struct rank_info own = {0};
    if (win->rank == first) {
        own.error = allocate(win, total, info, KN_SHARED);
        own.memory = kn_shared_address_of(win->base, total);
    }
    KN_TRY(exchange_infos(win, own, infos));
    *memory = infos[first].memory;
    memory->offset += before;
    return MPI_SUCCESS;
}

/* Collective if the window is contiguous. `rc` is the outcome so far. */
static int find_memory(struct kn_win *win, int rc, const struct kn_info *info,
                       enum kn_sharing sharing, struct rank_info *infos,
                       struct kn_shared_address *memory)
{
    size_t bytes = (size_t)win->bounds.size;
    if (win->flavor == MPI_WIN_FLAVOR_SHARED) {
        /* The hint only counts if every rank gives it. */
        bool apart = kn_info_find_switch(info, "alloc_shared_noncontig", false);
        KN_TRY(exchange_infos(
            win, (struct rank_info){.error = rc, .bounds = {win->bounds.size, apart}}, infos));
        for (int rank = 0; rank < win->size; rank++)
            apart &= (bool)infos[rank].bounds.unit;
        kn_info_put_switch(win->hints, "alloc_shared_noncontig", apart);
        if (!apart && sharing == KN_SHARED)
            return allocate_together(win, info, infos, memory);
    }
    KN_TRY(rc);
    if (win->flavor == MPI_WIN_FLAVOR_CREATE)
        KN_TRY(kn_win_note_memory(win, win->base, bytes));
    if (bytes && (win->flavor == MPI_WIN_FLAVOR_SHARED || win->flavor == MPI_WIN_FLAVOR_ALLOCATE))
        KN_TRY(allocate(win, bytes, info, sharing));
    if (sharing != KN_PRIVATE)
        *memory = kn_shared_address_of(win->base, bytes);
    return MPI_SUCCESS;
}

static bool is_private(const struct rank_info *info)
{
    return !info->locks.region || (info->bounds.size && !info->memory.region);
}

static int prepare_own_part(struct kn_win *win, enum kn_sharing sharing, struct rank_info *own)
{
    if (own->memory.region)
        KN_TRY(kn_mapping_open(&own->memory, &win->mapping, &win->base));
    else if (sharing != KN_PRIVATE && !win->has_gpu_memory)
        own->location =
            kn_location_of(&(struct kn_data){win->base, .bytes = (size_t)win->bounds.size});
    const size_t bytes = kn_win_locks_bytes(win);
    void *locks;
    KN_TRY(kn_heap_allocate(bytes, _Alignof(struct kn_win_locks), sharing, &locks));
    win->locks = memset(locks, 0, bytes);
    kn_win_publish_allocation(win);
    own->locks = kn_shared_address_of(locks, sizeof *win->locks);
    win->locks->lock.is_in_shared_memory = own->locks.region != 0;
    if (win->has_gpu_memory && own->locks.region)
        kn_gpu_export(win->base, (size_t)win->bounds.size, &win->locks->export);
    if (is_private(own))
        win->locks->acc_lock.mode = KN_ACC_PRIVATE;
    return MPI_SUCCESS;
}

static void read_infos(struct kn_win *win, const struct rank_info *infos)
{
    KN_HOLD(win->endpoint);
    bool alike = true, has_network = false;
    int near = 0;
    win->mappable_ranks =
        kn_allocate(KN_MIN(win->size, kn_job.local_size), sizeof *win->mappable_ranks);
    for (int rank = 0; rank < win->size; rank++) {
        const struct rank_info *other = &infos[rank];
        alike &= other->bounds.size == win->bounds.size && other->bounds.unit == win->bounds.unit;
        has_network |= rank != win->rank && !kn_shm_reaches(kn_win_proc(win, rank));
        if (!can_share_memory(win, rank))
            continue;
        near++;
        if (other->locks.region)
            win->mappable_ranks[win->mappable_count++] = (struct kn_mappable_rank){
                rank, is_private(other), other->memory, other->locks, other->location};
    }
    if (!alike) {
        win->all_bounds = kn_allocate(win->size, sizeof *win->all_bounds);
        for (int rank = 0; rank < win->size; rank++)
            win->all_bounds[rank] = infos[rank].bounds;
    }
    win->takes_messages = win->size > 1 && (near < win->size || is_private(&infos[win->rank]));
    win->rma->windows_taking_messages += win->takes_messages;
    win->has_network_origins = win->takes_messages && has_network;
    kn_win_update_listening(win);
}

static struct kn_win_fabric_info merge_fabric_infos(const struct kn_win *win,
                                                    const struct rank_info *infos)
{
    struct kn_win_fabric_info all = {0};
    for (int rank = 0; rank < win->size; rank++)
        kn_win_fabric_merge(&all, &infos[rank].fabric, rank, win);
    return all;
}

/* Other threads may poll the endpoint, so the window must be ready for packets by now. */
static void start_serving(struct kn_win *win)
{
    KN_HOLD(win->endpoint);
    kn_clone_prepare(win->comm);
    win->rma = kn_rma_state_of(win->endpoint);
    kn_map_put(&win->rma->windows, kn_win_id(win), win);
    kn_win_notice_failure(win);
}

/* A rank can serve messages before the last exchange, since others may leave that before it. */
static int set_up(struct kn_win *win, const struct kn_info *info)
{
    struct rank_info *infos = kn_allocate(win->size, sizeof *infos), own = {.bounds = win->bounds};
    enum kn_sharing sharing = sharing_of(win);
    own.error = find_memory(win, check_arguments(win), info, sharing, infos, &own.memory);
    if (own.error == MPI_SUCCESS)
        own.error = prepare_own_part(win, sharing, &own);
    if (own.error == MPI_SUCCESS)
        own.fabric = kn_win_fabric_start(win, info);
    start_serving(win);
    int rc = exchange_infos(win, own, infos);
    if (rc == MPI_SUCCESS) {
        read_infos(win, infos);
        rc = kn_win_fabric_agree(win, merge_fabric_infos(win, infos));
    }
    free(infos);
    return rc;
}

/* Others may have the window, and be using this rank's part. */
static int give_up(struct kn_win *win, int rc)
{
    if (!kn_error_is_fault(rc))
        return rc;
    const int code = kn_error_capture(rc);
    KN_HOLD(win->endpoint);
    kn_win_note_error(win, code);
    kn_forget_fault();
    return code;
}

static int create(int flavor, void *base, struct kn_win_bounds bounds, struct kn_info *info,
                  struct kn_comm *comm, void *baseptr, struct kn_win **out)
{
    struct kn_comm *clone;
    KN_TRY(kn_comm_check_inter("comm", comm, false));
    KN_TRY(kn_comm_clone(comm, true, &clone));
    kn_retired_collect();
    struct kn_win *win = KN_NEW_APART(struct kn_win);
    win->object = KN_OBJECT(KN_WIN, destroy);
    win->object.errhandler = kn_retain(kn_errhandler_named(MPI_ERRORS_ARE_FATAL));
    win->comm = clone;
    win->may_fail = kn_group_may_be_tolerant(comm->group);
    win->making_comm = win->may_fail ? comm : clone;
    win->endpoint = kn_endpoint_of(&clone->base);
    win->object.lock = &win->endpoint->lock;
    win->size = clone->base.peers.size;
    win->rank = clone->base.rank;
    win->targets = kn_allocate(win->size, sizeof *win->targets);
    win->flavor = flavor;
    win->base = base;
    win->bounds = bounds;
    win->narrow_unit = bounds.unit > INT_MAX ? MPI_UNDEFINED : (int)bounds.unit;
    kn_win_init_hints(win, info);
    kn_wire_listen();

    int rc = set_up(win, info);
    if (rc != MPI_SUCCESS) {
        rc = give_up(win, rc);
        free_resources(win);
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
    return create(MPI_WIN_FLAVOR_CREATE, base, (struct kn_win_bounds){size, disp_unit}, info, comm,
                  NULL, win);
}

int kn_win_allocate(int flavor, MPI_Aint size, MPI_Aint disp_unit, struct kn_info *info,
                    struct kn_comm *comm, void *baseptr, struct kn_win **win)
{
    return create(flavor, NULL, (struct kn_win_bounds){size, disp_unit}, info, comm, baseptr, win);
}

int kn_win_create_dynamic(struct kn_info *info, struct kn_comm *comm, struct kn_win **win)
{
    return create(MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, (struct kn_win_bounds){0, 1}, info, comm,
                  NULL, win);
}

static int delete_attributes(struct kn_win *win)
{
    KN_HOLD(kn_endpoints);
    return kn_attr_delete_all(&win->object);
}

/* After a target's failure it is the barrier that fails, in which the others expect this rank. The
 * window then stays, unless the job tolerates failures, since nothing says that they have finished
 * with it. They expect it after a GPU's failure too, which the target has reported if the epoch has
 * ended. */
static int complete_operations(struct kn_win *win)
{
    KN_TRY(kn_epoch_allow_collective(win));
    const int rc = kn_epoch_flush_all(win, KN_SYNC_FLUSH);
    if (rc == MPI_ERR_RMA_RANGE ||
        (rc != MPI_SUCCESS && rc != MPI_ERR_PROC_ABORTED && win->in_epoch.first))
        return rc;
    return MPI_SUCCESS;
}

static int await_others(struct kn_win *win)
{
    KN_TRY(kn_win_check(win));
    kn_win_release_targets(win);
    const int rc = kn_barrier(win->comm, KN_BLOCKING_FORM);
    if (kn_unlikely(rc))
        return kn_win_note_error(win, rc);
    /* All have finished, so a death since then spoils nothing. */
    if (kn_win_check(win) != MPI_SUCCESS)
        kn_forget_fault();
    return MPI_SUCCESS;
}

int kn_win_free(struct kn_win **handle)
{
    struct kn_win *win = *handle;
    if (kn_is_forked_child) {
        *handle = NULL;
        return MPI_SUCCESS;
    }
    int rc = kn_win_notice_failure(win) ? MPI_SUCCESS : complete_operations(win);
    if (rc != MPI_SUCCESS && !win->has_failed)
        return rc;
    kn_forget_fault();
    KN_TRY(delete_attributes(win));
    rc = await_others(win);
    if (rc != MPI_SUCCESS) {
        if (!win->has_failed)
            return rc;
        rc = kn_error_capture(rc);
        kn_blame(&win->object);
    }
    free_resources(win);
    kn_release(win);
    *handle = NULL;
    return rc;
}
