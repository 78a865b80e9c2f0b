/* Checking puts, gets and accumulations. What the core refuses is an error, and is not recorded. */
#include "base/hash.h"
#include "check/buffers.h"
#include "check/rma/contents.h"
#include "check/signature.h"
#include "checked_api.h"
#include "gpu/loaded.h"
#include "p2p/progress_thread.h"

/* Between two synchronisations. */
enum { MOST_AWAITED_GETS = 64 };

/* `type` is NULL where there is none. */
struct buffer {
    const char *name;
    const void *address;
    MPI_Count count;
    struct kn_type *type;
};

struct operation {
    enum kn_access_kind kind;
    /* What goes to the target, what its contents are compared with, and where they go. */
    struct buffer operand, expected, result;
    int rank;
    MPI_Aint disp;
    MPI_Count count;
    struct kn_type *type;
    const struct kn_op *op;
    struct kn_win *win;
    bool has_request;
};

static void check_buffer(struct kn_checked_call *call, struct buffer buffer,
                         enum kn_buffer_access access)
{
    if (buffer.type && (buffer.address || !buffer.type->permanent))
        kn_buffers_add(call, buffer.name, buffer.address, buffer.count, buffer.type, access);
}

/* A put or get that is issued again before it is complete moves the same data, which does no harm.
 * Benchmarks do that. */
static uint64_t key_of(const struct operation *operation)
{
    if (operation->has_request ||
        (operation->kind != KN_ACCESS_PUT && operation->kind != KN_ACCESS_GET))
        return 0;
    const struct buffer *own =
        operation->kind == KN_ACCESS_PUT ? &operation->operand : &operation->result;
    const uint64_t numbers[] = {operation->kind,
                                (uintptr_t)own->address,
                                (uint64_t)own->count,
                                (uintptr_t)own->type,
                                (uint64_t)operation->rank,
                                (uint64_t)operation->disp,
                                (uint64_t)operation->count,
                                (uintptr_t)operation->type};
    uint64_t key = 0;
    for (size_t i = 0; i < KN_LENGTH(numbers); i++)
        key = kn_hash_number(key, numbers[i]);
    return key;
}

static void check_epoch(const struct kn_checked_call *call, const struct operation *operation)
{
    const struct kn_checked_win *checked = operation->win->checked;
    const enum kn_epoch epoch = operation->win->epoch;
    if (epoch == KN_NO_EPOCH && checked->is_after_fence &&
        checked->fence.assertion & MPI_MODE_NOSUCCEED)
        kn_finding(KN_FINDING_EPOCH, checked->fence.side, call->side,
                   "MPI_MODE_NOSUCCEED of MPI_Win_fence is false: %s follows it", call->side.call);
    if (operation->has_request && (epoch == KN_EPOCH_FENCE || epoch == KN_EPOCH_START))
        kn_finding(KN_FINDING_EPOCH,
                   epoch == KN_EPOCH_FENCE ? checked->fence.side : checked->access.side, call->side,
                   "%s is only valid in a passive target epoch", call->side.call);
}

/* Returns whether the operation is to be recorded. */
static bool prepare(struct kn_checked_call *call, const struct operation *operation)
{
    struct kn_checked_win *checked = operation->win->checked;
    if (operation->rank == MPI_PROC_NULL)
        return false;
    if (kn_log_is_repeat(checked, key_of(operation))) {
        /* The datatype may be a new one at the address of one that was freed. */
        if (operation->kind == KN_ACCESS_PUT && !operation->type->permanent)
            kn_log_of(checked, operation->rank)->has_unlisted_updates = true;
        return false;
    }
    check_epoch(call, operation);
    check_buffer(call, operation->operand, KN_BUFFER_READ);
    check_buffer(call, operation->expected, KN_BUFFER_READ);
    check_buffer(call, operation->result, KN_BUFFER_WRITTEN);
    return true;
}

