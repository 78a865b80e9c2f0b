/* The processes that are known to have failed, in a job that tolerates that. The list only grows.
 * Any thread may call these, with any lock or none. */
#pragma once

#include "base/compiler.h"

struct kn_failed_proc {
    int proc;
    /* When this process learnt of it, by kn_now(). */
    int64_t time;
    /* Names the rank and the cause. */
    const char *text;
};

bool kn_proc_has_failed(int proc);
int kn_failed_count(void);

/* In the order in which this process learnt of them. An entry never changes. */
const struct kn_failed_proc *kn_failed_at(int place);

/* The lowest rank of this job that is not in the list. */
int kn_first_survivor(void);

/* For kn_proc_declare_failed(). Says whether the failure is news. */
bool kn_failed_add(int proc, const char *text);
