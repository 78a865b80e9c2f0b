/* Names in another letter case, and a view that could not be set. */
#include "io/files.h"

static int rank;

static void prefixes_have_any_case(void)
{
    const char *const names[] = {"UFS:data", "Nfs:data", "LUSTRE:data"};
    for (int i = 0; i < 3; i++) {
        MPI_File file =
            open_file(MPI_COMM_WORLD, names[i], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL);
        CHECK(access("data", F_OK) == 0 && access(names[i], F_OK) != 0);
        MPI_File_close(&file);
        CHECK(rank || MPI_File_delete(names[(i + 1) % 3], MPI_INFO_NULL) == MPI_SUCCESS);
    }
    if (rank == 0)
        write_plainly("GPFS:notes", "abc", 3);
    MPI_File file =
        open_file(MPI_COMM_SELF, rank ? "/dev/null" : "GPFS:notes", MPI_MODE_RDONLY, MPI_INFO_NULL);
    MPI_Offset size;
    MPI_File_get_size(file, &size);
    CHECK_EQUAL(size, rank ? 0 : 3);
    MPI_File_close(&file);
}

static int eight_bytes(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = 8;
    return MPI_SUCCESS;
}

static void representations_have_any_case(void)
{
    MPI_Register_datarep("Internal", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, eight_bytes,
                         NULL);
    const char *const rows[][3] = {{"NATIVE", "native", "native"},
                                   {"INTERNAL", "inTernal", "internal"},
                                   {"external32", "EXTERNAL32", "external32"},
                                   {"Internal", "Internal", "Internal"}};
    MPI_File file = open_file(MPI_COMM_WORLD, "data", NEW_FILE, MPI_INFO_NULL);
    for (int i = 0; i < 4; i++) {
        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rows[i][rank % 2], MPI_INFO_NULL);
        MPI_Datatype etype, filetype;
        char datarep[MPI_MAX_DATAREP_STRING];
        MPI_File_get_view(file, &(MPI_Offset){0}, &etype, &filetype, datarep);
        CHECK(strcmp(datarep, rows[i][2]) == 0);
    }
    MPI_File_close(&file);
}

static void hint_values_have_any_case(void)
{
    MPI_File file =
        open_file(MPI_COMM_WORLD, "data", NEW_FILE,
                  INFO("romio_cb_write", " DISABLE ", "collective_buffering", "False "));
    MPI_Info info;
    MPI_File_get_info(file, &info);
    CHECK(strcmp(info_value(info, "romio_cb_write"), "disable") == 0);
    CHECK(strcmp(info_value(info, "collective_buffering"), "false") == 0);
    MPI_Info_free(&info);
    MPI_File_close(&file);
}

static void a_failed_view_moves_no_data(MPI_Datatype filetype, const char *datarep, const char *why)
{
    MPI_File file = open_file(MPI_COMM_WORLD, "data", NEW_FILE, MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK(MPI_File_set_view(file, 4 * rank, MPI_INT, filetype, datarep, MPI_INFO_NULL));
    int word = rank;
    CHECK_ERROR(MPI_File_write_all(file, &word, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, why);
    CHECK_ERROR(MPI_File_write_shared(file, &word, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, why);
    CHECK_ERROR(MPI_File_read_at(file, 0, &word, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, why);
    CHECK_EQUAL(read_plainly("data", &word, sizeof word), 0);
    CHECK(!MPI_File_set_view(file, 4 * rank, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK(!MPI_File_write_all(file, &word, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = world_rank();
    if (strcmp(argv[1], "prefixes") == 0)
        prefixes_have_any_case();
    if (strcmp(argv[1], "representations") == 0)
        representations_have_any_case();
    if (strcmp(argv[1], "hints") == 0)
        hint_values_have_any_case();
    if (strcmp(argv[1], "views") == 0) {
        MPI_Datatype uncommitted = spaced(1, 2, MPI_INT);
        a_failed_view_moves_no_data(MPI_INT, "xdr", "datarep is \"xdr\"");
        a_failed_view_moves_no_data(uncommitted, "native", "commit");
        a_failed_view_moves_no_data(MPI_DATATYPE_NULL, "native", "MPI_DATATYPE_NULL");
        MPI_Type_free(&uncommitted);
    }
    MPI_Finalize();
}
