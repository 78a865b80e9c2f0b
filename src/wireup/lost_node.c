#include "wireup/lost_node.h"

#include <stdio.h>

#include "base/descriptors.h"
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
    const int fd = kn_stream_connect(srun_host, srun_port, timeout, &(struct kn_reason){0});
    kn_discard_socket(fd);
    return fd >= 0 ? KN_LAUNCHER_AGREES : KN_LAUNCHER_DISAGREES;
}
