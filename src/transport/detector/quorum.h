/* Deciding which side of a silence goes on. To a node that is cut off, all others are silent; if it
 * declared them, two jobs would run.
 *
 * So a process first asks the kernel of every node that has not failed, with a TCP connection that
 * may be accepted or refused. Its side is the larger if most answer, or half of them with the
 * lowest. The larger side goes on if the launcher agrees (wireup/lost_node.h), or cannot be asked.
 * The smaller goes on only if the launcher agrees and the silent node does not answer to its host
 * name either: that is how the last nodes outlive the loss of most. Otherwise the process ends.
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
