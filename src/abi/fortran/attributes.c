/* Attributes, whose values are integers in Fortran: of MPI_ADDRESS_KIND, or in the calls of MPI-1
 * of the default kind. */
#include <pthread.h>

#include "abi/fortran/fortran.h"

typedef void copy_subroutine(kn_any_integer *handle, kn_any_integer *keyval, void *state,
                             void *value, void *copy, kn_any_integer *flag, kn_any_integer *ierror);
typedef void delete_subroutine(kn_any_integer *handle, kn_any_integer *keyval, void *value,
                               void *state, kn_any_integer *ierror);

/* A keyval's state. Attributes may outlive their keyval, so it stays, for the next one like it. */
struct key {
    struct key *next;
    copy_subroutine *copy;
    delete_subroutine *delete;
    MPI_Aint state;
    bool narrow;
};

static struct key *find_key(kn_function copy, kn_function delete, MPI_Aint state, bool narrow)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct key *keys;
    pthread_mutex_lock(&mutex);
    struct key wanted = {keys, (copy_subroutine *)copy, (delete_subroutine *)delete, state, narrow};
    struct key *key = keys;
    while (key && (key->copy != wanted.copy || key->delete != wanted.delete ||
                   key->state != state || key->narrow != narrow))
        key = key->next;
    if (!key) {
        keys = key = kn_f_allocate(sizeof *key);
        *key = wanted;
    }
    pthread_mutex_unlock(&mutex);
    return key;
}

union number {
    MPI_Aint wide;
    int narrow;
};

static union number number_for(const struct key *key, MPI_Aint value)
{
    return key->narrow ? (union number){.narrow = (int)value} : (union number){value};
}

/* Handles of every kind that has attributes are passed alike. */
static int copy_attribute(KN_Comm handle, int keyval, void *state, void *value, void *copy,
                          int *flag)
{
    const struct key *key = state;
    union number extra = number_for(key, key->state), in = number_for(key, (MPI_Aint)value),
                 out = {0};
    kn_any_integer is_copied = 0, rc = MPI_SUCCESS;
    key->copy(&(kn_any_integer){KN_C2F(handle)}, &(kn_any_integer){keyval}, &extra, &in, &out,
              &is_copied, &rc);
    *flag = is_copied != 0;
    /* An address from C must survive a copy through a default integer. */
    *(void **)copy = !key->narrow              ? (void *)out.wide
                     : out.narrow == in.narrow ? value
                                               : (void *)(MPI_Aint)out.narrow;
    return (int)rc;
}

static int delete_attribute(KN_Comm handle, int keyval, void *value, void *state)
{
    const struct key *key = state;
    union number extra = number_for(key, key->state), in = number_for(key, (MPI_Aint)value);
    kn_any_integer rc = MPI_SUCCESS;
    key->delete (&(kn_any_integer){KN_C2F(handle)}, &(kn_any_integer){keyval}, &in, &extra, &rc);
    return (int)rc;
}

static int create_keyval(kn_function create, struct key *key, int *keyval)
{
    int rc = ((__typeof__(&PMPI_Comm_create_keyval))create)((void *)copy_attribute,
                                                            (void *)delete_attribute, keyval, key);
    return rc == MPI_SUCCESS ? KOINE_Keyval_use_integers(*keyval) : rc;
}

/* The keyval that C has for a predefined attribute, or else MPI_KEYVAL_INVALID. MPICH's Fortran
 * adds one to them. */
static int predefined_keyval(int keyval)
{
    for (int c = keyval; c >= keyval - KN_MPICH && c >= 0; c--) {
        int own = kn_attribute_key_in(c);
        if ((own >= MPI_TAG_UB && own <= MPIX_FT) || (own >= MPI_WIN_BASE && own <= MPI_WIN_MODEL))
            return c;
    }
    return KN_ABI_KEYVAL_INVALID;
}

static MPI_Aint predefined_value(int keyval, void *pointer)
{
    if (keyval == KN_ABI_WIN_BASE)
        return (MPI_Aint)pointer;
    return keyval == KN_ABI_WIN_SIZE ? *(MPI_Aint *)pointer : *(int *)pointer;
}

#define ATTRIBUTE_CALLS(owner, Owner, handle_type, kind)                                           \
    int kn_f_##owner##_create_keyval(kn_function copy, kn_function delete, int *keyval,            \
                                     MPI_Aint *state)                                              \
    {                                                                                              \
        return create_keyval((kn_function)PMPI_##Owner##_create_keyval,                            \
                             find_key(copy, delete, *state, false), keyval);                       \
    }                                                                                              \
    int kn_f_##owner##_set_attr(int *handle, int *keyval, MPI_Aint *value)                         \
    {                                                                                              \
        return KOINE_##Owner##_set_attr(KN_F2C(handle_type, *handle, kind), *keyval, *value);      \
    }                                                                                              \
    int kn_f_##owner##_get_attr(int *handle, int *keyval, MPI_Aint *value, int *flag)              \
    {                                                                                              \
        handle_type object = KN_F2C(handle_type, *handle, kind);                                   \
        int predefined = predefined_keyval(*keyval);                                               \
        if (predefined == KN_ABI_KEYVAL_INVALID)                                                   \
            return KOINE_##Owner##_get_attr(object, *keyval, value, flag);                         \
        void *pointer;                                                                             \
        int rc = PMPI_##Owner##_get_attr(object, predefined, &pointer, flag);                      \
        if (rc == MPI_SUCCESS && *flag)                                                            \
            *value = predefined_value(predefined, pointer);                                        \
        return rc;                                                                                 \
    }

ATTRIBUTE_CALLS(comm, Comm, KN_Comm, KN_COMM)
ATTRIBUTE_CALLS(type, Type, KN_Datatype, KN_TYPE)
ATTRIBUTE_CALLS(win, Win, KN_Win, KN_WIN)

int kn_f_keyval_create(kn_function copy_fn, kn_function delete_fn, int *keyval, int *extra_state)
{
    return create_keyval((kn_function)PMPI_Comm_create_keyval,
                         find_key(copy_fn, delete_fn, *extra_state, true), keyval);
}

int kn_f_attr_put(int *comm, int *keyval, int *attribute_val)
{
    return kn_f_comm_set_attr(comm, keyval, &(MPI_Aint){*attribute_val});
}

int kn_f_attr_get(int *comm, int *keyval, int *attribute_val, int *flag)
{
    MPI_Aint value = 0;
    int rc = kn_f_comm_get_attr(comm, keyval, &value, flag);
    if (rc == MPI_SUCCESS && *flag)
        *attribute_val = (int)value;
    return rc;
}
