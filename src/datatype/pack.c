/* MPI_Pack and the calls like it. Packed data is the bare stream, with no header. */
#include "base/error.h"
#include "core_api.h"
#include "datatype/external32.h"
#include "gpu/data.h"

static int total_size(MPI_Count count, MPI_Count each, MPI_Count *size)
{
    if (__builtin_mul_overflow(count, each, size))
        return kn_fail(MPI_ERR_VALUE_TOO_LARGE, "%lld elements of %lld bytes overflow 64 bits",
                       (long long)count, (long long)each);
    return MPI_SUCCESS;
}

/* `side` is "in" or "out", as the names of the packed buffer's arguments begin. */
static int check_room(const char *side, const void *buffer, long long size, long long position,
                      long long bytes)
{
    if (position < 0 || position > size)
        return kn_fail(MPI_ERR_ARG, "position is %lld, but %ssize is %lld", position, side, size);
    if (bytes > size - position)
        return kn_fail(MPI_ERR_TRUNCATE,
                       "%ssize is %lld, but %lld bytes are needed from position %lld", side, size,
                       bytes, position);
    if (bytes && !buffer)
        return kn_fail(MPI_ERR_ARG, "%sbuf is NULL", side);
    return MPI_SUCCESS;
}

static char *at(const void *buffer, MPI_Count position)
{
    return (char *)((uintptr_t)buffer + position);
}

static KN_NOINLINE int move_any(bool packs, const void *buffer, MPI_Count count,
                                struct kn_type *type, const char *place)
{
    KN_USER_DATA(data, buffer, count, type);
    KN_USER_DATA(packed, place, (MPI_Count)data.bytes, kn_type_named(MPI_BYTE));
    return packs ? kn_any_copy(&packed, &data) : kn_any_copy(&data, &packed);
}

KN_HOT int kn_pack(const void *inbuf, MPI_Count incount, struct kn_type *datatype, void *outbuf,
                   MPI_Count outsize, MPI_Count *position, struct kn_comm *comm)
{
    struct kn_data data = kn_data_of(inbuf, incount, datatype);
    KN_TRY(check_room("out", outbuf, outsize, *position, data.bytes));
    if (kn_gpu_may_be_loaded())
        KN_TRY(move_any(true, inbuf, incount, datatype, at(outbuf, *position)));
    else
        kn_data_read(&data, 0, at(outbuf, *position), data.bytes);
    *position += data.bytes;
    return MPI_SUCCESS;
}

KN_HOT int kn_unpack(const void *inbuf, MPI_Count insize, MPI_Count *position, void *outbuf,
                     MPI_Count outcount, struct kn_type *datatype, struct kn_comm *comm)
{
    struct kn_data data = kn_data_of(outbuf, outcount, datatype);
    KN_TRY(check_room("in", inbuf, insize, *position, data.bytes));
    if (kn_gpu_may_be_loaded())
        KN_TRY(move_any(false, outbuf, outcount, datatype, at(inbuf, *position)));
    else
        kn_data_write(&data, 0, at(inbuf, *position), data.bytes);
    *position += data.bytes;
    return MPI_SUCCESS;
}

int kn_pack_size(MPI_Count incount, struct kn_type *datatype, struct kn_comm *comm, MPI_Count *size)
{
    return total_size(incount, datatype->size, size);
}

int kn_pack_external_size(const char *datarep, MPI_Count incount, struct kn_type *datatype,
                          MPI_Count *size)
{
    if (strcmp(datarep, "external32") != 0)
        return kn_fail(MPI_ERR_UNSUPPORTED_DATAREP,
                       "datarep is \"%.64s\", but must be \"external32\"", datarep);
    return total_size(incount, datatype->external32_size, size);
}

static int convert_any(bool encoding, const void *buffer, MPI_Count count, struct kn_type *type,
                       char *packed, MPI_Count bytes)
{
    KN_HOST_COPY(native);
    KN_HOST_COPY(external);
    KN_TRY(kn_host_copy_create(&native, buffer, count, type, encoding));
    KN_TRY(kn_host_copy_create(&external, packed, bytes, kn_type_named(MPI_BYTE), !encoding));
    KN_TRY(kn_external32_convert(encoding, native.buffer, type, count * type->scalars,
                                 external.buffer));
    const struct kn_host_copy *written = encoding ? &external : &native;
    return kn_host_copy_store(written, written->data.bytes);
}

static int convert_all(bool encoding, const char *datarep, const void *buffer, MPI_Count count,
                       struct kn_type *type, const void *packed, MPI_Count size,
                       MPI_Count *position)
{
    MPI_Count bytes;
    KN_TRY(kn_pack_external_size(datarep, count, type, &bytes));
    KN_TRY(check_room(encoding ? "out" : "in", packed, size, *position, bytes));
    char *place = at(packed, *position);
    KN_TRY(kn_gpu_is_loaded()
               ? convert_any(encoding, buffer, count, type, place, bytes)
               : kn_external32_convert(encoding, buffer, type, count * type->scalars, place));
    *position += bytes;
    return MPI_SUCCESS;
}

int kn_pack_external(const char *datarep, const void *inbuf, MPI_Count incount,
                     struct kn_type *datatype, void *outbuf, MPI_Count outsize, MPI_Count *position)
{
    return convert_all(true, datarep, inbuf, incount, datatype, outbuf, outsize, position);
}

int kn_unpack_external(const char *datarep, const void *inbuf, MPI_Count insize,
                       MPI_Count *position, void *outbuf, MPI_Count outcount,
                       struct kn_type *datatype)
{
    return convert_all(false, datarep, outbuf, outcount, datatype, inbuf, insize, position);
}
