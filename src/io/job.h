/* Disk I/O for accesses that progress drives. It never runs inside progress, which would stall the
 * progress thread, and never under a lock. A blocking call does it on its own thread; otherwise one
 * I/O thread does the jobs in turn, and ends soon after the last. Endpoint 0 must be held. */
#pragma once

#include "endpoint/task.h"

struct kn_io_job {
    /* Runs with no lock, on any thread. */
    void (*run)(struct kn_io_job *job);
    /* Follows, with endpoint 0 held. It may free the job or start it again. */
    void (*done)(struct kn_io_job *job);
    struct kn_link link;
    struct kn_task task;
};

/* A thread in a blocking call. It is given one job at a time. */
struct kn_io_caller {
    struct kn_io_job *job;
    bool may_return;
};

/* With a NULL caller, the job goes to the I/O thread. done() never runs within this call. */
void kn_io_job_start(struct kn_io_job *job, struct kn_io_caller *caller);

/* Makes progress and runs the caller's jobs, until kn_io_caller_resume(). */
void kn_io_caller_wait(struct kn_io_caller *caller);
void kn_io_caller_resume(struct kn_io_caller *caller);
