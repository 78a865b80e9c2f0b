/* The calls that take arrays of strings. Those matter only at the root, and end with a blank one.
 */
#include "abi/fortran/sentinels.h"

/* Ends with NULL. The strings lie `stride` characters apart. With no `count`, a blank one ends
 * them. */
static char **list_of(const char *strings, size_t length, size_t stride, const int *count)
{
    size_t items = 0;
    for (; !count || (int)items < *count; items++) {
        char *text = kn_f_string(strings + items * stride, length, true);
        bool is_blank = !*text;
        free(text);
        if (is_blank && !count)
            break;
    }
    char **list = kn_f_allocate((items + 1) * sizeof *list);
    for (size_t i = 0; i < items; i++)
        list[i] = kn_f_string(strings + i * stride, length, true);
    list[items] = NULL;
    return list;
}

static void free_list(char **list)
{
    for (char **item = list; list && *item; item++)
        free(*item);
    free(list);
}

int kn_f_comm_spawn(char *command, char *argv, int *maxprocs, int *info, int *root, int *comm,
                    int *intercomm, int *array_of_errcodes, unsigned command_length,
                    unsigned argv_length)
{
    bool has_arguments = kn_f_is_root(*comm, *root) && !kn_f_is_no_argv(argv);
    char **arguments = has_arguments ? list_of(argv, argv_length, argv_length, NULL) : NULL;
    char *program = kn_f_string(command, command_length, true);
    KN_Comm children;
    int rc = KN_CALL(Comm_spawn)(
        program, arguments, *maxprocs, KN_F_INFO(*info), *root, KN_F_COMM(*comm), &children,
        kn_f_is_ignored_errcodes(array_of_errcodes) ? NULL : array_of_errcodes);
    if (rc == MPI_SUCCESS)
        *intercomm = KN_C2F(children);
    free(program);
    free_list(arguments);
    return rc;
}

int kn_f_comm_spawn_multiple(int *count, char *array_of_commands, char *array_of_argv,
                             int *array_of_maxprocs, int *array_of_info, int *root, int *comm,
                             int *intercomm, int *array_of_errcodes,
                             unsigned array_of_commands_length, unsigned array_of_argv_length)
{
    int programs = kn_f_is_root(*comm, *root) ? KN_MAX(*count, 0) : 0;
    char **commands =
        list_of(array_of_commands, array_of_commands_length, array_of_commands_length, &programs);
    char ***arguments =
        kn_f_is_no_argv(array_of_argv) ? NULL : kn_f_allocate(programs * sizeof *arguments);
    /* The arguments of one program are a row, and Fortran stores columns. */
    for (int i = 0; arguments && i < programs; i++)
        arguments[i] = list_of(array_of_argv + (size_t)i * array_of_argv_length,
                               array_of_argv_length, (size_t)programs * array_of_argv_length, NULL);
    struct kn_f_handles infos;
    kn_f_handles_open(&infos, array_of_info, programs, KN_INFO);
    KN_Comm children;
    int rc = KN_CALL(Comm_spawn_multiple)(
        *count, commands, arguments, array_of_maxprocs, (void *)infos.items, *root,
        KN_F_COMM(*comm), &children,
        kn_f_is_ignored_errcodes(array_of_errcodes) ? NULL : array_of_errcodes);
    if (rc == MPI_SUCCESS)
        *intercomm = KN_C2F(children);
    kn_f_handles_close(&infos, NULL, KN_INFO);
    for (int i = 0; arguments && i < programs; i++)
        free_list(arguments[i]);
    free(arguments);
    free_list(commands);
    return rc;
}
