/* What the other MPIs have beyond the standard ABI, and the places where their numbers differ.
 * It is compiled with their headers. */

#include "check.h"

/* Debian's Open MPI has them, but its header no longer says so. */
#ifndef MPI_LB
extern char ompi_mpi_lb[], ompi_mpi_ub[];
#define MPI_LB ((MPI_Datatype)ompi_mpi_lb)
#define MPI_UB ((MPI_Datatype)ompi_mpi_ub)
#endif

static int barriers;

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

static int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static int attribute(int keyval)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &found);
    CHECK(found);
    return *value;
}

static void bound_markers(void)
{
    MPI_Datatype marked, pair, types[] = {MPI_LB, MPI_INT, MPI_UB}, seen[3];
    MPI_Aint lb, ub, extent, places[] = {-4, 0, 8}, addresses[3];
    MPI_Type_struct(3, (int[]){1, 1, 1}, places, types, &marked);
    MPI_Type_lb(marked, &lb);
    MPI_Type_ub(marked, &ub);
    CHECK(lb == -4 && ub == 8);
    MPI_Type_get_contents(marked, 4, 3, 3, (int[4]){0}, addresses, seen);
    CHECK(memcmp(seen, types, sizeof types) == 0);
    MPI_Type_free(&marked);

    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){4, 12}, types + 1, &marked);
    MPI_Type_hvector(2, 1, 8, marked, &pair);
    MPI_Type_extent(pair, &extent);
    CHECK_EQUAL(extent, 16);
    MPI_Type_commit(&marked);
    int from[] = {0, 1, 2, 3, 4}, to[2];
    MPI_Sendrecv(from, 2, marked, 0, 0, to, 2, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(to[0] == 1 && to[1] == 3);
}

