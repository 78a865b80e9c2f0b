#pragma once

#include <sched.h>

#include "base/compiler.h"

enum { KN_MOST_CPUS = 8192 }; /* Linux's own limit */

/* By the numbers that the system gives them. */
struct kn_cpus {
    cpu_set_t set[KN_MOST_CPUS / CPU_SETSIZE];
};

KN_INLINE bool kn_cpus_have(const struct kn_cpus *cpus, size_t cpu)
{
    return CPU_ISSET_S(cpu, sizeof cpus->set, cpus->set);
}

KN_INLINE unsigned kn_cpus_count(const struct kn_cpus *cpus)
{
    return (unsigned)CPU_COUNT_S(sizeof cpus->set, cpus->set);
}

unsigned kn_cpus_count_common(struct kn_cpus these, const struct kn_cpus *those);

/* Those of the process's main thread, whichever thread asks. */
struct kn_cpus kn_cpus_of_process(void);

/* Reads a file such as "0-3,8". One that is missing gives the empty set. */
KN_PRINTF(1) struct kn_cpus kn_cpus_read(const char *path_format, ...);

/* A string such as "0-3,8", to be freed. */
char *kn_cpu_list(const struct kn_cpus *cpus);
