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

#define IF_PRESENT __attribute__((weak, visibility("default")))

IF_PRESENT void *flang_begin_flush(int unit, const char *file, int line) __asm__(KN_FLANG_FLUSH);
IF_PRESENT int flang_end_statement(void *statement) __asm__("_FortranAioEndIoStatement");

void kn_flush_flang_output(void)
{
    enum { OUTPUT_UNIT = 6 };
    if (flang_begin_flush && flang_end_statement)
        flang_end_statement(flang_begin_flush(OUTPUT_UNIT, NULL, 0));
}
