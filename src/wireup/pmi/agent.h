/*
 * Reaching mpiexec's agent when a wrapper has closed PMI_FD, or put something else at its number.
 *
 * Each rank has KN_AGENT_VARIABLE. It names a local socket of the agent, and gives the number and
 * the inode of the socket that the rank was handed. A process connects to it and sends
 * "cmd=attach kvsname=PMI_JOBID rank=PMI_RANK". The agent admits only its own descendants, and
 * answers "cmd=attached rc=0", or rc=-1 while another process is that rank. PMI-1 follows.
 *
 * A process whose environment was emptied finds the agent among its ancestors, and the socket's
 * name in that of a memfd which the agent holds. It sends "cmd=get_variables", and reads NAME=VALUE
 * words to the end. There are none if the rank is an MPI process already.
 */
#pragma once

#include <inttypes.h>

#define KN_AGENT_NAME "koine-agent"
#define KN_AGENT_SIGN KN_AGENT_NAME ":%" PRIx64
#define KN_AGENT_VARIABLE "_KOINE_AGENT"
#define KN_AGENT_FORMAT "%" PRIx64 ":%d:%" PRIu64
