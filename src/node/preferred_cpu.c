#include "node/preferred_cpu.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "wireup/wireup.h"

/* A move to a CPU on which another process computes takes a time slice. The pause after each move
 * is this many times as long as the move, so that contradicting the kernel never costs much. */
enum { PAUSE_FACTOR = 20 };

static atomic_int preferred = -1;
static _Atomic int64_t next_move;

void kn_preferred_cpu_choose(int node_cpus)
{
    cpu_set_t allowed;
    if (kn_job.local_size <= node_cpus || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        CPU_COUNT(&allowed) != node_cpus)
        return;
    int cpu = -1;
    for (int place = kn_job.local_rank % node_cpus; place >= 0;
         place -= CPU_ISSET(cpu, &allowed) != 0)
        cpu++;
    preferred = cpu;
}

void kn_preferred_cpu_return(int64_t now)
{
    const int cpu = preferred;
    if (cpu < 0 || now < next_move || sched_getcpu() == cpu)
        return;
    cpu_set_t allowed, only_that;
    CPU_ZERO(&only_that);
    CPU_SET(cpu, &only_that);
    /* The program may have bound this thread since. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET(cpu, &allowed) ||
        sched_setaffinity(0, sizeof only_that, &only_that) != 0) {
        preferred = -1;
        return;
    }
    sched_setaffinity(0, sizeof allowed, &allowed);
    next_move = now + PAUSE_FACTOR * (kn_now() - now);
}
