#include "abi/redirect/restart.h"

#include "base/valgrind.h"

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

uintptr_t kn_loader_base(void)
{
    char **variable = environment;
    while (*variable++)
        continue;
    for (const ElfW(auxv_t) *entry = (void *)variable; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_BASE)
            return entry->a_un.a_val;
    return 0;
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
    /* A loader that was itself run as the command has dropped arguments. */
    if (!kn_loader_base())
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
    if (system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program,
                    PATH_MAX - 1) <= 0)
        return;
    /* Valgrind follows this once: its new start has the options of its command line again. */
    kn_valgrind(KN_VALGRIND_CHANGE_OPTION, "--trace-children=yes", 0);
    system_call(SYS_execve, (long)program, (long)arguments, (long)variables, 0);
}
