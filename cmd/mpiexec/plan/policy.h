/* Reconciles the flags and variables of placement, which may come from several launchers. */
#pragma once

#include "plan/options.h"

/* Completes options->policy and options->binding. */
void kn_policy_choose(struct kn_options *options);

/* After that: the binding for a host whose line in the host file gives one. */
struct kn_binding kn_policy_binding_of_host(const struct kn_options *options,
                                            const struct kn_host *host);

/* How many that comes to on a host, which is taken to be like this one. */
uint32_t kn_policy_count(const struct kn_options *options, struct kn_per_object each);

/* The slots of this host where nothing gives it any: its cores, over those that a rank asks for. */
uint32_t kn_policy_own_slots(const struct kn_options *options);

/* The largest count, up to `most`, in a list of FIRST, FIRST:LAST and FIRST:LAST:STEP. */
size_t kn_policy_soften(const char *counts, size_t most);
