/* Slurm sends a job's signals to its steps and not to the batch script. So where the ranks run in
 * no step, mpiexec starts one that holds nothing but a listener. */
#pragma once

#include "control/signals.h"
#include <sys/types.h>

struct kn_launcher;

struct kn_signal_step {
    struct kn_listener listener;
    struct kn_timer start_timer, end_timer;
};

/* Does nothing where no such step is needed. Call it once the first agents have been started. */
void kn_signal_step_start(struct kn_launcher *launcher,
                          void (*heard)(struct kn_listener *, int number));
void kn_signal_step_reaped(struct kn_launcher *launcher, pid_t pid);
void kn_signal_step_stop(struct kn_launcher *launcher);
