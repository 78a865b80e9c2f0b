#include "runtime/line_buffering.h"

#include <stdio.h>
#include <stdio_ext.h>
#include <time.h>
#include <unistd.h>

#include "base/thread.h"

/* This runs before main(), so that a program's own setvbuf() has the last word. One that loads MPI
 * later may have a buffer already; if it has asked for a large one or for none, that stays. */
KN_AT_LOAD void buffer_by_lines(void)
{
    const size_t size = __fbufsize(stdout);
    struct stat status;
    if (size == 1 || size > BUFSIZ || fstat(STDOUT_FILENO, &status) != 0 ||
        status.st_mode != (S_IFIFO | KN_LINE_PIPE_MODE))
        return;
    setlinebuf(stdout);
    fflush(stdout);
}

#define IF_PRESENT __attribute__((weak, visibility("default")))

IF_PRESENT void *flang_begin_flush(int unit, const char *file, int line) __asm__(KN_FLANG_FLUSH);
IF_PRESENT int flang_end_statement(void *statement) __asm__("_FortranAioEndIoStatement");

static void *flush_output_unit(void *unused)
{
    enum { OUTPUT_UNIT = 6 };
    flang_end_statement(flang_begin_flush(OUTPUT_UNIT, NULL, 0));
    return NULL;
}

/* The caller may be inside a PRINT statement, where a FLUSH of its own would crash. Another
 * thread only waits for the unit. */
void kn_flush_flang_output(void)
{
    pthread_t thread;
    if (flang_begin_flush && flang_end_statement && kn_thread_start(&thread, flush_output_unit))
        pthread_timedjoin_np(thread, NULL, &(struct timespec){.tv_sec = time(NULL) + 2});
}
