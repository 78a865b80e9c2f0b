#include "wireup/lost_node.h"

#include <stdio.h>

#include "base/settings.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

static char srun_host[64], srun_port[8];

void kn_lost_node_prepare(void)
{
    snprintf(srun_host, sizeof srun_host, "%s", kn_env("SLURM_LAUNCH_NODE_IPADDR") ?: "");
    snprintf(srun_port, sizeof srun_port, "%s", kn_env("SLURM_SRUN_COMM_PORT") ?: "");
}

enum kn_launcher_answer kn_wireup_report_lost_node(int rank, int64_t timeout)
{
    if (kn_job.is_supervised)
        return kn_supervisor_gives_up_node_of(rank) ? KN_LAUNCHER_AGREES : KN_LAUNCHER_DISAGREES;
    if (!*srun_host || !*srun_port)
        return KN_LAUNCHER_CANNOT_BE_ASKED;
    /* srun complains of an empty connection, so its port is tried only behind a firewall. */
    const bool answers = kn_stream_host_answers(srun_host, "0", timeout / 4) ||
                         kn_stream_host_answers(srun_host, srun_port, timeout / 2);
    return answers ? KN_LAUNCHER_AGREES : KN_LAUNCHER_DISAGREES;
}
