/* The library's own threads. */
#pragma once

#include <pthread.h>

#include "base/compiler.h"

/* What top and debuggers show. */
#define KN_THREAD_NAME "koine-thread"

/* The thread takes none of the application's signals. */
bool kn_thread_start_with(pthread_t *thread, void *(*run)(void *), void *argument);

KN_INLINE bool kn_thread_start(pthread_t *thread, void *(*run)(void *))
{
    return kn_thread_start_with(thread, run, NULL);
}

/* Threads that start later leave that signal unblocked. A fault whose signal is blocked ends the
 * process without its handler. */
void kn_thread_allow_signal(int number);

/* Returns run(). The threads that other libraries start meanwhile get a stack that has room beside
 * the program's thread-local data. */
int kn_thread_with_enough_stack(int (*run)(void));

/* How many threads the process has, or 0 if that cannot be known. */
int kn_thread_count(void);
