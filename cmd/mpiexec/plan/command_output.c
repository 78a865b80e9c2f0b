#include "plan/command_output.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/pool.h"

struct kn_words kn_command_output(const char *command)
{
    FILE *output = popen(kn_pool_format("exec </dev/null 2>/dev/null; %s", command), "re");
    if (!output)
        return (struct kn_words){0};
    char *text = NULL;
    bool has_text = getdelim(&text, &(size_t){0}, '\0', output) > 0;
    struct kn_words lines = kn_words_split(has_text ? text : NULL, "\n");
    free(text);
    pclose(output);
    return lines;
}
