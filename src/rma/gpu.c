#include "rma/gpu.h"

#include <stdlib.h>

#include "p2p/request.h"
#include "rma/fault.h"
#include "wireup/wireup.h"

int kn_win_note_memory(struct kn_win *win, const void *base, size_t bytes)
{
    KN_USER_DATA(memory, base, (MPI_Count)bytes, kn_type_named(MPI_BYTE));
    win->has_gpu_memory |= kn_data_gpu(&memory) != NULL;
    return MPI_SUCCESS;
}

static void free_bytes(const struct kn_data *data)
{
    free(data->base);
}

#define HOST_BYTES(name) __attribute__((cleanup(free_bytes))) struct kn_data name = {0}

static int allocate(struct kn_data *host, size_t bytes)
{
    *host = kn_data_bytes(malloc(bytes), bytes);
    return host->base ? MPI_SUCCESS
                      : kn_fail(MPI_ERR_NO_MEM, "no host memory to stage %zu bytes", bytes);
}

static int copy(const struct kn_data *to, const struct kn_data *from)
{
    int rc;
    KN_UNLOCKED(rc = kn_any_copy(to, from));
    return rc;
}

int kn_update_on_gpu(const struct kn_data *target, size_t position, const struct kn_update *update)
{
    HOST_BYTES(elements);
    KN_TRY(allocate(&elements, update->bytes));
    KN_TRY(kn_any_read(target, position, elements.base, elements.bytes));
    const bool applies =
        update->op->operation != KN_OP_NO_OP &&
        (!update->expected || memcmp(elements.base, update->expected, elements.bytes) == 0);
    if (update->result)
        memcpy(update->result, elements.base, elements.bytes);
    if (!applies)
        return MPI_SUCCESS;
    kn_op_accumulate(update->op, update->basic, &elements, 0, update->operand, elements.bytes);
    return kn_any_write(target, position, elements.base, elements.bytes);
}

/* The origin's buffers are runs of host memory. */
static int accumulate_own(const struct kn_data *there, const struct kn_rma_access *access)
{
    enum { PIECE = 1 << 20 };
    struct kn_update update = {.basic = access->basic, .expected = access->expected};
    for (size_t done = 0; done < there->bytes; done += update.bytes) {
        update.bytes = kn_rma_access_piece(access, done, PIECE, &update.op);
        update.operand = done < access->operand.bytes ? access->operand.base + done : NULL;
        update.result = access->result.bytes ? access->result.base + done : NULL;
        KN_TRY(kn_update_on_gpu(there, done, &update));
    }
    return MPI_SUCCESS;
}

static int issue_and_wait(struct kn_target *target, const struct kn_rma_access *access)
{
    struct kn_request *request = &kn_request_done;
    KN_TRY(target->route->issue(target, access, &request));
    if (request == &kn_request_done)
        return MPI_SUCCESS;
    const int rc = kn_request_finish(request, NULL);
    return kn_win_check(target->win) ?: rc;
}

/* `own` is NULL, or the target buffer if that is this rank's device memory. */
static int issue_staged(struct kn_target *target, const struct kn_rma_access *access,
                        const struct kn_data *expected, const struct kn_data *own)
{
    HOST_BYTES(operand);
    HOST_BYTES(compared);
    HOST_BYTES(result);
    if (access->operand.bytes)
        KN_TRY(allocate(&operand, access->operand.bytes) ?: copy(&operand, &access->operand));
    if (expected->bytes)
        KN_TRY(allocate(&compared, expected->bytes) ?: copy(&compared, expected));
    if (access->result.bytes)
        KN_TRY(allocate(&result, access->there.bytes));
    const struct kn_rma_access staged = {access->there, operand,       result,
                                         access->op,    access->basic, compared.base};
    KN_TRY(own ? accumulate_own(own, &staged) : issue_and_wait(target, &staged));
    return result.bytes ? copy(&access->result, &result) : MPI_SUCCESS;
}

