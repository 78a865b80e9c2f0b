/* Published names as files in a folder of the user's, which needs no server. */
#pragma once

#include "base/error.h"
#include "dynamic/scope.h"

/* `service` is a hash of its name. Sets `fd`, which holds the name for as long as it is open. Fails
 * with MPI_ERR_SERVICE if the family has such a file, and else with MPI_ERR_OTHER. */
int kn_name_file_create(uint64_t service, const char *port, enum kn_name_scope scope, int *fd);

/* Removes the family's file, whichever process made it, and says whether there was one. */
bool kn_name_file_remove(uint64_t service);
/* Removes the file that `fd` holds, if that is still there, and closes it. */
void kn_name_file_close(uint64_t service, int fd);

/* The family's own name comes first, then that of a job which this process has connected to, and
 * then the newest. If none is found, `why` may tell of one that was passed over. */
bool kn_name_file_find(uint64_t service, enum kn_name_scope scope, char *port,
                       struct kn_reason *why);
