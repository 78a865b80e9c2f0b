#include "abi/redirect/restart.h"

static char **arguments, **environment;

__attribute__((constructor)) static void note_start(int argc, char **argv, char **variables)
{
    arguments = argv;
    environment = variables;
}

const char *kn_variable(const char *name)
{
    const char *value = "";
    for (char **variable = environment; *variable; variable++)
        value = after(*variable, name) ?: value;
    return value;
}

/* The loader has no AT_BASE if it was itself run as the command, and has then dropped arguments. */
static bool can_start_again(const ElfW(auxv_t) * entry)
{
    for (; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_BASE)
            return entry->a_un.a_val;
    return false;
}

static bool is_changed(const char *variable, char *const *changes)
{
    for (; *changes; changes++)
        for (size_t i = 0; variable[i] == (*changes)[i]; i++)
            if (variable[i] == '=')
                return true;
    return false;
}

void kn_restart(char *const *changes)
{
    size_t count = 0, added = 0;
    while (environment[count])
        count++;
    while (changes[added])
        added++;
    if (!can_start_again((void *)&environment[count + 1]))
        return;

    char *variables[added + count + 1], **next = variables;
    for (size_t i = 0; i < added; i++)
        if (changes[i][length_of(changes[i]) - 1] != '=')
            *next++ = changes[i];
    for (size_t i = 0; i < count; i++)
        if (!is_changed(environment[i], changes))
            *next++ = environment[i];
    *next = NULL;

    /* By the link itself, the process would be named "exe". */
    static char program[PATH_MAX];
    if (system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program, PATH_MAX - 1) >
        0)
        system_call(SYS_execve, (long)program, (long)arguments, (long)variables, 0);
}
