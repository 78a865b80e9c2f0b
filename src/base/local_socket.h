/* Sockets between the processes of one user on one machine, with no name in the file system.
 * Another user's listener gives EACCES, and so does a connection that is not this user's
 * kn_local_connect(). A call that fails returns -1, and sets errno. */
#pragma once

#include <stdint.h>

int kn_local_listen(uint64_t name);
int kn_local_connect(uint64_t name);
int kn_local_accept(int listener);
