#include "abi/fortran/sections.h"

#include <limits.h>
#include <stdalign.h>

#include "abi/fortran/descriptors.h"
#include "abi/request_hooks.h"
#include "datatype/layout.h"

/* 0 for an array of assumed size. */
static size_t bytes_of(const struct kn_array *array)
{
    size_t bytes = array->element_bytes;
    for (int i = 0; i < array->rank; i++)
        bytes *= (size_t)KN_MAX(array->dimensions[i].extent, 0);
    return bytes;
}

static bool has_gaps(const struct kn_array *array)
{
    ptrdiff_t step = (ptrdiff_t)array->element_bytes;
    for (int i = 0; i < array->rank; i++) {
        ptrdiff_t extent = array->dimensions[i].extent;
        if (extent > 1 && array->dimensions[i].stride != step)
            return bytes_of(array);
        step *= extent;
    }
    return false;
}

/* For an expression, and for a part of each element such as a(:)%x, gfortran passes a copy that is
 * gone when the call returns. Its bounds start at 0, and from version 12 on a variable's start
 * at 1. BIND(C) would avoid the copy, but then gfortran corrupts an allocatable `a`. */
static bool is_temporary(const struct kn_array *array)
{
    return array->has_bounds_of_copy && bytes_of(array) && !has_gaps(array);
}

/* A place in a walk over the elements, in Fortran's order. A zeroed one is at the first. */
struct cursor {
    ptrdiff_t offset, indices[KN_MAX_RANK];
};

static void advance(struct cursor *cursor, const struct kn_array *array)
{
    for (int i = 0; i < array->rank; i++) {
        const struct kn_dimension *dimension = &array->dimensions[i];
        cursor->offset += dimension->stride;
        if (++cursor->indices[i] < dimension->extent)
            return;
        cursor->offset -= cursor->indices[i] * dimension->stride;
        cursor->indices[i] = 0;
    }
}

static void *lasting_base(const struct kn_array *array, const char *call)
{
    if (kn_unlikely(is_temporary(array)))
        kn_f_fatal(
            "%s: the buffer is a temporary copy, which is gone when the call returns; "
            "gfortran makes one of an expression, and of such as a(:)%%x. Pass a(1)%%x with a "
            "datatype that has the extent of a(1), or use a blocking call",
            call);
    return array->base;
}

void *kn_section_base(const void *descriptor, const char *call)
{
    struct kn_array array;
    kn_array_from(descriptor, &array);
    return lasting_base(&array, call);
}

void *kn_section_whole(const void *descriptor, const char *call)
{
    struct kn_array array;
    kn_array_from(descriptor, &array);
    if (has_gaps(&array))
        kn_f_fatal("%s: the buffer is an array section with gaps, but must be contiguous", call);
    return lasting_base(&array, call);
}

struct kn_section_copy {
    struct kn_request_hooks hooks;
    struct kn_section_copy *next;
    struct kn_array array;
    size_t bytes;
    bool is_written, is_on_gpu;
    /* A written one has a second copy after this. Only the bytes that differ from it go back, since
     * the rest of the array may meanwhile have other writers. */
    alignas(max_align_t) char data[];
};

static void read_from_host(struct kn_section_copy *section_copy)
{
    struct cursor cursor = {0};
    size_t size = section_copy->array.element_bytes;
    for (size_t at = 0; at < section_copy->bytes;
         at += size, advance(&cursor, &section_copy->array))
        memcpy(section_copy->data + at, section_copy->array.base + cursor.offset, size);
}

static void write_to_host(const struct kn_section_copy *section_copy)
{
    struct cursor cursor = {0};
    size_t size = section_copy->array.element_bytes;
    const char *now = section_copy->data, *before = now + section_copy->bytes;
    for (size_t at = 0; at < section_copy->bytes;
         at += size, advance(&cursor, &section_copy->array))
        for (size_t i = 0; i < size; i++)
            if (now[at + i] != before[at + i])
                section_copy->array.base[cursor.offset + (ptrdiff_t)i] = now[at + i];
}

enum { BATCH_RUNS = 1 << 16 };

static void read_from_gpu(struct kn_section_copy *section_copy)
{
    const struct kn_array *array = &section_copy->array;
    const size_t size = array->element_bytes;
    struct kn_strided_run *runs = kn_f_allocate(BATCH_RUNS * sizeof *runs);
    struct cursor cursor = {0};
    for (size_t at = 0, count; at < section_copy->bytes; at += count * size) {
        count = KN_MIN((section_copy->bytes - at) / size, BATCH_RUNS);
        for (size_t i = 0; i < count; i++, advance(&cursor, array))
            runs[i] = (struct kn_strided_run){(uintptr_t)(array->base + cursor.offset), 0, size, 1};
        KOINE_Copy_runs(false, runs, count, section_copy->data + at);
    }
    free(runs);
}

