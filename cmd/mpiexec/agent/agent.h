/* An agent is mpiexec's process on one host, which Hydra calls a proxy. It starts that host's
 * ranks, serves their PMI requests, and outlives them however the job ends. It takes orders from
 * the launcher and sends it reports: see control/message.h. */
#pragma once

_Noreturn void kn_agent_run(int orders_fd, int reports_fd);