static void constants_inside_arrays(void)
{
    /* The standard ABI's MPI_DISTRIBUTE_DFLT_DARG is 19. */
    const int distributions[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
    const int blocks[] = {19, MPI_DISTRIBUTE_DFLT_DARG};
    MPI_Datatype part, old;
    int size, integers[12];
    MPI_Type_create_darray(4, 0, 2, (int[]){30, 4}, distributions, blocks, (int[]){2, 2},
                           MPI_ORDER_FORTRAN, MPI_CHAR, &part);
    MPI_Type_size(part, &size);
    CHECK_EQUAL(size, 19 * 2);
    MPI_Type_get_contents(part, 12, 0, 1, integers, NULL, &old);
    CHECK(!memcmp(integers + 5, distributions, sizeof distributions));
    CHECK(!memcmp(integers + 7, blocks, sizeof blocks) && integers[11] == MPI_ORDER_FORTRAN);

    MPI_Group group;
    int ranks[2];
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    MPI_Group_translate_ranks(group, 2, (int[]){MPI_PROC_NULL, 0}, MPI_GROUP_EMPTY, ranks);
    CHECK(ranks[0] == MPI_PROC_NULL && ranks[1] == MPI_UNDEFINED);
    CHECK(attribute(MPI_IO) == MPI_ANY_SOURCE && attribute(MPI_HOST) == MPI_PROC_NULL);
}

static int fail_to_free(void *state)
{
    return MPI_ERR_ROOT;
}

static int report_huge_count(void *state, MPI_Status *status)
{
    MPI_Status_set_cancelled(status, 1);
    return MPI_Status_set_elements_x(status, MPI_BYTE, 5LL << 32 | 1U << 31);
}

static void errors_and_statuses(void)
{
    /* The standard ABI's MPI_PROC_NULL and MPI_ANY_TAG. */
    CHECK_EQUAL(class_of(MPI_Send(NULL, 0, MPI_INT, -3, 0, MPI_COMM_WORLD)), MPI_ERR_RANK);
    CHECK_EQUAL(class_of(MPI_Probe(0, -2, MPI_COMM_WORLD, MPI_STATUS_IGNORE)), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Barrier((MPI_Comm)0), MPI_ERR_COMM, "no communicator");
    CHECK_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");
    CHECK_EQUAL(barriers, 2);
#ifdef OPEN_MPI
    /* It has no MPI_ERR_ERRHANDLER. */
    CHECK_ERROR(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRHANDLER_NULL), MPI_ERR_ARG, "NULL");
#endif

    MPI_Comm children;
    int outcome;
    MPI_Comm_spawn("/no/such/program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                   &children, &outcome);
    CHECK_EQUAL(class_of(outcome), MPI_ERR_SPAWN);
#ifdef OPEN_MPI
    /* Its codes are bare classes. */
    CHECK_EQUAL(outcome, MPI_ERR_SPAWN);
#endif

    int class, code, cancelled;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    CHECK(class > MPI_ERR_LASTCODE && class_of(code) == class);
    CHECK_EQUAL(attribute(MPI_LASTUSEDCODE), class);

    MPI_Request request;
    MPI_Status status;
    MPI_Count count;
    MPI_Grequest_start(report_huge_count, fail_to_free, NULL, NULL, &request);
    MPI_Grequest_complete(request);
    CHECK_EQUAL(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    CHECK_EQUAL(class_of(status.MPI_ERROR), MPI_ERR_ROOT);
    MPI_Test_cancelled(&status, &cancelled);
    MPI_Get_elements_x(&status, MPI_BYTE, &count);
    CHECK(cancelled && count == (5LL << 32 | 1U << 31));
}

static void strings_fit(void)
{
    char text[1024];
    int length, keys, found;
    memset(text, 'x', sizeof text);
    text[127] = '\0';
    MPI_Comm_set_name(MPI_COMM_SELF, text);
    memset(text, '-', sizeof text);
    MPI_Comm_get_name(MPI_COMM_SELF, text, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && !text[length] && text[length + 1] == '-');

    MPI_Info hints;
    MPI_Comm_get_info(MPI_COMM_WORLD, &hints);
    MPI_Info_get_nkeys(hints, &keys);
    CHECK(keys > 0);
    for (int i = 0; i < keys; i++) {
        MPI_Info_get_nthkey(hints, i, text);
        MPI_Info_get_valuelen(hints, text, &length, &found);
        CHECK(found && strlen(text) < MPI_MAX_INFO_KEY);
    }
}

static void predefined_functions_and_extensions(void)
{
    int keyval, found, *value;
    MPI_Comm copy;
    MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &keyval, NULL);
    MPI_Attr_put(MPI_COMM_WORLD, keyval, &keyval);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Attr_get(copy, keyval, &value, &found);
    CHECK(found && value == &keyval);
    MPI_Errhandler handler;
    MPI_Errhandler_get(copy, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);

#ifdef MPIX_C_FLOAT16
    uint16_t one = 0x3c00, sum = one;
    MPI_Datatype half, seen;
    MPI_Reduce_local(&one, &sum, 1, MPIX_C_FLOAT16, MPI_SUM);
    MPI_Type_dup(MPIX_C_FLOAT16, &half);
    MPI_Type_get_contents(half, 0, 0, 1, NULL, NULL, &seen);
    CHECK(sum == 0x4000 && seen == MPIX_C_FLOAT16);
#endif
#ifdef MPICH_VERSION
    /* MPIX_BFLOAT16, which came after MPICH 4.0. */
    uint16_t three = 0x4040, product = three;
    MPI_Reduce_local(&three, &product, 1, (MPI_Datatype)0x4c00024c, MPI_PROD);
    CHECK(product == 0x4110);
#endif

    int size, flag = ~(1 << world_rank());
#ifdef OPEN_MPI
    __attribute__((weak)) int MPIX_Comm_agree(MPI_Comm comm, int *flag);
    MPI_Comm_split_type(MPI_COMM_SELF, OMPI_COMM_TYPE_CLUSTER, 0, MPI_INFO_NULL, &copy);
#else
    MPIX_Comm_shrink(MPI_COMM_SELF, &copy);
#endif
#ifdef QMPI_MAX_TOOL_NAME_LENGTH
    CHECK_EQUAL(QMPI_Register_tool_name("tool", NULL), MPI_ERR_UNSUPPORTED_OPERATION);
#endif
    MPI_Comm_size(copy, &size);
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    CHECK(size == 1 && flag == ~3);
}

#if MPI_VERSION >= 4
static void note_safety(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state)
{
    *(MPI_T_cb_safety *)state = safety;
}

static void tool_events(void)
{
    int provided;
    MPI_T_source_order order;
    MPI_T_event_registration registration;
    MPI_T_cb_safety safety = MPI_T_CB_REQUIRE_THREAD_SAFE;
    CHECK_EQUAL(MPI_T_source_get_num(&provided), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, &order, NULL, NULL, NULL);
    MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration);
    CHECK_EQUAL(MPI_T_event_callback_set_info(registration, safety, MPI_INFO_NULL), MPI_SUCCESS);
    MPI_T_event_handle_free(registration, &safety, note_safety);
    CHECK(order == MPI_T_SOURCE_UNORDERED && safety == MPI_T_CB_REQUIRE_NONE);
    MPI_T_finalize();
}
#endif

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    bound_markers();
    constants_inside_arrays();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    errors_and_statuses();
    strings_fit();
    predefined_functions_and_extensions();
#if MPI_VERSION >= 4
    tool_events();
#endif
    return MPI_Finalize();
}
