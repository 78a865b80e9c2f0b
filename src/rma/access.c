/* Puts, gets and accumulations: checking them, and handing them to the target's route. */
#include "core_api.h"
#include "p2p/request.h"
#include "rma/direct.h"
#include "rma/epoch.h"
#include "rma/gpu.h"

/* The target buffer as the user gave it. */
struct remote {
    int rank;
    MPI_Aint disp;
    MPI_Count count;
    struct kn_type *type;
};

/* A buffer of the origin. `type` is NULL where there is none. */
struct local {
    const void *address;
    MPI_Count count;
    struct kn_type *type;
};

static KN_COLD int fail_range(const struct kn_target *target, MPI_Aint disp, MPI_Count count,
                              const struct kn_type *type)
{
    if (target->win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return kn_fail_unattached(target->rank, (uintptr_t)disp);
    if (disp < 0)
        return kn_fail(MPI_ERR_DISP, "target_disp is %ld, but must not be negative", (long)disp);
    return kn_fail(MPI_ERR_RMA_RANGE,
                   "%lld of %s at displacement %ld do not lie within the window of rank %d, which "
                   "has %ld bytes in units of %ld",
                   (long long)count, kn_type_label(type), (long)disp, target->rank,
                   (long)target->bounds.size, (long)target->bounds.unit);
}

/* In 128 bits, which nothing that the user passes can overflow. */
static bool scattered_fits(MPI_Aint offset, MPI_Count count, const struct kn_type *type,
                           MPI_Aint size)
{
    __int128 reach = (__int128)(count - 1) * type->extent, start = (__int128)offset + type->true_lb;
    return start + KN_MIN(reach, 0) >= 0 && start + KN_MAX(reach, 0) + type->true_extent <= size;
}

/* Sets access->there.base, if the whole target buffer lies in the window. */
KN_INLINE bool locate(const struct kn_target *target, struct remote remote,
                      struct kn_rma_access *access)
{
    MPI_Aint offset, size = target->bounds.size;
    if (__builtin_mul_overflow(remote.disp, target->bounds.unit, &offset))
        return false;
    struct kn_data whole = kn_data_of((void *)offset, remote.count, remote.type);
    access->there.base = whole.base;
    access->there.type = whole.type;
    if (kn_unlikely(whole.type))
        return scattered_fits(offset, remote.count, remote.type, size);
    return whole.bytes <= (size_t)size && (uintptr_t)whole.base <= (size_t)size - whole.bytes;
}

KN_INLINE int issue(struct kn_win *win, struct remote remote, struct kn_rma_access *access,
                    struct kn_request **request)
{
    const bool has_driver = kn_gpu_is_loaded();
    struct kn_target *target = kn_win_open_target(win, remote.rank);
    if (kn_unlikely(!target)) {
        if (remote.rank == MPI_PROC_NULL)
            return MPI_SUCCESS;
        KN_TRY(kn_epoch_open_target(win, remote.rank, &target));
    }
    if (kn_unlikely(!access->there.bytes))
        return MPI_SUCCESS;
    if (kn_unlikely(!locate(target, remote, access)))
        return fail_range(target, remote.disp, remote.count, remote.type);
    return (has_driver ? kn_rma_issue_any : target->route->issue)(target, access, request);
}

KN_INLINE int measure(struct remote remote, size_t *bytes)
{
    MPI_Count product;
    if (kn_unlikely(__builtin_mul_overflow(remote.count, remote.type->size, &product)))
        return kn_fail(MPI_ERR_COUNT, "target_count is %lld, and so many elements overflow a size",
                       (long long)remote.count);
    *bytes = (size_t)product;
    return MPI_SUCCESS;
}

/* As with a message, the receiving buffer may be the longer one. */
KN_INLINE int check_fit(const char *from, size_t bytes, const char *to, size_t room, int rank)
{
    if (kn_likely(bytes <= room) || rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_TRUNCATE, "the %s buffer has %zu bytes, but the %s buffer holds %zu",
                   from, bytes, to, room);
}

static KN_NOINLINE int put_by_route(struct local origin, struct remote remote, struct kn_win *win,
                                    struct kn_request **request)
{
    struct kn_rma_access access = {.operand =
                                       kn_data_of(origin.address, origin.count, origin.type)};
    access.there.bytes = access.operand.bytes;
    size_t room;
    KN_TRY(measure(remote, &room));
    KN_TRY(check_fit("origin", access.operand.bytes, "target", room, remote.rank));
    return issue(win, remote, &access, request);
}

static KN_NOINLINE int get_by_route(struct local origin, struct remote remote, struct kn_win *win,
                                    struct kn_request **request)
{
    struct kn_rma_access access = {.result = kn_data_of(origin.address, origin.count, origin.type)};
    KN_TRY(measure(remote, &access.there.bytes));
    KN_TRY(check_fit("target", access.there.bytes, "origin", access.result.bytes, remote.rank));
    return issue(win, remote, &access, request);
}

KN_INLINE bool is_like(struct local local, struct remote remote)
{
    return local.type == remote.type && local.count == remote.count;
}

KN_INLINE char *start_of(struct local local)
{
    return (char *)((uintptr_t)local.address + (uintptr_t)local.type->true_lb);
}

/* The size must be known not to overflow. */
KN_INLINE const struct kn_target *find_direct(const struct kn_win *win, enum kn_fast_path path,
                                              struct remote remote, struct kn_data *there)
{
    const struct kn_type *type = remote.type;
    if (kn_unlikely(!type->dense) || kn_gpu_may_be_loaded())
        return NULL;
    size_t bytes = (size_t)remote.count * (size_t)type->size;
    return kn_direct_find(win, path, remote.rank, remote.disp, type->true_lb, bytes, there);
}

KN_INLINE int put(struct local origin, struct remote remote, struct kn_win *win,
                  struct kn_request **request)
{
    struct kn_data there;
    if (kn_unlikely(!is_like(origin, remote) || !find_direct(win, KN_FAST_COPIES, remote, &there)))
        return put_by_route(origin, remote, win, request);
    win->has_unfenced_stores = true;
    kn_direct_copy(win, there.base, start_of(origin), there.bytes);
    return MPI_SUCCESS;
}

KN_INLINE int get(struct local origin, struct remote remote, struct kn_win *win,
                  struct kn_request **request)
{
    struct kn_data there;
    if (kn_unlikely(!is_like(origin, remote) || !find_direct(win, KN_FAST_COPIES, remote, &there)))
        return get_by_route(origin, remote, win, request);
    kn_direct_copy(win, start_of(origin), there.base, there.bytes);
    return MPI_SUCCESS;
}

/* Two names for one kind of number, such as MPI_LONG and MPI_INT64_T, do no harm. */
static KN_NOINLINE int check_other_basic(const char *name, const struct kn_type *type,
                                         const struct kn_type *basic)
{
    const struct kn_type *own = type->basic;
    if (!own)
        return kn_fail(MPI_ERR_TYPE, "%s mixes basic types, so it cannot be accumulated", name);
    if (own->family == basic->family && own->family != KN_PAIR && own->format == basic->format &&
        own->size == basic->size)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_TYPE, "%s is made of %s, but target_datatype of %s", name,
                   kn_type_label(own), kn_type_label(basic));
}

