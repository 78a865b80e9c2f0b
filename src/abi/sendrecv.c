/* MPI_Sendrecv whose buffers overlap. MPICH and Open MPI allow it, and programs rely on
 * that for short messages, so every ABI does. */
#include "abi/overlap.h"
#include "abi/types.h"
#include "base/error.h"
#include "core_api.h"

__typeof__(kn_sendrecv) kn_overlapping_sendrecv;
__typeof__(kn_isendrecv) kn_overlapping_isendrecv;

#define RETURN_EXCHANGE(request, call)                                                             \
    KN_RETURN_WITHOUT_OVERLAP(                                                                     \
        kn_may_overlap(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype),                \
        (kn_blocks_even(sendbuf, sendcount, sendtype), .count = dest != MPI_PROC_NULL),            \
        (kn_blocks_even(recvbuf, recvcount, recvtype), .count = source != MPI_PROC_NULL), request, \
        call)

KN_HOT int kn_overlapping_sendrecv(const void *sendbuf, MPI_Count sendcount,
                                   struct kn_type *sendtype, int dest, int sendtag, void *recvbuf,
                                   MPI_Count recvcount, struct kn_type *recvtype, int source,
                                   int recvtag, struct kn_comm_base *comm, struct kn_status *status)
{
    RETURN_EXCHANGE(NULL, kn_sendrecv(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf,
                                      recvcount, recvtype, source, recvtag, comm, status));
}

int kn_overlapping_isendrecv(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                             int dest, int sendtag, void *recvbuf, MPI_Count recvcount,
                             struct kn_type *recvtype, int source, int recvtag,
                             struct kn_comm_base *comm, struct kn_request **request)
{
    RETURN_EXCHANGE(request, kn_isendrecv(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf,
                                          recvcount, recvtype, source, recvtag, comm, request));
}
