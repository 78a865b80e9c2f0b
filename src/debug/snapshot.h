/* Snapshots of this process's other threads. They need no ptrace, and interrupt no system call. */
#pragma once

#include <sys/types.h>

#include "debug/python.h"

enum { KN_MOST_SCRIPT_FRAMES = 128 };

struct kn_script_stack {
    int depth;
    struct kn_python_frame frames[KN_MOST_SCRIPT_FRAMES];
};

/* The innermost that fit. It is async-signal-safe. */
void kn_script_stack_take(pthread_t thread, struct kn_script_stack *stack);

struct kn_snapshot {
    pid_t tid;
    /* `pc` is 0 if the thread could not be caught. */
    uintptr_t pc, sp;
    /* By their numbers in DWARF. Of a blocked thread the kernel tells none. */
    unsigned register_count;
    uint64_t registers[32];
    /* The stack from `sp` on. What lies further out changes seldom, and is read in place. */
    size_t bytes;
    char stack[32 << 10];
    struct kn_script_stack script;
};

/* Takes one of each thread but Koine's own and those in `skipped`, within a second. Returns how
 * many; the caller frees them. Only one thread at a time may call it. */
size_t kn_snapshots_take(const pid_t *skipped, size_t skipped_count, struct kn_snapshot **out);
