#include "io/shared_pointer.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/memory.h"
#include "create/bytes.h"
#include "io/file.h"
#include "op/op.h"

/* NULL if this rank must ask rank 0. */
static _Atomic MPI_Offset *value_of(struct kn_file *file)
{
    if (file->shared.region.base)
        return file->shared.region.base;
    return kn_file_is_rank_0(file) ? &file->shared.private_value : NULL;
}

/* Relaxed here and below: the value is all that is shared, and collectives order its resets. */
void kn_shared_pointer_set(struct kn_file *file, MPI_Offset value)
{
    atomic_store_explicit(value_of(file), value, memory_order_relaxed);
}

int kn_shared_pointer_advance(struct kn_file *file, MPI_Offset step, MPI_Offset *old)
{
    KN_TRY(kn_file_check_members(file));
    if (value_of(file)) {
        *old = atomic_fetch_add_explicit(value_of(file), step, memory_order_relaxed);
        return MPI_SUCCESS;
    }
    /* Both are posted before any wait, so that the answers to several threads match in order. */
    struct kn_data answer = kn_data_bytes(old, sizeof *old);
    struct kn_data question = kn_data_bytes(&step, sizeof step);
    struct kn_request *receive =
        kn_post_receive(KN_FILE_ENVELOPE(file, 0, KN_TAG_POINTER_VALUE), &answer);
    /* If this fails, so does the receive. */
    kn_request_finish(
        kn_post_send(KN_FILE_ENVELOPE(file, 0, KN_TAG_POINTER_STEP), &question, KN_SEND_STANDARD),
        NULL);
    return kn_request_finish(receive, NULL);
}

static void free_answer(struct kn_request *request, void *answer)
{
    free(answer);
}

static void listen_for_step(struct kn_file *file);

static void answer_step(struct kn_request *request, void *argument)
{
    struct kn_file *file = argument;
    file->shared.listener = NULL;
    if (request->status.cancelled || kn_clone_has_failed(file->comm))
        return;
    MPI_Offset *old = KN_NEW(MPI_Offset);
    *old = atomic_fetch_add_explicit(value_of(file), request->status.error ? 0 : file->shared.step,
                                     memory_order_relaxed);
    struct kn_data answer = kn_data_bytes(old, sizeof *old);
    kn_request_then(
        kn_post_send(KN_FILE_ENVELOPE(file, request->status.source, KN_TAG_POINTER_VALUE), &answer,
                     KN_SEND_STANDARD),
        free_answer, old);
    listen_for_step(file);
}

static void listen_for_step(struct kn_file *file)
{
    struct kn_shared_pointer *shared = &file->shared;
    struct kn_data question = kn_data_bytes(&shared->step, sizeof shared->step);
    shared->listener =
        kn_post_receive(KN_FILE_ENVELOPE(file, MPI_ANY_SOURCE, KN_TAG_POINTER_STEP), &question);
    kn_request_then(shared->listener, answer_step, file);
}

/* A receive that is always posted costs rank 0 wake-ups, so it listens only if a rank must ask. */
int kn_shared_pointer_open(struct kn_file *file, MPI_Offset value)
{
    struct kn_region *region = &file->shared.region;
    bool is_rank_0 = kn_file_is_rank_0(file);
    if (is_rank_0) {
        if (file->comm->base.peers.size > 1 && kn_region_create(sizeof value, region) != 0)
            kn_forget_fault();
        kn_shared_pointer_set(file, value);
    }
    uint64_t name = region->name;
    KN_TRY(kn_bcast_bytes(&name, sizeof name, 0, file->comm));
    if (!is_rank_0 && name && kn_shm_reaches(kn_procs_at(&file->comm->base.peers, 0)) &&
        kn_region_attach(name, sizeof value, region) != 0)
        kn_forget_fault();
    int must_ask = !value_of(file);
    KN_TRY(kn_allreduce(MPI_IN_PLACE, &must_ask, 1, kn_type_named(MPI_INT), kn_op_named(MPI_MAX),
                        file->comm, KN_BLOCKING_FORM));
    if (is_rank_0 && must_ask)
        listen_for_step(file);
    return MPI_SUCCESS;
}

void kn_shared_pointer_close(struct kn_file *file)
{
    struct kn_shared_pointer *shared = &file->shared;
    if (shared->listener)
        kn_cancel(&shared->listener);
    KN_WAIT_UNTIL(!shared->listener);
    kn_file_detach(file, &shared->region);
}

/* The last rank's sum shows that all have arrived, and so have made their earlier steps. */
int kn_shared_pointer_advance_in_order(struct kn_file *file, MPI_Offset step, MPI_Offset *old)
{
    int last = file->comm->base.peers.size - 1;
    MPI_Offset sum;
    KN_TRY(kn_file_check_members(file));
    KN_TRY(kn_scan(&step, &sum, 1, kn_type_named(MPI_OFFSET), kn_op_named(MPI_SUM), file->comm,
                   KN_BLOCKING_FORM));
    if (file->comm->base.rank == last && kn_shared_pointer_advance(file, sum, old) != MPI_SUCCESS)
        *old = -1;
    KN_TRY(kn_bcast_bytes(old, sizeof *old, last, file->comm));
    if (*old < 0 && kn_job.tolerates_failures)
        return kn_fail(MPIX_ERR_PROC_FAILED, "a rank has failed, and the shared pointer is lost");
    if (*old < 0)
        return kn_fail(MPI_ERR_PROC_ABORTED, "rank 0, which keeps the shared pointer, has failed");
    *old += sum - step;
    return MPI_SUCCESS;
}