KN_INLINE int check_basic(const char *name, const struct kn_type *type, const struct kn_type *basic)
{
    return kn_likely(type->basic == basic) ? MPI_SUCCESS : check_other_basic(name, type, basic);
}

static KN_NOINLINE int accumulate_by_route(struct local origin, struct local result,
                                           struct remote remote, const struct kn_op *op,
                                           struct kn_win *win, struct kn_request **request)
{
    size_t bytes;
    KN_TRY(measure(remote, &bytes));
    struct kn_rma_access access = {.op = op, .basic = remote.type->basic};
    if (origin.type && op->operation != KN_OP_NO_OP)
        access.operand = kn_data_of(origin.address, origin.count, origin.type);
    KN_TRY(check_fit("origin", access.operand.bytes, "target", bytes, remote.rank));
    access.there.bytes = result.type ? bytes : access.operand.bytes;
    if (result.type) {
        access.result = kn_data_of(result.address, result.count, result.type);
        KN_TRY(check_fit("target", bytes, "result", access.result.bytes, remote.rank));
    }
    if (kn_likely(access.there.bytes && remote.rank != MPI_PROC_NULL)) {
        if (kn_unlikely(!access.basic))
            return check_other_basic("target_datatype", remote.type, NULL);
        if (access.operand.bytes)
            KN_TRY(check_basic("origin_datatype", origin.type, access.basic));
        if (result.type)
            KN_TRY(check_basic("result_datatype", result.type, access.basic));
        KN_TRY(kn_check_accumulation("op", op, access.basic));
        win->last_checked_types[op->operation] = access.basic;
        if (!access.operand.bytes)
            access.op = kn_op_named(MPI_NO_OP);
    }
    return issue(win, remote, &access, request);
}

