/* Whether another rank of the node still runs, in a job that tolerates failures.
 *
 * Two threads of each rank hold a robust mutex in shared memory for as long as they live. The
 * kernel marks such a mutex and wakes a waiter when its holder exits, before it frees the process's
 * memory, which may take a second. No process id is involved, and a forked child inherits nothing.
 *
 * The kernel has interrupted all threads of a process before the first exits, so from then on none
 * runs the program. One may still finish a system call that fills a buffer. The thread that started
 * MPI is waited for. For the others, such a buffer is memory of their own, and no region is reused
 * until the process is gone. A rank that has pointers into the memory of others is waited for as a
 * whole. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/compiler.h"

enum kn_life_holder { KN_DETECTOR_THREAD, KN_STARTING_THREAD, KN_LIFE_HOLDERS };

struct kn_life {
    pthread_mutex_t mutexes[KN_LIFE_HOLDERS];
    /* Set by the owner: it has finalized; its program has pointers into the memory of others. */
    atomic_bool has_left, shares_pointers;
    /* Set by the others: all have been told of its death; its last thread has exited. */
    atomic_bool is_reported, is_gone;
};

/* Makes the calling thread that holder. */
int kn_life_hold(enum kn_life_holder holder);

/* Whether the rank has been killed, or has exited or called exec. It may not have stopped yet. */
bool kn_life_is_ending(int local_rank);
/* Whether it has also stopped writing to whatever the others use. */
bool kn_life_has_ended(int local_rank);
/* Whether any rank is ending, and is not yet gone. */
bool kn_any_life_is_ending(void);

/* Sleeps until the rank may have ended, for at most that time, or until `stops` is set and
 * kn_life_interrupt() is called. */
void kn_life_await(int local_rank, int64_t timeout, const atomic_bool *stops);
void kn_life_interrupt(int local_rank);

/* For a process of another job: true once it is ending; false once it has left, or within a second
 * after `stops` is set. */
bool kn_life_await_end(struct kn_life *life, const atomic_bool *stops);
