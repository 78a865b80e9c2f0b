/* Decoding: the arguments that made a datatype. */
#include <limits.h>

#include "base/error.h"
#include "base/memory.h"
#include "core_api.h"
#include "datatype/build.h"

struct kn_contents {
    int combiner;
    /* Indexed by the array in which they are reported; KN_AS_COUNT is that of large counts. */
    MPI_Count lengths[KN_ROLES], *values[KN_ROLES];
    MPI_Count type_count;
    struct kn_type *types[];
};

static const struct kn_contents *contents_of(const struct kn_type *type)
{
    static const struct kn_contents named = {.combiner = MPI_COMBINER_NAMED};
    return type->contents ? type->contents : &named;
}

static void record_argument(struct kn_contents *contents, const struct kn_argument *argument,
                            bool large)
{
    enum kn_role array = argument->role;
    if (array != KN_AS_INT && large)
        array = KN_AS_COUNT;
    else if (array == KN_AS_COUNT)
        array = KN_AS_INT;
    contents->values[array] = kn_reallocate(
        contents->values[array], contents->lengths[array] + argument->length, sizeof(MPI_Count));
    for (MPI_Count i = 0; i < argument->length; i++)
        contents->values[array][contents->lengths[array]++] = kn_count_at(argument->values, i);
}

void kn_type_record(struct kn_type *type, const struct kn_construction *call)
{
    struct kn_contents *contents =
        kn_allocate(1, sizeof *contents + call->type_count * sizeof *contents->types);
    contents->combiner = call->combiner;
    contents->type_count = call->type_count;
    for (MPI_Count i = 0; i < call->type_count; i++)
        contents->types[i] = kn_retain(call->types[i]);
    for (size_t i = 0; i < KN_LENGTH(call->arguments); i++)
        if (call->arguments[i].length)
            record_argument(contents, &call->arguments[i], call->large);
    type->contents = contents;
    type->user_references = 1;
}

void kn_contents_free(struct kn_contents *contents, struct kn_type **unused)
{
    if (!contents)
        return;
    for (MPI_Count i = 0; i < contents->type_count; i++)
        kn_type_release_later(contents->types[i], unused);
    for (int array = 0; array < KN_ROLES; array++)
        free(contents->values[array]);
    free(contents);
}

int kn_type_get_envelope_c(struct kn_type *datatype, MPI_Count *num_integers,
                           MPI_Count *num_addresses, MPI_Count *num_large_counts,
                           MPI_Count *num_datatypes, int *combiner)
{
    const struct kn_contents *contents = contents_of(datatype);
    *num_integers = contents->lengths[KN_AS_INT];
    *num_addresses = contents->lengths[KN_AS_ADDRESS];
    *num_large_counts = contents->lengths[KN_AS_COUNT];
    *num_datatypes = contents->type_count;
    *combiner = contents->combiner;
    return MPI_SUCCESS;
}

static int check_small(const struct kn_contents *contents)
{
    if (contents->lengths[KN_AS_COUNT] || contents->lengths[KN_AS_INT] > INT_MAX)
        return kn_fail(MPI_ERR_TYPE,
                       "datatype has large counts, so only the _c form can decode it");
    return MPI_SUCCESS;
}

int kn_type_get_envelope(struct kn_type *datatype, int *num_integers, int *num_addresses,
                         int *num_datatypes, int *combiner)
{
    const struct kn_contents *contents = contents_of(datatype);
    KN_TRY(check_small(contents));
    *num_integers = (int)contents->lengths[KN_AS_INT];
    *num_addresses = (int)contents->lengths[KN_AS_ADDRESS];
    *num_datatypes = (int)contents->type_count;
    *combiner = contents->combiner;
    return MPI_SUCCESS;
}

static int check_room(const char *name, MPI_Count room, MPI_Count needed)
{
    if (room < needed)
        return kn_fail(MPI_ERR_ARG, "%s is %lld, but the datatype has %lld", name, (long long)room,
                       (long long)needed);
    return MPI_SUCCESS;
}

int kn_type_get_contents_c(struct kn_type *datatype, MPI_Count max_integers,
                           MPI_Count max_addresses, MPI_Count max_large_counts,
                           MPI_Count max_datatypes, int array_of_integers[],
                           MPI_Aint array_of_addresses[], MPI_Count array_of_large_counts[],
                           struct kn_type **array_of_datatypes)
{
    const struct kn_contents *contents = datatype->contents;
    if (!contents)
        return kn_fail(MPI_ERR_TYPE, "datatype is %s, which is predefined and has no contents",
                       kn_type_label(datatype));
    KN_TRY(check_room("max_integers", max_integers, contents->lengths[KN_AS_INT]));
    KN_TRY(check_room("max_addresses", max_addresses, contents->lengths[KN_AS_ADDRESS]));
    KN_TRY(check_room("max_large_counts", max_large_counts, contents->lengths[KN_AS_COUNT]));
    KN_TRY(check_room("max_datatypes", max_datatypes, contents->type_count));
    for (MPI_Count i = 0; i < contents->lengths[KN_AS_INT]; i++)
        array_of_integers[i] = (int)contents->values[KN_AS_INT][i];
    for (MPI_Count i = 0; i < contents->lengths[KN_AS_ADDRESS]; i++)
        array_of_addresses[i] = contents->values[KN_AS_ADDRESS][i];
    for (MPI_Count i = 0; i < contents->lengths[KN_AS_COUNT]; i++)
        array_of_large_counts[i] = contents->values[KN_AS_COUNT][i];
    for (MPI_Count i = 0; i < contents->type_count; i++)
        array_of_datatypes[i] = kn_type_hand_out(contents->types[i]);
    return MPI_SUCCESS;
}

int kn_type_get_contents(struct kn_type *datatype, int max_integers, int max_addresses,
                         int max_datatypes, int array_of_integers[], MPI_Aint array_of_addresses[],
                         struct kn_type **array_of_datatypes)
{
    KN_TRY(check_small(contents_of(datatype)));
    MPI_Count no_large_counts;
    return kn_type_get_contents_c(datatype, max_integers, max_addresses, 0, max_datatypes,
                                  array_of_integers, array_of_addresses, &no_large_counts,
                                  array_of_datatypes);
}