static void write_to_gpu(const struct kn_section_copy *section_copy)
{
    const struct kn_array *array = &section_copy->array;
    const size_t size = array->element_bytes;
    const char *now = section_copy->data, *before = now + section_copy->bytes;
    struct kn_strided_run *runs = kn_f_allocate(BATCH_RUNS * sizeof *runs);
    char *changed = kn_f_allocate(section_copy->bytes);
    struct cursor cursor = {0};
    size_t count = 0, bytes = 0;
    for (size_t at = 0; at < section_copy->bytes; at += size, advance(&cursor, array)) {
        for (size_t i = 0; i < size; i++) {
            if (now[at + i] == before[at + i])
                continue;
            const uintptr_t address = (uintptr_t)(array->base + cursor.offset) + i;
            if (count == BATCH_RUNS) {
                KOINE_Copy_runs(true, runs, count, changed);
                count = bytes = 0;
            }
            if (!count || runs[count - 1].address + runs[count - 1].size != address)
                runs[count++] = (struct kn_strided_run){address, 0, 0, 1};
            runs[count - 1].size++;
            changed[bytes++] = now[at + i];
        }
    }
    KOINE_Copy_runs(true, runs, count, changed);
    free(changed);
    free(runs);
}

static void fill(struct kn_section_copy *section_copy)
{
    (section_copy->is_on_gpu ? read_from_gpu : read_from_host)(section_copy);
    if (section_copy->is_written)
        memcpy(section_copy->data + section_copy->bytes, section_copy->data, section_copy->bytes);
}

#define FOR_EACH_COPY(section_copy, first)                                                         \
    for (struct kn_section_copy *section_copy = (struct kn_section_copy *)(first); section_copy;   \
         section_copy = section_copy->next)

static void fill_all(struct kn_request_hooks *hooks)
{
    FOR_EACH_COPY(section_copy, hooks)
    fill(section_copy);
}

static void write_all_back(struct kn_request_hooks *hooks)
{
    FOR_EACH_COPY(section_copy, hooks)
    if (section_copy->is_written)
        (section_copy->is_on_gpu ? write_to_gpu : write_to_host)(section_copy);
}

static void free_all(struct kn_request_hooks *hooks)
{
    for (struct kn_section_copy *section_copy = (struct kn_section_copy *)hooks, *next;
         section_copy; section_copy = next) {
        next = section_copy->next;
        free(section_copy);
    }
}

void *kn_section_copy_of(const void *descriptor, enum kn_buffer_use use,
                         struct kn_section_copy **list)
{
    struct kn_array array[1];
    kn_array_from(descriptor, array);
    if (kn_likely(!has_gaps(array) && !(use == KN_READ_LATER && is_temporary(array))))
        return array->base;
    size_t bytes = bytes_of(array);
    bool is_written = use == KN_WRITTEN;
    struct kn_section_copy *section_copy =
        kn_f_allocate(sizeof *section_copy + (1 + is_written) * bytes);
    section_copy->hooks = (struct kn_request_hooks){fill_all, write_all_back, free_all};
    section_copy->next = *list;
    memcpy(&section_copy->array, array, offsetof(struct kn_array, dimensions[array->rank]));
    section_copy->bytes = bytes;
    section_copy->is_written = is_written;
    section_copy->is_on_gpu = KOINE_Is_device_memory(array->base);
    fill(section_copy);
    *list = section_copy;
    return section_copy->data;
}

void kn_section_copies_finish(struct kn_section_copy *list, const int *request)
{
    if (request) {
        KOINE_Request_add_hooks(KN_F2C(KN_Request, *request, KN_REQUEST), &list->hooks);
        return;
    }
    write_all_back(&list->hooks);
    free_all(&list->hooks);
}

struct kn_elements kn_section_elements(const void *descriptor, MPI_Count count, int datatype,
                                       const char *call)
{
    struct kn_array array[1];
    kn_array_from(descriptor, array);
    struct kn_elements layout = {lasting_base(array, call), count, datatype, false};
    MPI_Count lb, extent, true_lb, true_extent;
    if (!has_gaps(array) || count <= 0 || datatype == KN_ABI_DATATYPE_NULL ||
        PMPI_Type_get_extent_x(KN_F_TYPE(datatype), &lb, &extent) != MPI_SUCCESS)
        return layout;
    PMPI_Type_get_true_extent_x(KN_F_TYPE(datatype), &true_lb, &true_extent);
    MPI_Count size = (MPI_Count)array->element_bytes;
    if (extent <= 0 || size % extent || true_lb < 0 || true_lb + true_extent > extent)
        kn_f_fatal("%s: the buffer is an array section with gaps, so the datatype must not span "
                   "several of its elements",
                   call);
    if (count > INT_MAX || count * extent > (MPI_Count)bytes_of(array))
        kn_f_fatal("%s: the count is %lld, which is too much for the array section", call,
                   (long long)count);

    MPI_Aint *places = kn_f_allocate((size_t)count * sizeof *places);
    struct cursor cursor = {0};
    for (MPI_Count i = 0; i < count; advance(&cursor, array))
        for (MPI_Count within = 0; within < size && i < count; within += extent)
            places[i++] = cursor.offset + within;
    KN_Datatype section;
    PMPI_Type_create_hindexed_block((int)count, 1, places, KN_F_TYPE(datatype), &section);
    PMPI_Type_commit(&section);
    free(places);
    return (struct kn_elements){array->base, 1, KN_C2F(section), true};
}

void kn_elements_release(const struct kn_elements *layout)
{
    if (layout->is_new)
        PMPI_Type_free(&(KN_Datatype){KN_F_TYPE(layout->datatype)});
}
