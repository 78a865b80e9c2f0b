#include "io/datarep.h"

#include <limits.h>

#include "base/error.h"
#include "base/memory.h"
#include "core_api.h"
#include "datatype/build.h"
#include "datatype/external32.h"
#include "datatype/signature.h"
#include "io/ignore_case.h"

struct kn_datarep {
    const char *name;
    const struct kn_datarep *next;
    /* The rest is for those that the user registered. A conversion function may be missing. */
    struct kn_conversion_callback conversions[2];
    struct kn_extent_callback extent;
    void *state;
};

static const struct kn_datarep native = {.name = "native"},
                               internal = {.name = "internal", .next = &native},
                               external32 = {.name = "external32", .next = &internal};
static const struct kn_datarep *newest = &external32;

const struct kn_datarep *kn_datarep_native(void)
{
    return &native;
}

const char *kn_datarep_name(const struct kn_datarep *datarep)
{
    return datarep->name;
}

static const struct kn_datarep *look_up(const char *name)
{
    const struct kn_datarep *datarep = newest;
    while (datarep && strcmp(datarep->name, name) != 0)
        datarep = datarep->next;
    return datarep;
}

int kn_datarep_find(const char *name, const struct kn_datarep **datarep)
{
    *datarep = look_up(name);
    for (const struct kn_datarep *known = &external32; known && !*datarep; known = known->next)
        if (kn_is_word(name, known->name))
            *datarep = known;
    if (!*datarep)
        return kn_fail(MPI_ERR_UNSUPPORTED_DATAREP,
                       "datarep is \"%.128s\", but must be \"native\", \"internal\", "
                       "\"external32\" or one given to MPI_Register_datarep",
                       name);
    return MPI_SUCCESS;
}

int kn_register_datarep(const char *datarep, struct kn_conversion_callback read_conversion_fn,
                        struct kn_conversion_callback write_conversion_fn,
                        struct kn_extent_callback dtype_file_extent_fn, void *extra_state)
{
    if (!*datarep || strlen(datarep) >= MPI_MAX_DATAREP_STRING)
        return kn_fail(MPI_ERR_ARG, "datarep has %zu characters, but must have from 1 to %d",
                       strlen(datarep), MPI_MAX_DATAREP_STRING - 1);
    if (look_up(datarep))
        return kn_fail(MPI_ERR_DUP_DATAREP, "datarep is \"%s\", which already exists", datarep);
    if (!dtype_file_extent_fn.function)
        return kn_fail(MPI_ERR_ARG, "dtype_file_extent_fn is NULL");
    struct kn_datarep *added = KN_NEW(struct kn_datarep);
    *added = (struct kn_datarep){kn_copy_string(datarep),
                                 newest,
                                 {read_conversion_fn, write_conversion_fn},
                                 dtype_file_extent_fn,
                                 extra_state};
    newest = added;
    return MPI_SUCCESS;
}

static int stored_size(const void *state, struct kn_type *scalar, MPI_Count *size)
{
    const struct kn_datarep *datarep = state;
    if (datarep == &external32) {
        *size = scalar->external32_size;
        return MPI_SUCCESS;
    }
    MPI_Aint extent = 0;
    int rc = datarep->extent.call(datarep->extent.function, scalar, &extent, datarep->state);
    if (rc != MPI_SUCCESS || extent <= 0)
        return kn_fail(extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
                       "for %s, the extent function of \"%s\" returned %d and an extent of %lld",
                       kn_type_label(scalar), datarep->name, rc, (long long)extent);
    *size = extent;
    return MPI_SUCCESS;
}

int kn_datarep_store_type(const struct kn_datarep *datarep, struct kn_type *type,
                          struct kn_type **stored)
{
    if (datarep != &native && datarep != &internal)
        return kn_type_translate(type, stored_size, datarep, stored);
    *stored = kn_retain(type);
    return MPI_SUCCESS;
}

bool kn_datarep_has_user_function(const struct kn_datarep *datarep, bool writing)
{
    return datarep->conversions[writing].function;
}

bool kn_datarep_converts(const struct kn_datarep *datarep, bool writing)
{
    return datarep == &external32 || kn_datarep_has_user_function(datarep, writing);
}

int kn_datarep_convert(const struct kn_datarep *datarep, bool writing, void *buffer,
                       struct kn_type *type, const struct kn_type *stored, MPI_Count scalars,
                       char *packed)
{
    if (datarep == &external32)
        return kn_external32_convert(writing, buffer, type, scalars, packed);
    struct kn_conversion_callback user = datarep->conversions[writing];
    for (MPI_Count done = 0; done < scalars; done += INT_MAX) {
        MPI_Count before = done;
        char *next = packed + kn_signature_convert(stored, &before, KN_IN_SCALARS, KN_IN_BYTES);
        int rc = user.call(user.function, buffer, type, KN_MIN(scalars - done, INT_MAX), next, done,
                           datarep->state);
        if (rc != MPI_SUCCESS)
            return kn_fail(MPI_ERR_CONVERSION, "the %s conversion function of \"%s\" returned %d",
                           writing ? "write" : "read", datarep->name, rc);
    }
    return MPI_SUCCESS;
}
