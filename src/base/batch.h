/* The batch job that this process runs in, as its variables tell. */
#pragma once

/* The variables that together name the job; NULL outside one. The list ends with NULL. */
const char *const *kn_batch_job_variables(void);
