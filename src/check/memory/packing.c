/* The packed bytes have to fit their memory, whatever size the program states for it. */
#include "check/buffers.h"
#include "checked_api.h"

static void check_packed(const struct kn_checked_call *call, const char *name, const void *buffer,
                         MPI_Count size, MPI_Count position, struct kn_data data)
{
    /* The core refuses the rest. */
    if (buffer && data.bytes && position >= 0 && position <= size &&
        data.bytes <= (size_t)(size - position))
        kn_check_range(call, name, buffer, position + (MPI_Count)data.bytes);
}

int kn_checked_pack(struct kn_checked_call *call, __typeof__(kn_pack) *core, const void *inbuf,
                    MPI_Count incount, struct kn_type *datatype, void *outbuf, MPI_Count outsize,
                    MPI_Count *position, struct kn_comm *comm)
{
    kn_buffers_add(call, "inbuf", inbuf, incount, datatype, KN_BUFFER_READ);
    check_packed(call, "outbuf", outbuf, outsize, *position, kn_data_of(inbuf, incount, datatype));
    return core(inbuf, incount, datatype, outbuf, outsize, position, comm);
}

int kn_checked_unpack(struct kn_checked_call *call, __typeof__(kn_unpack) *core, const void *inbuf,
                      MPI_Count insize, MPI_Count *position, void *outbuf, MPI_Count outcount,
                      struct kn_type *datatype, struct kn_comm *comm)
{
    check_packed(call, "inbuf", inbuf, insize, *position, kn_data_of(outbuf, outcount, datatype));
    kn_buffers_add(call, "outbuf", outbuf, outcount, datatype, KN_BUFFER_WRITTEN);
    return core(inbuf, insize, position, outbuf, outcount, datatype, comm);
}
