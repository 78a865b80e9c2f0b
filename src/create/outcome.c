#include "create/outcome.h"

#include <stdio.h>

#include "base/error.h"
#include "create/bytes.h"
#include "object/error_class.h"

int kn_bcast_outcome(int rc, int root, struct kn_comm *comm)
{
    char fault[MPI_MAX_ERROR_STRING] = "";
    int class = MPI_SUCCESS, length;
    if (comm->base.rank == root && rc != MPI_SUCCESS) {
        class = kn_error_class_of(rc);
        if (class == rc)
            snprintf(fault, sizeof fault, "%s", kn_fault());
        else
            kn_error_string(rc, fault, &length);
    }
    KN_TRY(kn_bcast_bytes(&class, sizeof class, root, comm));
    if (class == MPI_SUCCESS)
        return class;
    KN_TRY(kn_bcast_bytes(fault, sizeof fault, root, comm));
    return kn_fail(class, "%s", fault);
}
