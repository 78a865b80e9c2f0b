#include "abi/frontend.h"

int kn_objects_allocate(MPI_Count length, void *few[KN_FEW_OBJECTS], void ***objects)
{
    const size_t count = (size_t)KN_MAX(length, 1);
    *objects =
        count <= KN_FEW_OBJECTS ? memset(few, 0, count * sizeof *few) : calloc(count, sizeof *few);
    if (!*objects)
        return kn_fail(MPI_ERR_NO_MEM, "no memory for %lld handles", (long long)length);
    return MPI_SUCCESS;
}

void kn_objects_free(void **objects, void *const *few)
{
    if (objects != few)
        free(objects);
}

int kn_import_all(const char *name, const void *handles, MPI_Count length, enum kn_kind kind,
                  const void *null_handle, void **objects)
{
    for (MPI_Count i = 0; i < length; i++) {
        kn_handle_bits handle;
        memcpy(&handle, (const kn_handle_bits *)handles + i, sizeof handle);
        objects[i] = KN_IMPORT(handle, kind);
        if (!objects[i] && !(null_handle && KN_IN(handle, kind) == null_handle))
            return kn_bad_handle_at(name, i, handle, kind);
    }
    return MPI_SUCCESS;
}

int kn_import_datatypes(const char *name, const void *handles, struct kn_counts counts,
                        MPI_Count length, void **types)
{
    for (MPI_Count i = 0; i < length; i++) {
        kn_handle_bits handle;
        memcpy(&handle, (const kn_handle_bits *)handles + i, sizeof handle);
        struct kn_type *type = KN_IMPORT(handle, KN_TYPE);
        if (kn_likely(type && type->committed))
            types[i] = type;
        else if (!kn_count_at(counts, i) && KN_MAY_BE_ABSENT(handle))
            types[i] = kn_type_named(MPI_BYTE);
        else if (!type)
            return kn_bad_handle_at(name, i, handle, KN_TYPE);
        else
            return kn_fail(MPI_ERR_TYPE, "%s[%lld] is not committed; call MPI_Type_commit first",
                           name, (long long)i);
    }
    return MPI_SUCCESS;
}

void kn_export_all(void *const *objects, MPI_Count length, void *handles)
{
    for (MPI_Count i = 0; i < length; i++) {
        if (!objects[i])
            continue;
        kn_handle_bits handle;
        KN_STORE(handle, objects[i], NULL);
        memcpy((kn_handle_bits *)handles + i, &handle, sizeof handle);
    }
}
