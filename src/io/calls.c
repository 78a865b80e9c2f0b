/* The standard's 34 functions that read and write: each has a direction, a kind of position, and is
 * blocking, nonblocking or split. */
#include "core_api.h"
#include "io/access.h"

#define KIND(writes, together, place)                                                              \
    .file = fh, .writing = (writes), .collective = (together), .where = KN_AT_##place
#define CALL(...)                                                                                  \
    ((struct kn_access_call){__VA_ARGS__, .buffer = (void *)buf, .count = count, .type = datatype})

/* Each kind of position adds its parameters and the members that they fill. */
#define PARAMETERS_OFFSET struct kn_file *fh, MPI_Offset offset
#define PARAMETERS_POINTER struct kn_file *fh
#define PARAMETERS_SHARED_POINTER struct kn_file *fh
#define OFFSET_OFFSET .offset = offset
#define OFFSET_POINTER .offset = 0
#define OFFSET_SHARED_POINTER .offset = 0

#define PARAMETERS(place, Buffer)                                                                  \
    PARAMETERS_##place, Buffer buf, MPI_Count count, struct kn_type *datatype

#define BLOCKING(name, Buffer, writes, together, place)                                            \
    int kn_file_##name(PARAMETERS(place, Buffer), struct kn_status *status)                        \
    {                                                                                              \
        return kn_access_run(CALL(KIND(writes, together, place), OFFSET_##place), status);         \
    }

#define NONBLOCKING(name, Buffer, writes, together, place)                                         \
    int kn_file_i##name(PARAMETERS(place, Buffer), struct kn_request **request)                    \
    {                                                                                              \
        return kn_access_start(CALL(KIND(writes, together, place), OFFSET_##place), request);      \
    }

#define SPLIT(name, Buffer, writes, place)                                                         \
    int kn_file_##name##_begin(PARAMETERS(place, Buffer))                                          \
    {                                                                                              \
        return kn_access_begin(CALL(KIND(writes, true, place), OFFSET_##place));                   \
    }                                                                                              \
    int kn_file_##name##_end(struct kn_file *fh, Buffer buf, struct kn_status *status)             \
    {                                                                                              \
        return kn_access_end((struct kn_access_call){KIND(writes, true, place)}, status);          \
    }

#define FUNCTIONS(action, Buffer, writes)                                                          \
    BLOCKING(action, Buffer, writes, false, POINTER)                                               \
    BLOCKING(action##_at, Buffer, writes, false, OFFSET)                                           \
    BLOCKING(action##_shared, Buffer, writes, false, SHARED_POINTER)                               \
    BLOCKING(action##_all, Buffer, writes, true, POINTER)                                          \
    BLOCKING(action##_at_all, Buffer, writes, true, OFFSET)                                        \
    BLOCKING(action##_ordered, Buffer, writes, true, SHARED_POINTER)                               \
    NONBLOCKING(action, Buffer, writes, false, POINTER)                                            \
    NONBLOCKING(action##_at, Buffer, writes, false, OFFSET)                                        \
    NONBLOCKING(action##_shared, Buffer, writes, false, SHARED_POINTER)                            \
    NONBLOCKING(action##_all, Buffer, writes, true, POINTER)                                       \
    NONBLOCKING(action##_at_all, Buffer, writes, true, OFFSET)                                     \
    SPLIT(action##_all, Buffer, writes, POINTER)                                                   \
    SPLIT(action##_at_all, Buffer, writes, OFFSET)                                                 \
    SPLIT(action##_ordered, Buffer, writes, SHARED_POINTER)

FUNCTIONS(read, void *, false)
FUNCTIONS(write, const void *, true)
