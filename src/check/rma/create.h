#pragma once

/* As MPI ends: reports the epochs that are still open. */
void kn_check_open_epochs(void);