KN_INLINE int update_directly(const struct kn_target *target, const struct kn_data *there,
                              const struct kn_update *update, struct kn_win *win)
{
    return kn_likely(kn_update(target->acc_lock, there, 0, update, win))
               ? MPI_SUCCESS
               : kn_win_report_failure(win);
}

KN_INLINE int accumulate(struct local origin, struct local result, struct remote remote,
                         const struct kn_op *op, struct kn_win *win, struct kn_request **request)
{
    struct kn_data there;
    const struct kn_target *target = NULL;
    if (kn_likely(win->last_checked_types[op->operation] == remote.type &&
                  (result.type ? is_like(result, remote) : op->operation != KN_OP_NO_OP) &&
                  (is_like(origin, remote) || op->operation == KN_OP_NO_OP)))
        target = find_direct(win, KN_FAST_UPDATES, remote, &there);
    if (kn_unlikely(!target || !there.bytes || there.bytes >= KN_BULK_BYTES))
        return accumulate_by_route(origin, result, remote, op, win, request);
    struct kn_update update = {op,   remote.type,           there.bytes, origin.address,
                               NULL, (char *)result.address};
    return update_directly(target, &there, &update, win);
}

/* A program may spin on requests that are complete from the start. */
static struct kn_request **begin_request(struct kn_win *win, struct kn_request **request)
{
    kn_win_progress_sometimes(win);
    *request = &kn_request_done;
    return request;
}

#define REMOTE ((struct remote){target_rank, target_disp, target_count, target_datatype})
#define ORIGIN ((struct local){origin_addr, origin_count, origin_datatype})
#define RESULT ((struct local){result_addr, result_count, result_datatype})
#define NO_RESULT ((struct local){0})

int kn_put(const void *origin_addr, MPI_Count origin_count, struct kn_type *origin_datatype,
           int target_rank, MPI_Aint target_disp, MPI_Count target_count,
           struct kn_type *target_datatype, struct kn_win *win)
{
    return put(ORIGIN, REMOTE, win, NULL);
}

int kn_rput(const void *origin_addr, MPI_Count origin_count, struct kn_type *origin_datatype,
            int target_rank, MPI_Aint target_disp, MPI_Count target_count,
            struct kn_type *target_datatype, struct kn_win *win, struct kn_request **request)
{
    return put(ORIGIN, REMOTE, win, begin_request(win, request));
}

int kn_get(void *origin_addr, MPI_Count origin_count, struct kn_type *origin_datatype,
           int target_rank, MPI_Aint target_disp, MPI_Count target_count,
           struct kn_type *target_datatype, struct kn_win *win)
{
    return get(ORIGIN, REMOTE, win, NULL);
}

int kn_rget(void *origin_addr, MPI_Count origin_count, struct kn_type *origin_datatype,
            int target_rank, MPI_Aint target_disp, MPI_Count target_count,
            struct kn_type *target_datatype, struct kn_win *win, struct kn_request **request)
{
    return get(ORIGIN, REMOTE, win, begin_request(win, request));
}

int kn_accumulate(const void *origin_addr, MPI_Count origin_count, struct kn_type *origin_datatype,
                  int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                  struct kn_type *target_datatype, struct kn_op *op, struct kn_win *win)
{
    return accumulate(ORIGIN, NO_RESULT, REMOTE, op, win, NULL);
}

int kn_raccumulate(const void *origin_addr, MPI_Count origin_count, struct kn_type *origin_datatype,
                   int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                   struct kn_type *target_datatype, struct kn_op *op, struct kn_win *win,
                   struct kn_request **request)
{
    return accumulate(ORIGIN, NO_RESULT, REMOTE, op, win, begin_request(win, request));
}

int kn_get_accumulate(const void *origin_addr, MPI_Count origin_count,
                      struct kn_type *origin_datatype, void *result_addr, MPI_Count result_count,
                      struct kn_type *result_datatype, int target_rank, MPI_Aint target_disp,
                      MPI_Count target_count, struct kn_type *target_datatype, struct kn_op *op,
                      struct kn_win *win)
{
    return accumulate(ORIGIN, RESULT, REMOTE, op, win, NULL);
}