/* As with a message, the receiving buffer may be the longer one. */
static void check_types(const struct kn_checked_call *call, struct buffer from, struct buffer to)
{
    if (!from.type || !to.type || from.type == to.type)
        return;
    const struct kn_signature sent = kn_signature_of(from.type, from.count);
    if (kn_signature_fits(&sent, to.type, to.count))
        return;
    const struct kn_signature room = kn_signature_of(to.type, to.count);
    kn_finding(KN_FINDING_TYPE, call->side, KN_NO_SIDE, "%s moves %s from %s into %s at %s",
               call->side.call, kn_signature_text(&sent).text, from.name,
               kn_signature_text(&room).text, to.name);
}

struct walk {
    struct kn_target_log *log;
    struct kn_access access;
    /* Of a put. */
    struct kn_data operand;
    size_t position;
    /* Of an accumulation whose elements have no gaps; else 1. */
    size_t element_bytes;
};

static int add_run(void *state, uintptr_t place, size_t bytes)
{
    struct walk *walk = state;
    walk->access.range = (struct kn_range){place, place + bytes};
    walk->access.phase = (uint16_t)(place % walk->element_bytes);
    if (walk->access.has_sum)
        walk->access.sum = kn_contents_sum(&walk->operand, walk->position, bytes, place);
    walk->position += bytes;
    return !bytes || kn_log_add(walk->log, &walk->access) ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static void describe_accumulation(struct walk *walk, const struct operation *operation)
{
    const struct kn_type *basic = operation->type->basic;
    walk->access.basic = basic->object.default_name ? (uint32_t)basic->object.handle : 0;
    walk->access.operation = operation->op ? (uint16_t)operation->op->object.handle : 0;
    walk->access.is_same_op = operation->win->checked->is_same_op;
    if (basic->family != KN_PAIR)
        walk->element_bytes = (size_t)basic->size;
}

static void add_accesses(struct kn_target_log *log, const struct kn_checked_call *call,
                         const struct operation *operation)
{
    const struct kn_win *win = operation->win;
    const struct buffer operand = operation->operand;
    const MPI_Aint offset = operation->disp * kn_win_bounds_of(win, operation->rank).unit;
    const struct kn_data there = kn_data_of((void *)offset, operation->count, operation->type);
    const bool is_passive = win->epoch >= KN_EPOCH_LOCK;
    struct walk walk = {log, kn_access_open(win->checked, call->side, operation->kind, is_passive),
                        .element_bytes = 1};
    if (operand.type)
        walk.operand = kn_data_of(operand.address, operand.count, operand.type);
    if (operation->kind == KN_ACCESS_PUT)
        walk.access.has_sum = !is_passive && !kn_gpu_is_loaded();
    else if (operation->kind != KN_ACCESS_GET)
        describe_accumulation(&walk, operation);
    /* Past a short operand, the target is only read. */
    if (kn_data_walk(&there, 0, walk.operand.bytes, add_run, &walk) || !operation->result.type)
        return;
    if (operation->kind == KN_ACCESS_FETCHING_UPDATE) {
        walk.access.kind = KN_ACCESS_ATOMIC_READ;
        walk.access.operation = (uint16_t)(uintptr_t)MPI_NO_OP;
    }
    kn_data_walk(&there, walk.position, there.bytes - walk.position, add_run, &walk);
}

/* A store to a result buffer shows only if the result is there first. So the first few are waited
 * for, unless that could need a call of the target's. */
static bool has_result(struct kn_win *win, int rank)
{
    struct kn_target *target = win->targets[rank];
    if (target->route == &kn_route_direct || target->route == &kn_route_own_attached)
        return true;
    if (!kn_progress_thread_runs() || win->checked->awaited_gets == MOST_AWAITED_GETS)
        return false;
    win->checked->awaited_gets++;
    target->route->start_sync(target, 0);
    if (target->route->wait_sync)
        target->route->wait_sync(target, false);
    return !target->has_failed;
}

static int record(struct kn_checked_call *call, const struct operation *operation, bool is_new,
                  int rc)
{
    if (!is_new || rc != MPI_SUCCESS)
        return rc;
    kn_buffers_mark_defined(&call->buffers);
    struct kn_checked_win *checked = operation->win->checked;
    if (operation->win->epoch == KN_EPOCH_FENCE && !checked->first_operation.call)
        checked->first_operation = call->side;
    if (!operation->count || !operation->type->size ||
        (!operation->result.type &&
         (!operation->operand.type || !operation->operand.count || !operation->operand.type->size)))
        return MPI_SUCCESS;
    const struct buffer target = {"the target", NULL, operation->count, operation->type};
    check_types(call, operation->operand, target);
    check_types(call, target, operation->result);
    if (operation->result.type && kn_checks(KN_FINDING_IN_USE) &&
        has_result(operation->win, operation->rank))
        kn_buffers_seal(&call->buffers, KN_BUFFER_WRITTEN);
    /* Another thread may have ended the epoch during a wait. */
    if (!kn_win_open_target(operation->win, operation->rank))
        return MPI_SUCCESS;
    struct kn_target_log *log = kn_log_use(checked, operation->rank);
    if (kn_checked_kinds)
        add_accesses(log, call, operation);
    kn_log_hold_buffers(log, call, key_of(operation), operation->has_request);
    return MPI_SUCCESS;
}

#define ORIGIN                                                                                     \
    {                                                                                              \
        "origin_addr", origin_addr, origin_count, origin_datatype                                  \
    }
#define RESULT                                                                                     \
    {                                                                                              \
        "result_addr", result_addr, result_count, result_datatype                                  \
    }
#define TARGET                                                                                     \
    .rank = target_rank, .disp = target_disp, .count = target_count, .type = target_datatype,      \
    .win = win

/* MPI_NO_OP has no operand. */
static struct operation accumulation(struct operation operation)
{
    const bool updates = operation.op->operation != KN_OP_NO_OP;
    operation.kind = !updates                ? KN_ACCESS_ATOMIC_READ
                     : operation.result.type ? KN_ACCESS_FETCHING_UPDATE
                                             : KN_ACCESS_ACCUMULATE;
    if (!updates)
        operation.operand.type = NULL;
    return operation;
}

int kn_checked_put(struct kn_checked_call *call, __typeof__(kn_put) *core, const void *origin_addr,
                   MPI_Count origin_count, struct kn_type *origin_datatype, int target_rank,
                   MPI_Aint target_disp, MPI_Count target_count, struct kn_type *target_datatype,
                   struct kn_win *win)
{
    const struct operation operation = {KN_ACCESS_PUT, .operand = ORIGIN, TARGET};
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                       target_count, target_datatype, win));
}

