/* The C library flushes each line only to a terminal. Where mpiexec gives a rank a pipe, it puts
 * the pipe's inode in this variable, and the library makes stdout line-buffered as it is loaded. */
#pragma once

#define KN_OUTPUT_VARIABLE "_KOINE_OUTPUT"
