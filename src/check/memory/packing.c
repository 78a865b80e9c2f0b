/* The packed bytes have to fit their memory, whatever size the program states for it. */
#include "base/memory_tools.h"
#include "check/buffers.h"
#include "checked_api.h"
#include "gpu/loaded.h"

static void check_packed(const struct kn_checked_call *call, enum kn_buffer_access access,
                         const char *buffer, MPI_Count size, MPI_Count position, size_t bytes)
{
    /* The core refuses the rest. */
    if (!buffer || !bytes || position < 0 || position > size || bytes > (size_t)(size - position))
        return;
    const bool is_written = access == KN_BUFFER_WRITTEN;
    kn_check_range(call, is_written ? "outbuf" : "inbuf", buffer, position + (MPI_Count)bytes);
    if (kn_runs_under(KN_ADDRESS_TOOLS) && !kn_gpu_is_loaded())
        kn_tools_check_addresses(buffer + position, bytes, is_written);
}

int kn_checked_pack(struct kn_checked_call *call, __typeof__(kn_pack) *core, const void *inbuf,
                    MPI_Count incount, struct kn_type *datatype, void *outbuf, MPI_Count outsize,
                    MPI_Count *position, struct kn_comm *comm)
{
    kn_buffers_add(call, "inbuf", inbuf, incount, datatype, KN_BUFFER_READ);
    check_packed(call, KN_BUFFER_WRITTEN, outbuf, outsize, *position,
                 (size_t)incount * (size_t)datatype->size);
    return core(inbuf, incount, datatype, outbuf, outsize, position, comm);
}

int kn_checked_unpack(struct kn_checked_call *call, __typeof__(kn_unpack) *core, const void *inbuf,
                      MPI_Count insize, MPI_Count *position, void *outbuf, MPI_Count outcount,
                      struct kn_type *datatype, struct kn_comm *comm)
{
    check_packed(call, KN_BUFFER_READ, inbuf, insize, *position,
                 (size_t)outcount * (size_t)datatype->size);
    kn_buffers_add(call, "outbuf", outbuf, outcount, datatype, KN_BUFFER_WRITTEN);
    return core(inbuf, insize, position, outbuf, outcount, datatype, comm);
}

int kn_checked_pack_external(struct kn_checked_call *call, __typeof__(kn_pack_external) *core,
                             const char *datarep, const void *inbuf, MPI_Count incount,
                             struct kn_type *datatype, void *outbuf, MPI_Count outsize,
                             MPI_Count *position)
{
    kn_buffers_add(call, "inbuf", inbuf, incount, datatype, KN_BUFFER_READ);
    check_packed(call, KN_BUFFER_WRITTEN, outbuf, outsize, *position,
                 (size_t)incount * (size_t)datatype->external32_size);
    return core(datarep, inbuf, incount, datatype, outbuf, outsize, position);
}

int kn_checked_unpack_external(struct kn_checked_call *call, __typeof__(kn_unpack_external) *core,
                               const char *datarep, const void *inbuf, MPI_Count insize,
                               MPI_Count *position, void *outbuf, MPI_Count outcount,
                               struct kn_type *datatype)
{
    check_packed(call, KN_BUFFER_READ, inbuf, insize, *position,
                 (size_t)outcount * (size_t)datatype->external32_size);
    kn_buffers_add(call, "outbuf", outbuf, outcount, datatype, KN_BUFFER_WRITTEN);
    return core(datarep, inbuf, insize, position, outbuf, outcount, datatype);
}
