#include "runtime/line_buffering.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"

/* This runs before main(), so that a program's own setvbuf() has the last word. A stream that has a
 * buffer already is left as it is, and so is one that a script has sent elsewhere. */
KN_AT_LOAD void buffer_by_lines(void)
{
    const char *inode = kn_env(KN_OUTPUT_VARIABLE);
    struct stat status;
    if (inode && __fbufsize(stdout) == 0 && fstat(STDOUT_FILENO, &status) == 0 &&
        S_ISFIFO(status.st_mode) && status.st_ino == strtoumax(inode, NULL, 10))
        setlinebuf(stdout);
}
