/* Koine keeps buffered sends elsewhere, but another MPI would write to all of an attached buffer.
 */
#include "check/buffers.h"
#include "checked_api.h"

static void check(const struct kn_checked_call *call, const void *buffer, MPI_Count size)
{
    if (buffer != MPI_BUFFER_AUTOMATIC)
        kn_check_range(call, "buffer", buffer, size);
}

int kn_checked_buffer_attach(struct kn_checked_call *call, __typeof__(kn_buffer_attach) *core,
                             void *buffer, MPI_Count size)
{
    check(call, buffer, size);
    return core(buffer, size);
}

int kn_checked_comm_attach_buffer(struct kn_checked_call *call,
                                  __typeof__(kn_comm_attach_buffer) *core,
                                  struct kn_comm_base *comm, void *buffer, MPI_Count size)
{
    check(call, buffer, size);
    return core(comm, buffer, size);
}

int kn_checked_session_attach_buffer(struct kn_checked_call *call,
                                     __typeof__(kn_session_attach_buffer) *core,
                                     struct kn_session *session, void *buffer, MPI_Count size)
{
    check(call, buffer, size);
    return core(session, buffer, size);
}
