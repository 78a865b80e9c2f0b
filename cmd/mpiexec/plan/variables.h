/* Which of mpiexec's variables may travel to other hosts, and which srun may read. */
#pragma once

#include "common/words.h"

/* Whether it selects GPUs or the like, and a batch system may have set it for this host alone. */
bool kn_variable_selects_own_devices(const char *name);

/* Whether each host has a value of its own for the variable of that name. */
bool kn_variable_is_per_host(const char *name);

/* Those that name a folder that the batch system made for the job on this host, as NAME=path. */
struct kn_words kn_variables_job_folders(void);

/* The environment for a launcher that may hand all of it to other hosts. */
struct kn_words kn_variables_without_resources(struct kn_words inherited);

/* In an agent that `flux exec` started: selects the devices that Flux gave to this host's broker.
 */
void kn_variables_take_brokers_devices(void);

/* The environment for an srun that starts one task on each node, with all that the job has there.
 */
struct kn_words kn_variables_for_srun(struct kn_words inherited);

/* In such a task: unsets what was set only for that srun. */
void kn_variables_leave_srun(void);
