/* Between 8-byte integers and those of the usual Fortran library. */
#include <assert.h>
#include <limits.h>

#include "abi/fortran/wide/wide.h"

void kn_wide_start(struct kn_wide_call *call, const char *name)
{
    call->name = name;
    call->array_count = call->used = 0;
}

/* A handle that stays the same may be a constant, in memory that cannot be written. */
static void update(int64_t *wide, int value)
{
    if (*wide != value)
        *wide = value;
}

void kn_wide_extend(int64_t *result)
{
    update(result, (int)*result);
}

void kn_wide_finish(struct kn_wide_call *call, int64_t *ierror)
{
    for (struct kn_wide_array *array = call->arrays; array < call->arrays + call->array_count;
         array++) {
        for (size_t i = 0; array->is_written && i < array->length; i++)
            update(&array->wide[i], array->narrow[i]);
        if (array->is_allocated)
            free(array->narrow);
    }
    if (ierror)
        *ierror = (int)*ierror;
}

void kn_wide_check(const struct kn_wide_call *call, int64_t value, const char *name)
{
    if (kn_unlikely(value != (int)value))
        kn_f_fatal("%s: %s holds %lld, but must fit in 32 bits; only counts, sizes and "
                   "displacements may be larger",
                   call->name, name, (long long)value);
}

void *kn_wide_or_invalid(int64_t *number)
{
    static int invalid = INT_MIN;
    return kn_wide_fits(number, 1) ? (void *)number : &invalid;
}

void *kn_wide_array(struct kn_wide_call *call, int64_t *array, int64_t length, const char *name,
                    bool is_written)
{
    if (length <= 0 || kn_f_is_unweighted(array) || kn_f_is_weights_empty(array))
        return array;
    assert(call->array_count < (int)KN_LENGTH(call->arrays));
    bool is_allocated = length > (int64_t)KN_LENGTH(call->few) - call->used;
    int *narrow =
        is_allocated ? kn_f_allocate((size_t)length * sizeof *narrow) : call->few + call->used;
    call->used += is_allocated ? 0 : (int)length;
    call->arrays[call->array_count++] =
        (struct kn_wide_array){array, narrow, (size_t)length, is_written, is_allocated};
    for (int64_t i = 0; i < length; i++) {
        if (name)
            kn_wide_check(call, array[i], name);
        narrow[i] = (int)array[i];
    }
    return narrow;
}

void *kn_wide_statuses(struct kn_wide_call *call, int64_t *statuses, int64_t count, bool is_written)
{
    if (kn_f_is_ignored_status(statuses))
        return statuses;
    return kn_wide_array(call, statuses, count * MPI_F_STATUS_SIZE, NULL, is_written);
}

bool kn_wide_fits(const int64_t *numbers, int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        if (numbers[i] != (int)numbers[i])
            return false;
    return true;
}

int64_t kn_wide_sum(const int64_t *numbers, int64_t length)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < length; i++) {
        /* The call reports a negative one, and reads no further. */
        if (numbers[i] < 0 || numbers[i] > INT_MAX)
            return 0;
        sum += numbers[i];
    }
    return sum;
}

int kn_wide_dimensions(int64_t comm)
{
    int topology = MPI_UNDEFINED, dimensions = 0;
    PMPI_Topo_test(KN_F_COMM((int)comm), &topology);
    if (topology == MPI_CART)
        PMPI_Cartdim_get(KN_F_COMM((int)comm), &dimensions);
    return dimensions;
}
