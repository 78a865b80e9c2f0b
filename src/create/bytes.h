/* Collectives on plain bytes, for callers that hold any lock. */
#pragma once

#include "comm/comm.h"
#include "core_api.h"
#include "datatype/type.h"

KN_INLINE int kn_bcast_bytes(void *data, size_t bytes, int root, struct kn_comm *comm)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    return kn_bcast(data, (MPI_Count)bytes, kn_type_named(MPI_BYTE), root, comm, KN_BLOCKING_FORM);
}

KN_INLINE int kn_allgather_bytes(const void *mine, size_t bytes, void *all, struct kn_comm *comm)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    struct kn_type *byte = kn_type_named(MPI_BYTE);
    return kn_allgather(mine, (MPI_Count)bytes, byte, all, (MPI_Count)bytes, byte, comm,
                        KN_BLOCKING_FORM);
}
