/* Numbers that have been given out do not come to name something else. The argument picks a part.
 */
#include "check.h"

#define SELF MPI_COMM_SELF

/* More than the generations of one index. */
enum { ROUNDS = 40000 };

static void freed_objects(void)
{
    MPI_Comm comm, stale_comm;
    MPI_Comm_dup(SELF, &comm);
    stale_comm = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(SELF, &comm);
    CHECK_ERROR(MPI_Barrier(stale_comm), MPI_ERR_COMM, "freed");
    MPI_Comm_free(&comm);

    MPI_Datatype type, first = MPI_DATATYPE_NULL, previous = MPI_DATATYPE_NULL;
    for (int i = 0, size; i < ROUNDS; i++) {
        MPI_Type_contiguous(i, MPI_BYTE, &type);
        CHECK(MPI_Type_size(first, &size) && MPI_Type_size(previous, &size));
        CHECK(!MPI_Type_size(MPI_Type_f2c(MPI_Type_c2f(type)), &size) && size == i);
        first = i ? first : type;
        previous = type;
        MPI_Type_free(&type);
    }
}

static void receive_one(MPI_Request *first, MPI_Request *previous)
{
    int sent = 5, got = 0, flag;
    MPI_Request request;
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, SELF, &request);
    CHECK(request != *first && request != *previous);
    CHECK(*previous == MPI_REQUEST_NULL || MPI_Test(previous, &flag, MPI_STATUS_IGNORE));
    *first = *first == MPI_REQUEST_NULL ? request : *first;
    *previous = request;
    CHECK(!MPI_Ssend(&sent, 1, MPI_INT, 0, 0, SELF));
    request = MPI_Request_f2c(MPI_Request_c2f(request));
    CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE) && got == sent);
}

static void requests(void)
{
    MPI_Request first = MPI_REQUEST_NULL, previous = MPI_REQUEST_NULL;
    for (int i = 0; i < ROUNDS; i++)
        receive_one(&first, &previous);

    int got = 0, flag;
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, SELF, &first);
    previous = first;
    MPI_Request_free(&first);
    CHECK_ERROR(MPI_Test(&previous, &flag, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "freed");
    MPI_Send(&(int){6}, 1, MPI_INT, 0, 0, SELF);
    MPI_Iprobe(0, 0, SELF, &flag, MPI_STATUS_IGNORE);
    CHECK_EQUAL(got, 6);
}

/* With so many objects, new ones have few generations. There are rounds enough for the indices that
 * have used them up to come back. */
static void many_objects(void)
{
    enum { MANY = 70000 };
    static MPI_Info infos[MANY];
    for (int i = 0; i < MANY; i++)
        MPI_Info_create(&infos[i]);
    freed_objects();
    MPI_Request first = MPI_REQUEST_NULL, previous = MPI_REQUEST_NULL;
    for (int i = 0; i < 300000; i++) {
        first = i < 200000 ? first : MPI_REQUEST_NULL;
        receive_one(&first, &previous);
    }
    for (int i = 0; i < MANY; i++)
        CHECK(!MPI_Info_free(&infos[i]));
}

static void ignore_error(MPI_Comm *comm, int *code, ...)
{
}

/* Each of these objects has another user, whose reference a second free would take. */
static void second_frees(void)
{
    MPI_Comm comm, stale_comm;
    MPI_Group group, stale_group;
    MPI_Errhandler handler, stale_handler;
    MPI_Request request;
    MPI_Comm_split(SELF, 0, 0, &comm);
    MPI_Comm_group(comm, &group);
    stale_group = group;
    MPI_Group_free(&group);
    CHECK_ERROR(MPI_Group_free(&stale_group), MPI_ERR_GROUP, "already freed");

    MPI_Comm_create_errhandler(ignore_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    stale_handler = handler;
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Errhandler_free(&stale_handler));
    MPI_Comm_get_errhandler(comm, &handler);
    CHECK(!MPI_Errhandler_free(&handler));

    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, comm, &request);
    stale_comm = comm;
    MPI_Comm_free(&comm);
    CHECK_ERROR(MPI_Comm_free(&stale_comm), MPI_ERR_COMM, "already freed");
    MPI_Request_free(&request);
}

static const char *text_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    CHECK(!MPI_Error_string(code, text, &(int){0}));
    return text;
}

static void error_texts(void)
{
    enum { ERRORS = 2000 };
    static int codes[ERRORS];
    char own[32];
    for (int i = 0; i < ERRORS; i++) {
        codes[i] = MPI_Send(NULL, 0, MPI_INT, 10000 + i, 0, SELF);
        snprintf(own, sizeof own, "dest is %d", 10000 + i);
        CHECK_ERROR(codes[i], MPI_ERR_RANK, own);
    }
    for (int i = 0; i < ERRORS; i++) {
        snprintf(own, sizeof own, "dest is %d", 10000 + i);
        const char *text = text_of(codes[i]);
        CHECK_ERROR(codes[i], MPI_ERR_RANK, "");
#ifdef OPEN_MPI
        /* Its codes are classes. */
        CHECK(strstr(text, "invalid rank; the latest such error: MPI_Send") == text);
#else
        CHECK_THAT(strstr(text, own) || !strstr(text, "dest is"), "%s became %s", own, text);
#endif
    }
}

static void added_codes(void)
{
#if MPI_VERSION > 4
    int class, code, next_class, next_code;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    CHECK(!MPI_Remove_error_code(code) && !MPI_Remove_error_class(class));
    MPI_Add_error_class(&next_class);
    MPI_Add_error_code(next_class, &next_code);
    CHECK(next_class != class && next_class != code && next_code != class && next_code != code);
#endif
}

static void tool_handles(void)
{
    enum { MANY = 20 };
    MPI_T_cvar_handle old_settings[MANY], setting;
    MPI_T_pvar_session old_sessions[MANY], session;
    MPI_T_pvar_handle old_counters[MANY], counter;
    char value[4096];
    int count;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    for (int i = 0; i < MANY; i++) {
        CHECK(!MPI_T_cvar_handle_alloc(0, NULL, &setting, &count));
        CHECK(!MPI_T_pvar_session_create(&session));
        CHECK(!MPI_T_pvar_handle_alloc(session, 0, NULL, &counter, &count));
        for (int old = 0; old < i; old++) {
            CHECK_EQUAL(MPI_T_cvar_read(old_settings[old], value), MPI_T_ERR_INVALID_HANDLE);
            CHECK_EQUAL(MPI_T_pvar_read(old_sessions[old], counter, value),
                        MPI_T_ERR_INVALID_SESSION);
            CHECK_EQUAL(MPI_T_pvar_read(session, old_counters[old], value),
                        MPI_T_ERR_INVALID_HANDLE);
        }
        old_settings[i] = setting, old_sessions[i] = session, old_counters[i] = counter;
        CHECK(!MPI_T_cvar_handle_free(&setting) && !MPI_T_pvar_session_free(&session));
    }
    MPI_T_finalize();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"objects", freed_objects}, {"requests", requests}, {"many", many_objects},
                 {"frees", second_frees},    {"texts", error_texts}, {"added", added_codes},
                 {"tools", tool_handles}};
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (argc < 2 || strcmp(argv[1], parts[i].name) == 0)
            parts[i].run();
    MPI_Finalize();
}
