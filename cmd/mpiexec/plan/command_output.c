#include "plan/command_output.h"

#include <stdio.h>

#include "common/pool.h"

struct kn_words kn_command_output(const char *command)
{
    FILE *output = popen(kn_pool_format("exec </dev/null 2>/dev/null; %s", command), "re");
    if (!output)
        return (struct kn_words){0};
    struct kn_words lines = kn_words_split(kn_pool_read(output), "\n");
    pclose(output);
    return lines;
}
