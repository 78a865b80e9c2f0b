/* A NIC that gives each process at most STANDIN_CONTEXTS contexts. Each request appends "given" or
 * "refused" to the file STANDIN_LOG. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static inline bool take_context(void)
{
    static int taken;
    const char *most = getenv("STANDIN_CONTEXTS");
    bool is_given = !most || taken++ < atoi(most);
    FILE *log = fopen(getenv("STANDIN_LOG") ?: "", "a");
    if (log) {
        fputs(is_given ? "given\n" : "refused\n", log);
        fclose(log);
    }
    return is_given;
}