int kn_rget_accumulate(const void *origin_addr, MPI_Count origin_count,
                       struct kn_type *origin_datatype, void *result_addr, MPI_Count result_count,
                       struct kn_type *result_datatype, int target_rank, MPI_Aint target_disp,
                       MPI_Count target_count, struct kn_type *target_datatype, struct kn_op *op,
                       struct kn_win *win, struct kn_request **request)
{
    return accumulate(ORIGIN, RESULT, REMOTE, op, win, begin_request(win, request));
}

static KN_COLD int fail_derived(const struct kn_type *datatype)
{
    return kn_fail(MPI_ERR_TYPE, "datatype is %s, but must be a predefined datatype",
                   kn_type_label(datatype));
}

KN_INLINE int check_element(const char *name, const void *address, int rank)
{
    return kn_likely(address) || rank == MPI_PROC_NULL
               ? MPI_SUCCESS
               : kn_fail(MPI_ERR_BUFFER, "%s is NULL", name);
}

static KN_NOINLINE int fetch_and_op(const void *origin_addr, void *result_addr,
                                    struct kn_type *datatype, int target_rank, MPI_Aint target_disp,
                                    struct kn_op *op, struct kn_win *win)
{
    if (kn_unlikely(!datatype->permanent))
        return fail_derived(datatype);
    if (op->operation != KN_OP_NO_OP)
        KN_TRY(check_element("origin_addr", origin_addr, target_rank));
    KN_TRY(check_element("result_addr", result_addr, target_rank));
    return accumulate((struct local){origin_addr, 1, datatype},
                      (struct local){result_addr, 1, datatype},
                      (struct remote){target_rank, target_disp, 1, datatype}, op, win, NULL);
}

KN_INLINE bool try_fetch_add(const void *operand, void *result, size_t size, int rank,
                             MPI_Aint disp, const struct kn_win *win)
{
    struct kn_data there;
    const struct kn_target *target =
        kn_direct_find(win, KN_FAST_UPDATES, rank, disp, 0, size, &there);
    return kn_likely(target) &&
           kn_try_fetch_add(target->control, target->acc_lock, there.base, size, operand, result);
}

KN_HOT int kn_fetch_and_op(const void *origin_addr, void *result_addr, struct kn_type *datatype,
                           int target_rank, MPI_Aint target_disp, struct kn_op *op,
                           struct kn_win *win)
{
    if (kn_likely(op->operation == KN_OP_SUM) && kn_likely(datatype->family == KN_INTEGER) &&
        kn_likely(origin_addr) && kn_likely(result_addr) && !kn_gpu_may_be_loaded()) {
        if (kn_likely(datatype->size == 8) &&
            kn_likely(try_fetch_add(origin_addr, result_addr, 8, target_rank, target_disp, win)))
            return MPI_SUCCESS;
        if (datatype->size == 4 &&
            try_fetch_add(origin_addr, result_addr, 4, target_rank, target_disp, win))
            return MPI_SUCCESS;
    }
    return fetch_and_op(origin_addr, result_addr, datatype, target_rank, target_disp, op, win);
}

int kn_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                        struct kn_type *datatype, int target_rank, MPI_Aint target_disp,
                        struct kn_win *win)
{
    if (kn_unlikely(!datatype->permanent))
        return fail_derived(datatype);
    enum kn_family family = datatype->basic->family;
    if (kn_unlikely(family != KN_INTEGER && family != KN_LOGICAL && family != KN_BYTE))
        return kn_fail(MPI_ERR_TYPE, "datatype is %s, but must be an integer, logical or byte type",
                       kn_type_label(datatype));
    KN_TRY(check_element("origin_addr", origin_addr, target_rank));
    KN_TRY(check_element("compare_addr", compare_addr, target_rank));
    KN_TRY(check_element("result_addr", result_addr, target_rank));
    size_t bytes = (size_t)datatype->size;
    struct remote remote = {target_rank, target_disp, 1, datatype};
    struct kn_data there;
    const struct kn_target *target = find_direct(win, KN_FAST_UPDATES, remote, &there);
    if (kn_likely(target)) {
        struct kn_update update = {kn_op_named(MPI_REPLACE),
                                   datatype->basic,
                                   bytes,
                                   origin_addr,
                                   compare_addr,
                                   result_addr};
        return update_directly(target, &there, &update, win);
    }
    struct kn_rma_access access = {.there.bytes = bytes,
                                   .operand = kn_data_bytes(origin_addr, bytes),
                                   .result = kn_data_bytes(result_addr, bytes),
                                   .op = kn_op_named(MPI_REPLACE),
                                   .basic = datatype->basic,
                                   .expected = compare_addr};
    return issue(win, remote, &access, NULL);
}
