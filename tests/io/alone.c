/* What one process can show of views, modes, hints and mistakes. */
#include "io/files.h"

#define WRITE(file, count, type) MPI_File_write(file, "12345678", count, type, MPI_STATUS_IGNORE)
#define READ(file) MPI_File_read(file, &(char){0}, 1, MPI_CHAR, MPI_STATUS_IGNORE)
#define OPEN(name, amode) MPI_File_open(MPI_COMM_SELF, name, amode, MPI_INFO_NULL, &(MPI_File){0})

static const char name[] = "alone.dat";

static MPI_File open_lenient(int amode)
{
    MPI_File file = open_file(MPI_COMM_SELF, name, amode, MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    return file;
}

static bool has_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64] = "";
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0});
    MPI_Info_free(&info);
    return strcmp(value, expected) == 0;
}

static MPI_Offset position_after_seek(MPI_File file, MPI_Offset offset, int whence)
{
    MPI_File_seek(file, offset, whence);
    MPI_File_get_position(file, &offset);
    return offset;
}

static void views_count_in_etypes(void)
{
    MPI_File file = open_file(MPI_COMM_SELF, name, NEW_FILE, MPI_INFO_NULL);
    set_view(file, 100, MPI_INT, spaced(2, 5, MPI_INT), "internal");
    MPI_Offset offset;
    MPI_File_get_byte_offset(file, 3, &offset);
    CHECK_EQUAL(offset, 124);
    const int sizes[] = {50, 100, 101, 108, 120, 121, 128}, ends[] = {0, 0, 1, 2, 2, 3, 4};
    for (int i = 0; i < 7; i++) {
        MPI_File_set_size(file, sizes[i]);
        CHECK_EQUAL(position_after_seek(file, 0, MPI_SEEK_END), ends[i]);
    }
    CHECK_EQUAL(position_after_seek(file, -3, MPI_SEEK_CUR), 1);

    MPI_Datatype etype, filetype;
    char datarep[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &offset, &etype, &filetype, datarep);
    CHECK(offset == 100 && etype == MPI_INT && strcmp(datarep, "internal") == 0);
    set_view(file, 0, etype, filetype, "native");
    MPI_File_get_byte_offset(file, 2, &offset);
    CHECK(offset == 20 && position_after_seek(file, 0, MPI_SEEK_CUR) == 0);

    const MPI_Offset far = 3LL << 32;
    int words[3] = {0};
    MPI_File_write_at(file, far + 1, (int[]){7, 8}, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_get_size(file, &offset);
    CHECK(offset == far * 10 + 24 && position_after_seek(file, 0, MPI_SEEK_END) == far + 3);
    MPI_File_read_at_all(file, far, words, 3, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(words[0] == 0 && words[1] == 7 && words[2] == 8);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
}

static int view_of_runs(MPI_File file, int first, int second)
{
    MPI_Datatype type;
    MPI_Type_create_indexed_block(2, 2, (int[]){first, second}, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    int code = MPI_File_set_view(file, 0, MPI_CHAR, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&type);
    return code;
}

static void only_readers_may_overlap(void)
{
    write_plainly(name, "abcde", 5);
    MPI_File file = open_lenient(MPI_MODE_RDWR);
    CHECK_ERROR(view_of_runs(file, -1, 4), MPI_ERR_IO, "negative");
    CHECK_ERROR(view_of_runs(file, 4, 0), MPI_ERR_IO, "must not decrease");
    CHECK_ERROR(view_of_runs(file, 0, 1), MPI_ERR_IO, "overlaps");
    MPI_File_close(&file);
    file = open_file(MPI_COMM_SELF, name, MPI_MODE_RDONLY, INFO("romio_cb_read", "enable"));
    view_of_runs(file, 0, 1);
    char text[12] = "";
    MPI_File_read_all(file, text, 11, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(strcmp(text, "abbcdee") == 0);
    MPI_File_close(&file);
}

static void modes_are_kept(void)
{
    CHECK_ERROR(OPEN(name, NEW_FILE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS, name);
    CHECK_ERROR(OPEN(name, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE, "MPI_MODE_CREATE");
    CHECK_ERROR(OPEN(name, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE, "SEQUENTIAL");
    CHECK_ERROR(OPEN(name, MPI_MODE_RDWR | 1 << 20), MPI_ERR_AMODE, "bits");
    CHECK_ERROR(OPEN(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE, "directory");
    CHECK_ERROR(OPEN(NULL, MPI_MODE_RDONLY), MPI_ERR_ARG, "filename is NULL");

    MPI_File file = open_lenient(MPI_MODE_RDONLY | MPI_MODE_UNIQUE_OPEN);
    int amode, same;
    MPI_File_get_amode(file, &amode);
    CHECK_EQUAL(amode, MPI_MODE_RDONLY | MPI_MODE_UNIQUE_OPEN);
    MPI_Group group, self;
    MPI_File_get_group(file, &group);
    MPI_Comm_group(MPI_COMM_SELF, &self);
    MPI_Group_compare(group, self, &same);
    CHECK_EQUAL(same, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&self);
    CHECK_ERROR(WRITE(file, 1, MPI_CHAR), MPI_ERR_READ_ONLY, "MPI_MODE_RDONLY");
    CHECK_ERROR(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY, "MPI_MODE_RDONLY");
    MPI_File_close(&file);
    file = open_lenient(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    CHECK_ERROR(READ(file), MPI_ERR_ACCESS, "MPI_MODE_WRONLY");
    CHECK_ERROR(WRITE(file, 1, MPI_CHAR), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_MODE_SEQUENTIAL");
    MPI_File_close(&file);

    CHECK_EQUAL(MPI_File_delete("ufs:alone.dat", MPI_INFO_NULL), MPI_SUCCESS);
    CHECK_ERROR(MPI_File_delete(name, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, name);
    CHECK_ERROR(OPEN(name, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE, name);
}

static void mistakes_are_named(void)
{
    MPI_File file = open_lenient(NEW_FILE);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL),
                MPI_ERR_TYPE, "filetype has 2 bytes");
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "xdr", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP, "xdr");
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    CHECK_ERROR(WRITE(file, 3, MPI_SHORT), MPI_ERR_TYPE, "6 bytes");
    CHECK_ERROR(MPI_File_seek(file, 0, 77), MPI_ERR_ARG, "whence is 77");
    MPI_Request request;
    int word = 0;
    CHECK_ERROR(MPI_File_iread_at_all(file, 1LL << 62, &word, 1, MPI_INT, &request), MPI_ERR_ARG,
                "past 64 bits");
    CHECK_ERROR(MPI_File_write_all_end(file, &word, MPI_STATUS_IGNORE), MPI_ERR_IO, "has begun");
    MPI_File_write_all_begin(file, &word, 1, MPI_INT);
    CHECK_ERROR(MPI_File_write_all_begin(file, &word, 1, MPI_INT), MPI_ERR_IO, "has not ended");
    CHECK_ERROR(MPI_File_read_all_end(file, &word, MPI_STATUS_IGNORE), MPI_ERR_IO, "this kind");
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_IO, "not ended");
    CHECK_EQUAL(MPI_File_write_all_end(file, &word, MPI_STATUS_IGNORE), MPI_SUCCESS);
    set_view(file, 0, MPI_INT, spaced(0, 4, MPI_INT), "native");
    CHECK_ERROR(WRITE(file, 1, MPI_INT), MPI_ERR_TYPE, "empty");

    CHECK(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
    CHECK_EQUAL(MPI_File_close(&file), MPI_SUCCESS);
    CHECK(chdir("..") == 0 && rmdir("elsewhere") == 0 && access(name, F_OK) != 0);
}

static void gaps_are_not_written(void)
{
    static char bytes[4096];
    MPI_File file = open_file(MPI_COMM_SELF, name, NEW_FILE, INFO("romio_ds_write", "enable"));
    set_view(file, 0, MPI_CHAR, spaced(1, 16, MPI_CHAR), "native");
    long before = calls("wchar:");
    MPI_File_write(file, bytes, sizeof bytes, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(calls("wchar:") - before < 2 * (long)sizeof bytes);
    MPI_File_close(&file);
}

static void a_failed_close_can_be_repeated(void)
{
    MPI_File file = open_lenient(NEW_FILE);
    CHECK(unlink(name) == 0 && mkdir(name, 0700) == 0);
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_BAD_FILE, "cannot delete");
    CHECK_ERROR(WRITE(file, 1, MPI_CHAR), MPI_ERR_IO, "cannot write");
    CHECK(MPI_File_close(&file) == MPI_SUCCESS && file == MPI_FILE_NULL && rmdir(name) == 0);
}

static MPI_File blamed;
static int blames;

static void note_blame(MPI_File *file, int *code, ...)
{
    blamed = *file;
    blames++;
}

static void new_files_inherit_the_null_files_handler(void)
{
    MPI_Errhandler handler;
    MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(note_blame, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    OPEN("", MPI_MODE_RDONLY);
    CHECK_ERROR(READ(MPI_FILE_NULL), MPI_ERR_FILE, "MPI_FILE_NULL");
    CHECK(blames == 2 && blamed == MPI_FILE_NULL);
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, name, NEW_FILE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    MPI_File_seek(file, -1, MPI_SEEK_SET);
    MPI_File_call_errhandler(file, MPI_ERR_IO);
    CHECK(blames == 4 && blamed == file);
    MPI_File_close(&file);
}

static void hints_in_use_are_reported(void)
{
    MPI_File file = open_file(MPI_COMM_SELF, name, NEW_FILE,
                              INFO("file_perm", "0400", "cb_nodes", "9", "cb_buffer_size", "777",
                                   "collective_buffering", "FALSE", "colour", "red"));
    struct stat status;
    CHECK(stat(name, &status) == 0 && (status.st_mode & 0777) == 0400);
    CHECK(has_hint(file, "filename", name) && has_hint(file, "cb_nodes", "1"));
    CHECK(has_hint(file, "collective_buffering", "false") && has_hint(file, "colour", ""));
    MPI_Info info = INFO("romio_ds_read", "disable");
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", info);
    MPI_Info_free(&info);
    CHECK(has_hint(file, "romio_ds_read", "disable") && has_hint(file, "cb_buffer_size", "777"));
    MPI_File_close(&file);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    views_count_in_etypes();
    only_readers_may_overlap();
    modes_are_kept();
    mistakes_are_named();
    gaps_are_not_written();
    a_failed_close_can_be_repeated();
    new_files_inherit_the_null_files_handler();
    hints_in_use_are_reported();
    MPI_Finalize();
}
