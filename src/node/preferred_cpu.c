#include "node/preferred_cpu.h"

#include <sched.h>

#include "base/clock.h"
#include "wireup/wireup.h"

/* A move to a CPU on which another process computes takes a time slice. The pause after each move
 * is this many times as long as the move, so that contradicting the kernel never costs much. */
enum { PAUSE_FACTOR = 20 };

static int home = -1;
static int64_t next_move;

void kn_preferred_cpu_choose(int node_cpus)
{
    cpu_set_t allowed;
    if (kn_job.local_size <= node_cpus || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        CPU_COUNT(&allowed) != node_cpus)
        return;
    int place = kn_job.local_rank % node_cpus;
    for (; place >= 0; place -= CPU_ISSET(home, &allowed) != 0)
        home++;
}

void kn_preferred_cpu_return(int64_t now)
{
    if (home < 0 || now < next_move || sched_getcpu() == home)
        return;
    cpu_set_t allowed, only_home;
    CPU_ZERO(&only_home);
    CPU_SET(home, &only_home);
    /* The program may have bound this thread since. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET(home, &allowed) ||
        sched_setaffinity(0, sizeof only_home, &only_home) != 0) {
        home = -1;
        return;
    }
    sched_setaffinity(0, sizeof allowed, &allowed);
    next_move = now + PAUSE_FACTOR * (kn_now() - now);
}
