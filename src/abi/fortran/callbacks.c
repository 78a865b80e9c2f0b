/* The other calls that take Fortran procedures. */
#include "abi/fortran/compiler.h"
#include "abi/language/thunks.h"

static void reduce_many(void *in, void *inout, void *length, void *datatype, kn_function function)
{
    kn_any_integer handle = KN_C2F(*(KN_Datatype *)datatype);
    ((void (*)(void *, void *, void *, void *))function)(in, inout, length, &handle);
}

static void reduce_some(void *in, void *inout, void *length, void *datatype, kn_function function)
{
    reduce_many(in, inout, &(kn_any_integer){*(int *)length}, datatype, function);
}

static int create_op(kn_function create, kn_adapter *reduce, kn_function function, int commute,
                     int *op)
{
    KN_Op handle;
    int rc = ((__typeof__(&PMPI_Op_create))create)((MPI_User_function *)kn_thunk(reduce, function),
                                                   commute, &handle);
    if (rc == MPI_SUCCESS)
        *op = KN_C2F(handle);
    return rc;
}

int kn_f_op_create(kn_function user_fn, int *commute, int *op)
{
    return create_op((kn_function)PMPI_Op_create, reduce_some, user_fn, *commute, op);
}

static void handle_error(kn_any_integer object, int *code, kn_function function)
{
    kn_any_integer given = *code;
    ((void (*)(void *, void *))function)(&object, &given);
    *code = (int)given;
}

#define ERRHANDLER_CALL(owner, Owner)                                                              \
    static void handle_##owner##_error(void *object, void *code, void *third, void *fourth,        \
                                       kn_function function)                                       \
    {                                                                                              \
        handle_error(KN_C2F(*(KN_##Owner *)object), code, function);                               \
    }                                                                                              \
    int kn_f_##owner##_create_errhandler(kn_function function, int *errhandler)                    \
    {                                                                                              \
        KN_Errhandler handle;                                                                      \
        int rc = PMPI_##Owner##_create_errhandler(                                                 \
            (MPI_##Owner##_errhandler_function *)kn_thunk(handle_##owner##_error, function),       \
            &handle);                                                                              \
        if (rc == MPI_SUCCESS)                                                                     \
            *errhandler = KN_C2F(handle);                                                          \
        return rc;                                                                                 \
    }

ERRHANDLER_CALL(comm, Comm)
ERRHANDLER_CALL(file, File)
ERRHANDLER_CALL(session, Session)
ERRHANDLER_CALL(win, Win)

/* The subroutines get the very variable that the program gave as the state. */
struct generalized {
    void (*query)(MPI_Aint *state, void *status, kn_any_integer *ierror);
    void (*free)(MPI_Aint *state, kn_any_integer *ierror);
    void (*cancel)(MPI_Aint *state, kn_any_integer *complete, kn_any_integer *ierror);
    MPI_Aint *state;
};

static int query_request(void *state, MPI_Status *status)
{
    const struct generalized *user = state;
    kn_any_integer rc = MPI_SUCCESS;
    user->query(user->state, status, &rc);
    return (int)rc;
}

static int free_request(void *state)
{
    struct generalized *user = state;
    kn_any_integer rc = MPI_SUCCESS;
    user->free(user->state, &rc);
    free(user);
    return (int)rc;
}

static int cancel_request(void *state, int complete)
{
    const struct generalized *user = state;
    kn_any_integer rc = MPI_SUCCESS;
    user->cancel(user->state, &(kn_any_integer){complete ? koine_true : 0}, &rc);
    return (int)rc;
}

int kn_f_grequest_start(kn_function query_fn, kn_function free_fn, kn_function cancel_fn,
                        MPI_Aint *extra_state, int *request)
{
    struct generalized *user = kn_f_allocate(sizeof *user);
    *user = (struct generalized){(void *)query_fn, (void *)free_fn, (void *)cancel_fn, extra_state};
    KN_Request handle;
    int rc = PMPI_Grequest_start(query_request, free_request, cancel_request, user, &handle);
    if (rc == MPI_SUCCESS)
        *request = KN_C2F(handle);
    else
        free(user);
    return rc;
}

typedef void conversion_subroutine(void *user, kn_any_integer *datatype, void *count, void *file,
                                   MPI_Offset *position, MPI_Aint *state, kn_any_integer *ierror);

/* A representation lasts as long as the process. */
struct representation {
    conversion_subroutine *read, *write;
    void (*extent)(kn_any_integer *datatype, MPI_Aint *extent, MPI_Aint *state,
                   kn_any_integer *ierror);
    MPI_Aint state;
};

#define CONVERSION(name, way, count_type)                                                          \
    static int name(void *user, KN_Datatype datatype, count_type count, void *file,                \
                    MPI_Offset position, void *state)                                              \
    {                                                                                              \
        struct representation *representation = state;                                             \
        kn_any_integer rc = MPI_SUCCESS;                                                           \
        representation->way(user, &(kn_any_integer){KN_C2F(datatype)}, &(kn_any_integer){count},   \
                            file, &position, &representation->state, &rc);                         \
        return (int)rc;                                                                            \
    }

CONVERSION(read_some, read, int)
CONVERSION(write_some, write, int)

static int find_extent(KN_Datatype datatype, MPI_Aint *extent, void *state)
{
    struct representation *representation = state;
    kn_any_integer rc = MPI_SUCCESS;
    representation->extent(&(kn_any_integer){KN_C2F(datatype)}, extent, &representation->state,
                           &rc);
    return (int)rc;
}

/* A program that is not position-independent has an address of its own for each name. */
static void *unless_null(kn_function function, void *conversion)
{
    KN_EXPORT extern void mpi_conversion_fn_null_(void), mpi_conversion_fn_null_c_(void);
    bool is_null = function == mpi_conversion_fn_null_ || function == mpi_conversion_fn_null_c_;
#if KN_FOREIGN
    KN_EXPORT extern void __mpi_f08_callbacks_MOD_mpi_conversion_fn_null(void),
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c(void);
    is_null |= function == __mpi_f08_callbacks_MOD_mpi_conversion_fn_null ||
               function == __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c;
#endif
    return is_null ? NULL : conversion;
}

#define REGISTER_CALL(name, call, reader, writer)                                                  \
    int name(char *datarep, kn_function read, kn_function write, kn_function extent,               \
             MPI_Aint *state, unsigned length)                                                     \
    {                                                                                              \
        struct representation *representation = kn_f_allocate(sizeof *representation);             \
        *representation =                                                                          \
            (struct representation){(void *)read, (void *)write, (void *)extent, *state};          \
        char *text = kn_f_string(datarep, length, false);                                          \
        int rc = call(text, unless_null(read, (void *)reader), unless_null(write, (void *)writer), \
                      (void *)find_extent, representation);                                        \
        free(text);                                                                                \
        if (rc != MPI_SUCCESS)                                                                     \
            free(representation);                                                                  \
        return rc;                                                                                 \
    }

REGISTER_CALL(kn_f_register_datarep, PMPI_Register_datarep, read_some, write_some)

#if !KN_OPENMPI
CONVERSION(read_many, read, MPI_Count)
CONVERSION(write_many, write, MPI_Count)
REGISTER_CALL(kn_f_register_datarep_c, PMPI_Register_datarep_c, read_many, write_many)

int kn_f_op_create_c(kn_function user_fn, int *commute, int *op)
{
    return create_op((kn_function)PMPI_Op_create_c, reduce_many, user_fn, *commute, op);
}
#endif
