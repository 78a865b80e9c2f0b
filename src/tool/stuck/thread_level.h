/* Threads that call MPI when they may not. Such a program often works, so by default it is left to
 * run, and the calls are named if it gets stuck. */
#pragma once

#include "base/lock.h"

struct kn_thread_call {
    const char *call, *site;
};

/* The first time that a thread called MPI while another waited there, below MPI_THREAD_MULTIPLE.
 * The library's lock guards it. The waiting thread adds its site when it next wakes. */
extern struct kn_concurrent_calls {
    const char *level;
    struct kn_thread_call waiting, second;
} kn_concurrent_calls;

/* From MPI_Init, with the name of a level below MPI_THREAD_MULTIPLE. */
void kn_thread_level_watch(const char *level);

/* What that makes the hook of base/lock.h. Says whether it has just completed the record. */
bool kn_thread_level_note_change(const struct kn_thread *former);

/* False for the functions that any thread may call at any time. */
bool kn_thread_level_applies(const char *call);

/* For the end of MPI, with the library's lock: whether another thread still waits, and where. */
bool kn_other_thread_waits(struct kn_thread_call *waiting);
void kn_warn_if_other_thread_waits(void);
