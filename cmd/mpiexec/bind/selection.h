/* The first step of binding: the CPUs of this machine that a job may use. */
#pragma once

#include "bind/topology.h"

/* What the job calls a core. */
enum kn_level kn_selection_core_level(const struct kn_cpu_selection *selection);

/* Whether it leaves out any of the allowed CPUs. */
bool kn_selection_limits(const struct kn_cpu_selection *selection);

/* Returns no CPUs, and says why, if it cannot. */
struct kn_cpu_group kn_selection_cpus(const struct kn_cpu_selection *selection, const char **why);

/* How many objects of a level those have. Dies if that is not known. */
uint32_t kn_selection_count(const struct kn_cpu_selection *selection, enum kn_level level);

/* The objects that a list such as "0-2,5" counts out; none if it names one that is not there. */
struct kn_cpu_group kn_cpu_group_pick(struct kn_cpu_group group, enum kn_level level,
                                      const char *list, bool keeps_order);