int kn_checked_rput(struct kn_checked_call *call, __typeof__(kn_rput) *core,
                    const void *origin_addr, MPI_Count origin_count,
                    struct kn_type *origin_datatype, int target_rank, MPI_Aint target_disp,
                    MPI_Count target_count, struct kn_type *target_datatype, struct kn_win *win,
                    struct kn_request **request)
{
    const struct operation operation = {KN_ACCESS_PUT, .operand = ORIGIN, TARGET,
                                        .has_request = true};
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                       target_count, target_datatype, win, request));
}

int kn_checked_get(struct kn_checked_call *call, __typeof__(kn_get) *core, void *origin_addr,
                   MPI_Count origin_count, struct kn_type *origin_datatype, int target_rank,
                   MPI_Aint target_disp, MPI_Count target_count, struct kn_type *target_datatype,
                   struct kn_win *win)
{
    const struct operation operation = {KN_ACCESS_GET, .result = ORIGIN, TARGET};
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                       target_count, target_datatype, win));
}

int kn_checked_rget(struct kn_checked_call *call, __typeof__(kn_rget) *core, void *origin_addr,
                    MPI_Count origin_count, struct kn_type *origin_datatype, int target_rank,
                    MPI_Aint target_disp, MPI_Count target_count, struct kn_type *target_datatype,
                    struct kn_win *win, struct kn_request **request)
{
    const struct operation operation = {KN_ACCESS_GET, .result = ORIGIN, TARGET,
                                        .has_request = true};
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                       target_count, target_datatype, win, request));
}

