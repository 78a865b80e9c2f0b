/* A read or a write, from the user's call to its status. */
#pragma once

#include "io/file.h"

/* What the user asked for. */
struct kn_access_call {
    struct kn_file *file;
    bool writing, collective;
    enum { KN_AT_OFFSET, KN_AT_POINTER, KN_AT_SHARED_POINTER } where;
    MPI_Offset offset;
    void *buffer;
    MPI_Count count;
    struct kn_type *type;
};

/* Each is the whole of a blocking call, a nonblocking one, or a half of a split collective. For the
 * last, only the file, the direction and the kind of position matter. */
int kn_access_run(struct kn_access_call call, struct kn_status *status);
int kn_access_start(struct kn_access_call call, struct kn_request **request);
int kn_access_begin(struct kn_access_call call);
int kn_access_end(struct kn_access_call call, struct kn_status *status);
