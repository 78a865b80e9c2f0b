/* koine: one command with several jobs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "commands.h"
#include "common/die.h"
#include "common/words.h"
#include "tool/crash/resolver.h"

static const struct command {
    const char *name, *arguments, *help;
    int (*run)(char **arguments);
} commands[] = {
    {"info", "[--json]", "say what this machine offers, and where each setting comes from",
     kn_command_info},
    {"doctor", "[--json] [--hosts HOSTS | --hostfile FILE] [MPIEXEC_FLAG...]",
     "run a job, measure the links between nodes, and list what is wrong", kn_command_doctor},
    {"exec", "PROGRAM [ARGUMENT...]", "run a program on Koine, whichever MPI it was built for",
     kn_command_exec},
    {"why", "[--json] [--stacks] [PID | [--job] SLURM_JOB_ID]",
     "say what the ranks of a running job wait for, and where they are", kn_command_why},
};

static void print_usage(FILE *stream, const struct command *first, size_t count)
{
    fputs("Usage:\n", stream);
    for (const struct command *command = first; command < first + count; command++)
        fprintf(stream, "  koine %s %s\n      %s\n", command->name, command->arguments,
                command->help);
}

static bool asks_for_help(const char *word)
{
    return word && kn_word_matches(word, "-h -help --help");
}

static int run(char **words)
{
    for (const struct command *command = commands; command < commands + KN_LENGTH(commands);
         command++) {
        if (strcmp(words[0], command->name) != 0)
            continue;
        if (!asks_for_help(words[1]))
            return command->run(words + 1);
        print_usage(stdout, command, 1);
        return EXIT_SUCCESS;
    }
    if (kn_word_matches(words[0], "-V -version --version"))
        puts("koine (Koine) " KOINE_VERSION);
    else if (asks_for_help(words[0]) || strcmp(words[0], "help") == 0)
        print_usage(stdout, commands, KN_LENGTH(commands));
    else
        kn_die("%s is not a command; koine --help lists them", words[0]);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr, commands, KN_LENGTH(commands));
        return EXIT_FAILURE;
    }
    if (argc > 2 && strcmp(argv[1], KN_RESOLVER_FLAG) == 0)
        kn_resolver_run(argv + 2);
    int status = run(argv + 1);
    kn_must(fflush(stdout), "write to standard output");
    return status;
}