int kn_checked_accumulate(struct kn_checked_call *call, __typeof__(kn_accumulate) *core,
                          const void *origin_addr, MPI_Count origin_count,
                          struct kn_type *origin_datatype, int target_rank, MPI_Aint target_disp,
                          MPI_Count target_count, struct kn_type *target_datatype, struct kn_op *op,
                          struct kn_win *win)
{
    const struct operation operation =
        accumulation((struct operation){.operand = ORIGIN, .op = op, TARGET});
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                       target_count, target_datatype, op, win));
}

int kn_checked_raccumulate(struct kn_checked_call *call, __typeof__(kn_raccumulate) *core,
                           const void *origin_addr, MPI_Count origin_count,
                           struct kn_type *origin_datatype, int target_rank, MPI_Aint target_disp,
                           MPI_Count target_count, struct kn_type *target_datatype,
                           struct kn_op *op, struct kn_win *win, struct kn_request **request)
{
    const struct operation operation =
        accumulation((struct operation){.operand = ORIGIN, .op = op, TARGET, .has_request = true});
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                       target_count, target_datatype, op, win, request));
}

int kn_checked_get_accumulate(struct kn_checked_call *call, __typeof__(kn_get_accumulate) *core,
                              const void *origin_addr, MPI_Count origin_count,
                              struct kn_type *origin_datatype, void *result_addr,
                              MPI_Count result_count, struct kn_type *result_datatype,
                              int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                              struct kn_type *target_datatype, struct kn_op *op, struct kn_win *win)
{
    const struct operation operation =
        accumulation((struct operation){.operand = ORIGIN, .result = RESULT, .op = op, TARGET});
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, result_addr, result_count,
                       result_datatype, target_rank, target_disp, target_count, target_datatype, op,
                       win));
}

int kn_checked_rget_accumulate(struct kn_checked_call *call, __typeof__(kn_rget_accumulate) *core,
                               const void *origin_addr, MPI_Count origin_count,
                               struct kn_type *origin_datatype, void *result_addr,
                               MPI_Count result_count, struct kn_type *result_datatype,
                               int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                               struct kn_type *target_datatype, struct kn_op *op,
                               struct kn_win *win, struct kn_request **request)
{
    const struct operation operation = accumulation((struct operation){
        .operand = ORIGIN, .result = RESULT, .op = op, TARGET, .has_request = true});
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, origin_count, origin_datatype, result_addr, result_count,
                       result_datatype, target_rank, target_disp, target_count, target_datatype, op,
                       win, request));
}

int kn_checked_fetch_and_op(struct kn_checked_call *call, __typeof__(kn_fetch_and_op) *core,
                            const void *origin_addr, void *result_addr, struct kn_type *datatype,
                            int target_rank, MPI_Aint target_disp, struct kn_op *op,
                            struct kn_win *win)
{
    const struct operation operation =
        accumulation((struct operation){.operand = {"origin_addr", origin_addr, 1, datatype},
                                        .result = {"result_addr", result_addr, 1, datatype},
                                        .op = op,
                                        .rank = target_rank,
                                        .disp = target_disp,
                                        .count = 1,
                                        .type = datatype,
                                        .win = win});
    const bool is_new = prepare(call, &operation);
    return record(call, &operation, is_new,
                  core(origin_addr, result_addr, datatype, target_rank, target_disp, op, win));
}

int kn_checked_compare_and_swap(struct kn_checked_call *call, __typeof__(kn_compare_and_swap) *core,
                                const void *origin_addr, const void *compare_addr,
                                void *result_addr, struct kn_type *datatype, int target_rank,
                                MPI_Aint target_disp, struct kn_win *win)
{
    /* Only the origin buffer has to be apart from the result. */
    const MPI_Count compared = compare_addr != result_addr;
    const struct operation operation = {
        KN_ACCESS_SWAP,
        .operand = {"origin_addr", origin_addr, 1, datatype},
        .expected = {"compare_addr", compare_addr, compared, datatype},
        .result = {"result_addr", result_addr, 1, datatype},
        .rank = target_rank,
        .disp = target_disp,
        .count = 1,
        .type = datatype,
        .win = win};
    const bool is_new = prepare(call, &operation);
    return record(
        call, &operation, is_new,
        core(origin_addr, compare_addr, result_addr, datatype, target_rank, target_disp, win));
}
