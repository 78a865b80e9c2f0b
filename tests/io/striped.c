/* striped FILE [KEY VALUE]...: opens with those hints, writes interleaved words collectively, and
 * prints the striping and the aggregators that MPI_File_get_info reports. */
#include "check.h"

enum { WORDS = 1 << 20 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "koine_sync_on_close", "false");
    for (int i = 2; i + 1 < argc; i += 2)
        MPI_Info_set(info, argv[i], argv[i + 1]);
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, info, &file);
    MPI_Info_free(&info);

    static int words[WORDS];
    int count = 0;
    for (int word = world_rank(); word < WORDS; word += world_size())
        words[count++] = word;
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, world_size() * (MPI_Aint)sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, world_rank() * (MPI_Offset)sizeof(int), MPI_INT, spaced, "native",
                      MPI_INFO_NULL);
    MPI_File_write_all(file, words, count, MPI_INT, MPI_STATUS_IGNORE);

    MPI_File_get_info(file, &info);
    const char *const keys[] = {"striping_factor", "striping_unit", "cb_nodes"};
    for (int i = 0; i < 3 && world_rank() == world_size() - 1; i++) {
        char value[32] = "-";
        MPI_Info_get_string(info, keys[i], &(int){sizeof value}, value, &(int){0});
        printf("%s\n", value);
    }
    MPI_Info_free(&info);
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
    MPI_Finalize();
}
