/*
 * Reaching mpiexec's agent when a wrapper has closed PMI_FD, or put something else at its number.
 *
 * Each rank has KN_AGENT_VARIABLE. It names a local socket of the agent, and gives the number and
 * the inode of the socket that the rank was handed. A process calls there and sends
 * "cmd=attach kvsname=PMI_JOBID rank=PMI_RANK". The agent admits only its own descendants, and
 * answers "cmd=attached rc=0", or rc=-1 while another process is that rank. PMI-1 follows.
 */
#pragma once

#include <inttypes.h>

#define KN_AGENT_VARIABLE "_KOINE_AGENT"
#define KN_AGENT_FORMAT "%" PRIx64 ":%d:%" PRIu64
