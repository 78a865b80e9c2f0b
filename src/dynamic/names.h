/* Published names. mpiexec keeps those of the jobs that it has started. A name that others must
 * find is also a file. */
#pragma once

/* Unpublishes what this process has published. */
void kn_names_unpublish_all(void);
