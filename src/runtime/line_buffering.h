/* The C library flushes each line only to a terminal. Where mpiexec gives a rank a pipe, it gives
 * the pipe this mode, and the library makes stdout line-buffered as it is loaded. Unlike a
 * variable, that passes through a wrapper that clears the environment. */
#pragma once

#include <sys/stat.h>

#define KN_LINE_PIPE_MODE (S_ISVTX | S_IRUSR | S_IWUSR)

/* flang's run-time library flushes lines only to a terminal, and has no setting for that. The
 * library refers to this function of it, so a program that has both names it among its dynamic
 * symbols. */
#define KN_FLANG_FLUSH "_FortranAioBeginFlush"

/* Does FLUSH(6) if the program has flang's run-time library. It gives up after a moment. */
void kn_flush_flang_output(void);
