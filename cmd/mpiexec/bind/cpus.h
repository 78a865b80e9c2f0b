/* Sets of CPUs, by the numbers that the system gives them. */
#pragma once

#include <stdbool.h>

#include "base/cpu_list.h"

struct kn_cpus kn_cpus_allowed(void);
void kn_cpus_add(struct kn_cpus *cpus, unsigned cpu);

/* Adds the numbers of a list such as "0-3,8" or "0+2". Returns false if it is not one. */
bool kn_cpus_parse(struct kn_cpus *cpus, const char *list);
const char *kn_cpus_format(const struct kn_cpus *cpus);

struct kn_cpu_sequence {
    unsigned *items;
    size_t count;
};

/* The numbers of such a list in its own order; none if it is not one, or names too many. */
struct kn_cpu_sequence kn_cpus_sequence(const char *list);
