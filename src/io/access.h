/* A read or a write, from the user's call to its status. */
#pragma once

#include "io/file.h"
#include "io/io_thread.h"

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

struct kn_file_access {
    struct kn_access_call call;
    /* The call's type as it lies in the file; and the data in that form, if it is converted. */
    struct kn_type *stored;
    char *converted;
    struct kn_io io;
    /* An error code. A collective access that has one still takes part, with no data. */
    int error;
    /* Whether the program can do something else meanwhile. */
    bool overlaps;
    struct kn_request *request;
    struct kn_io_job job;
};

/* The ways for a collective access to end: by moving its data itself, or once others have. */
void kn_access_run_independently(struct kn_file_access *access);
void kn_access_complete(struct kn_file_access *access);

/* Runs it now, without the library's lock. */
void kn_file_perform(struct kn_file *file, struct kn_io *io);
