/* The Slurm step that this process belongs to, if any, whichever launch protocol it uses. */
#pragma once

#include "base/compiler.h"

enum { KN_STEP_NAME_BYTES = 32 };

/* "JOB.STEP". */
const char *kn_step_name(char name[KN_STEP_NAME_BYTES]);

/* Whether srun started several tasks, so that this is no batch script and no single task. */
bool kn_step_has_other_tasks(void);

/* Whether this program was typed at the prompt of `srun --pty bash`. Only the first task has that
 * terminal, so no other runs the program. */
bool kn_step_is_at_prompt(void);

/* Whether the PMI or PMIx variables are srun's own, and not those of a launcher within the step. */
bool kn_step_offers_pmi(void);

/* Kills every task. Without scancel, as in a container, it does nothing. */
void kn_step_end(void);
