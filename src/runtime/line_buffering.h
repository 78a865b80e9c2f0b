/* The C library flushes each line only to a terminal. Where mpiexec gives a rank a pipe, it puts
 * the pipe's inode in this variable, and the library makes stdout line-buffered as it is loaded. */
#pragma once

#define KN_OUTPUT_VARIABLE "_KOINE_OUTPUT"

/* flang's run-time library flushes lines only to a terminal, and has no setting for that. The
 * library refers to this function of it, so a program that has both names it among its dynamic
 * symbols. */
#define KN_FLANG_FLUSH "_FortranAioBeginFlush"

/* Does FLUSH(6) if the program has flang's run-time library. Only for the program's own threads. */
void kn_flush_flang_output(void);
