/* Calls that the standard forbids, but that Open MPI carries out. */
#include "abi/foreign/foreign.h"
#include "base/memory.h"
#include "p2p/request.h"
#include "p2p/transfer.h"
#include "rma/window.h"

KN_OVERRIDE(bsend);
KN_OVERRIDE(cancel);
KN_OVERRIDE(cart_coords);
KN_OVERRIDE(compare_and_swap);
KN_OVERRIDE(ibsend);
KN_OVERRIDE(type_create_resized);
KN_OVERRIDE(win_flush);
KN_OVERRIDE(win_flush_all);
KN_OVERRIDE(win_free);

static void free_copy(struct kn_request *send, void *copy)
{
    free(copy);
}

/* A message within Open MPI's largest eager limit, TCP's, needs no room in the attached buffer. */
int kn_foreign_bsend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
                     struct kn_comm_base *comm)
{
    enum { EAGER_LIMIT = 64 << 10 };
    int rc = kn_bsend(buf, count, datatype, dest, tag, comm);
    if (kn_likely(rc != MPI_ERR_BUFFER) || count * datatype->size > EAGER_LIMIT)
        return rc;
    kn_forget_fault();
    KN_USER_DATA(data, buf, count, datatype);
    struct kn_data copy = kn_data_bytes(kn_allocate(data.bytes + 1, 1), data.bytes);
    rc = kn_any_read(&data, 0, copy.base, data.bytes);
    if (rc != MPI_SUCCESS) {
        free(copy.base);
        return rc;
    }
    kn_request_then(kn_post_send(KN_USER_ENVELOPE(comm, dest, tag), &copy, KN_SEND_STANDARD),
                    free_copy, copy.base);
    return MPI_SUCCESS;
}

int kn_foreign_ibsend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
                      struct kn_comm_base *comm, struct kn_request **request)
{
    int rc = kn_ibsend(buf, count, datatype, dest, tag, comm, request);
    if (kn_likely(rc != MPI_ERR_BUFFER))
        return rc;
    *request = &kn_request_done;
    return kn_foreign_bsend(buf, count, datatype, dest, tag, comm);
}

int kn_foreign_cancel(struct kn_request **request)
{
    return (*request)->phase == KN_REQUEST_INACTIVE ? MPI_SUCCESS : kn_cancel(request);
}

int kn_foreign_cart_coords(struct kn_comm *comm, int rank, int maxdims, int coords[])
{
    return kn_leading_coords(comm, rank, maxdims, coords);
}

/* Real numbers are compared by their bits. */
int kn_foreign_compare_and_swap(const void *origin_addr, const void *compare_addr,
                                void *result_addr, struct kn_type *datatype, int target_rank,
                                MPI_Aint target_disp, struct kn_win *win)
{
    if (kn_unlikely(datatype->family == KN_REAL) && (datatype->size == 4 || datatype->size == 8))
        datatype = kn_type_named(datatype->size == 4 ? MPI_UINT32_T : MPI_UINT64_T);
    return kn_compare_and_swap(origin_addr, compare_addr, result_addr, datatype, target_rank,
                               target_disp, win);
}

/* Resizing keeps a type committed. */
int kn_foreign_type_create_resized(struct kn_type *oldtype, MPI_Count lb, MPI_Count extent,
                                   struct kn_type **newtype, bool large)
{
    KN_TRY(kn_type_create_resized(oldtype, lb, extent, newtype, large));
    return oldtype->committed ? kn_type_commit(newtype) : MPI_SUCCESS;
}

/* On a window of shared memory, a flush outside an epoch is a memory barrier. */
static int flushed(int rc, struct kn_win *win)
{
    if (kn_likely(rc != MPI_ERR_RMA_SYNC) || win->flavor != MPI_WIN_FLAVOR_SHARED)
        return rc;
    kn_forget_fault();
    return kn_win_sync(win);
}

int kn_foreign_win_flush(int at_target, int rank, struct kn_win *win)
{
    return flushed(kn_win_flush(at_target, rank, win), win);
}

int kn_foreign_win_flush_all(int at_target, struct kn_win *win)
{
    return flushed(kn_win_flush_all(at_target, win), win);
}

/* Freeing a window ends MPI_Win_lock_all. */
int kn_foreign_win_free(struct kn_win **win)
{
    const int rc = (*win)->epoch == KN_EPOCH_LOCK_ALL ? kn_win_unlock_all(*win) : MPI_SUCCESS;
    return rc == MPI_SUCCESS || (*win)->has_failed ? kn_win_free(win) : rc;
}
