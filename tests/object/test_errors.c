#include <mpi-ext.h>

#include "check.h"

static struct {
    MPI_Comm comm;
    int code, calls;
} seen;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    seen.comm = *comm;
    seen.code = *code;
    seen.calls++;
}

static void ignore_window_error(MPI_Win *win, int *code, ...)
{
}

static void handlers(void)
{
    MPI_Errhandler handler;
    MPI_Comm parent, child;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_free(&parent);

    int code = MPI_Send(NULL, 0, MPI_INT, 99, 0, child);
    CHECK_ERROR(code, MPI_ERR_RANK, "MPI_Send: dest is 99, but");
    CHECK(seen.calls == 1 && seen.comm == child && seen.code == code);
    CHECK_EQUAL(MPI_Comm_call_errhandler(child, MPI_ERR_IO), MPI_SUCCESS);
    CHECK(seen.calls == 2 && seen.code == MPI_ERR_IO);

    MPI_Win_create_errhandler(ignore_window_error, &handler);
    CHECK_ERROR(MPI_Comm_set_errhandler(child, handler), MPI_ERR_ARG, "created for a window");
    MPI_Errhandler_free(&handler);

    MPI_Comm_get_errhandler(child, &handler);
    MPI_Comm_free(&child);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    CHECK_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "comm is MPI_COMM_NULL");
    CHECK(seen.comm == MPI_COMM_SELF);
}

static void old_codes_keep_their_class(void)
{
    int first = MPI_Send(NULL, 0, MPI_INT, 0, -5, MPI_COMM_WORLD);
    for (int i = 0; i < 1000; i++) {
        int code = MPI_Send(NULL, -1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        CHECK(code <= MPI_ERR_LASTCODE);
        CHECK_ERROR(code, MPI_ERR_COUNT, "count is -1");
    }
    CHECK_ERROR(first, MPI_ERR_TAG, "tag is -5");
    for (int i = 1; i < 1000; i++)
        CHECK_ERROR(MPI_Send(NULL, -i, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_COUNT, "count is");
    CHECK_ERROR(first, MPI_ERR_TAG, "invalid tag");
}

static void every_class_has_a_string(void)
{
    for (int class = MPI_SUCCESS; class <= MPI_ERR_ABI; class ++)
        CHECK_ERROR(class, class, " ");
    for (int class = MPIX_ERR_PROC_FAILED; class <= MPIX_ERR_REVOKED; class ++)
        CHECK_ERROR(class, class, " ");
    for (int class = MPI_T_ERR_CANNOT_INIT; class <= MPI_T_ERR_PVAR_NO_ATOMIC; class ++)
        CHECK_ERROR(class, class, " ");
}

static int last_used_code(void)
{
    int *last, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found);
    return *last;
}

static void added_classes(void)
{
    int class, code, other;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_code(MPI_ERR_IO, &other);
    MPI_Add_error_string(code, "the mesh is tangled");
    CHECK(class > MPI_ERR_LASTCODE && last_used_code() >= class);
    CHECK_ERROR(code, class, "the mesh is tangled");
    CHECK_ERROR(other, MPI_ERR_IO, "");

    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_IO, "x"), MPI_ERR_ARG, "did not add");
    CHECK_ERROR(MPI_Add_error_code(code, &other), MPI_ERR_ARG, "no error class");
    CHECK_ERROR(MPI_Remove_error_class(class), MPI_ERR_ARG, "still has code");
    CHECK_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG, "still has a string");
    CHECK(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code) &&
          !MPI_Remove_error_code(other) && !MPI_Remove_error_class(class));
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
    CHECK_ERROR(MPI_Error_class(code, &other), MPI_ERR_ARG, "no error code");
}

int main(void)
{
    every_class_has_a_string();
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "MPI_Barrier");
    handlers();
    old_codes_keep_their_class();
    added_classes();
    MPI_Finalize();
}