static int put_or_get(const struct kn_data *there, const struct kn_rma_access *access)
{
    return access->operand.bytes ? copy(there, &access->operand) : copy(&access->result, there);
}

/* As on the single-copy route, an operation passes no earlier message. */
static struct kn_gpu_import *import_window(const struct kn_target *target, struct kn_gpu *gpu,
                                           char **base)
{
    struct kn_gpu_import *import = NULL;
    if (!target->lock || target->busy_for)
        return NULL;
    const struct kn_win_locks *shared = KN_CONTAINER(target->lock, struct kn_win_locks, lock);
    const int proc = kn_win_proc(target->win, target->rank);
    if (shared->export.exporter && target->rank != target->win->rank)
        KN_UNLOCKED(kn_gpu_import(gpu, &shared->export, proc, kn_job.local_rank, &import, base));
    return import;
}

/* False if the GPU cannot reach the target's memory. */
static bool try_put_or_get(struct kn_target *target, const struct kn_rma_access *access,
                           struct kn_gpu *gpu, int *rc)
{
    struct kn_data there = access->there;
    char *base = target->base;
    struct kn_gpu_import *import = target->is_mapped ? NULL : import_window(target, gpu, &base);
    if (!import && !target->is_mapped)
        return false;
    there.base = (char *)((uintptr_t)base + (uintptr_t)there.base);
    KN_SCOPED_DATA here = import ? kn_data_on_gpu(there, gpu, true) : there;
    *rc = put_or_get(&here, access);
    kn_gpu_import_release(import);
    target->win->has_unfenced_stores = true;
    return true;
}

static int put_or_get_from_gpu(struct kn_target *target, const struct kn_rma_access *access,
                               struct kn_gpu *gpu)
{
    int rc;
    bool is_direct;
    KN_WIN_ACCESS(target->win, is_direct = try_put_or_get(target, access, gpu, &rc));
    return is_direct ? rc : issue_staged(target, access, &(struct kn_data){0}, NULL);
}

/* Sets `there` if the target buffer is device memory of this rank. */
static int find_own(const struct kn_target *target, const struct kn_rma_access *access,
                    struct kn_data *there)
{
    const struct kn_win *win = target->win;
    uintptr_t bad_address;
    if (target->rank != win->rank || !win->has_gpu_memory)
        return MPI_SUCCESS;
    *there = access->there;
    there->base = (char *)((uintptr_t)win->base + (uintptr_t)there->base);
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC &&
        !kn_win_is_attached(win, there, 0, there->bytes, &bad_address))
        return kn_fail_unattached(target->rank, bad_address);
    return kn_data_classify(there);
}

int kn_rma_issue_any(struct kn_target *target, const struct kn_rma_access *given,
                     struct kn_request **request)
{
    KN_SCOPED_DATA operand = given->operand;
    KN_SCOPED_DATA result = given->result;
    KN_SCOPED_DATA expected = kn_data_bytes(given->expected, given->expected ? operand.bytes : 0);
    KN_SCOPED_DATA own = {0};
    KN_TRY(kn_data_classify(&operand) ?: kn_data_classify(&result));
    KN_TRY(kn_data_classify(&expected) ?: find_own(target, given, &own));
    struct kn_gpu *gpu = kn_data_gpu(&operand) ?: kn_data_gpu(&result) ?: kn_data_gpu(&expected);
    if (!gpu && !kn_data_gpu(&own))
        return target->route->issue(target, given, request);
    KN_TRY(kn_win_check(target->win));
    struct kn_rma_access access = *given;
    access.operand = operand;
    access.result = result;
    if (access.op)
        return issue_staged(target, &access, &expected, kn_data_gpu(&own) ? &own : NULL);
    return kn_data_gpu(&own) ? put_or_get(&own, &access)
                             : put_or_get_from_gpu(target, &access, gpu);
}
