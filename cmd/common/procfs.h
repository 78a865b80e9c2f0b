/* What /proc says of other processes. One that is gone, or not to be seen, has nothing. */
#pragma once

#include <sys/types.h>

#include "common/words.h"

/* The positive numbers that are names in a folder; the list ends with 0. */
int *kn_procfs_numbers(const char *path);

/* All processes; the list ends with 0. */
pid_t *kn_procfs_list(void);

struct kn_procfs_state {
    pid_t parent, group, session;
    char name[16];
    long cpu_ticks;  /* with those of the children that it has reaped */
    bool is_exiting; /* its first thread is, or has exited */
};

/* False for a process that is gone. These three take nothing from the pool. */
bool kn_procfs_inspect(pid_t pid, struct kn_procfs_state *state);
pid_t kn_procfs_parent(pid_t pid);
/* The child of `ancestor` that is `pid` or has it as a descendant; 0 if there is none. */
pid_t kn_procfs_child_above(pid_t pid, pid_t ancestor);

bool kn_procfs_is_named(pid_t pid, const char *name);

/* The owner, or (uid_t)-1. */
uid_t kn_procfs_user(pid_t pid);

/* The pieces of a file such as "environ" or "cmdline", each of which ends with a null byte. */
struct kn_words kn_procfs_words(pid_t pid, const char *file);
