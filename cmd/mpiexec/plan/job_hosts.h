/* Which list of hosts a job runs on, among those that flags, variables and batch systems give. */
#pragma once

#include "plan/options.h"

/* For the first program, and all that name none. A rank file also gives the binding its lists. */
struct kn_hosts kn_hosts_of_job(struct kn_options *options, struct kn_hosts allocation);

/* None if the program names no hosts, or a rank file places every program. */
struct kn_hosts kn_hosts_of_program(const struct kn_options *options,
                                    const struct kn_program_options *program,
                                    struct kn_hosts allocation);

struct kn_hosts kn_hosts_here(const struct kn_options *options);
