/* Deciding which side of a silence goes on. To a node that is cut off, all others are silent; if it
 * declared them, two jobs would run.
 *
 * So a process first asks the kernel of every node that has not failed, with a TCP connection that
 * may be accepted or refused. Its side is the larger if most answer, or half with the lowest. The
 * larger side goes on, unless it has lost the launcher (wireup/lost_node.h). The smaller ends if
 * the silent node still answers to its host name, as on a second network. Otherwise the rest may
 * really be gone: it goes on if mpiexec agrees, or if it is one half and reaches srun.
 *
 * An inquiry waits for the network, so it has a thread of its own. */
#pragma once

#include "base/compiler.h"

/* Begins an inquiry into the silence of that process's node, or returns false while another runs.
 * It ends in notices of failure, in the end of this process, or in nothing if the node answers.
 * `host_name` may be empty. */
bool kn_quorum_inquire(int proc, bool was_connected, const char *host_name);

/* Acts on the outcome. Returns when it must next be called, by kn_running_time(). */
int64_t kn_quorum_advance(int64_t now);
