/* Sets of CPUs, by the numbers that the system gives them. */
#pragma once

#include <stdbool.h>

#include "base/cpu_list.h"

struct kn_cpus kn_cpus_allowed(void);
void kn_cpus_add(struct kn_cpus *cpus, unsigned cpu);

/* Adds the numbers of a list such as "0-3,8" or "0+2". Returns false if it is not one. */
bool kn_cpus_parse(struct kn_cpus *cpus, const char *list);
const char *kn_cpus_format(const struct kn_cpus *cpus);
