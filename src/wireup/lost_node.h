/* The launcher's part in deciding which side of a cut network goes on. Output and the exit status
 * pass through it, so a side that cannot reach it is of no use. */
#pragma once

#include "base/compiler.h"

enum kn_launcher_answer {
    /* mpiexec agrees with only one side; srun with any that reaches it. */
    KN_LAUNCHER_AGREES,
    /* It has given up this node, or cannot be reached from here. */
    KN_LAUNCHER_DISAGREES,
    KN_LAUNCHER_CANNOT_BE_ASKED,
};

/* Reads the environment, which a thread of the library may not do later. */
void kn_lost_node_prepare(void);

/* Asks whether the job may go on without the node of that rank, or with -1 without one of another
 * job. mpiexec is waited for without a limit, and srun's host for `timeout`. */
enum kn_launcher_answer kn_wireup_report_lost_node(int rank, int64_t timeout);
