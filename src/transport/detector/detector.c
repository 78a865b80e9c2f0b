/* Polls the processes of this node. */
#include "transport/detector/detector.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "transport/failure.h"
#include "wireup/wireup.h"

static pthread_t thread;
static atomic_bool runs;

static void *run(void *unused)
{
    for (; runs; usleep(2000)) {
        for (int local_rank = 0; local_rank < kn_job.local_size; local_rank++) {
            const int pid = kn_node->processes[local_rank].pid;
            if (pid <= 0 || kill(pid, 0) == 0 || kn_node->has_finished)
                continue;
            char text[64];
            snprintf(text, sizeof text, "rank %d has died", kn_job_local_peer(local_rank));
            kn_proc_declare_failed(kn_job_local_peer(local_rank), text);
        }
        kn_failures_tick(kn_now());
    }
    return NULL;
}

int kn_detector_prepare(void)
{
    if (kn_job.tolerates_failures)
        kn_own_process_block->pid = getpid();
    return MPI_SUCCESS;
}

int kn_detector_start(void)
{
    runs = kn_job.tolerates_failures;
    if (runs && !kn_thread_start(&thread, run))
        return kn_fail(MPI_ERR_OTHER, "the failure detector's thread cannot be started");
    return MPI_SUCCESS;
}

void kn_detector_wake(void)
{
}

void kn_detector_stop(void)
{
    if (!runs)
        return;
    kn_node->has_finished = true;
    runs = false;
    pthread_join(thread, NULL);
}

bool kn_detector_job_has_finished(void)
{
    return kn_node->has_finished;
}
