/* Sockets between the processes of one user on one machine, with no name in the file system.
 * Another user's listener gives EACCES, and so does a connection that is not this user's
 * kn_local_connect(). A call that fails returns -1, and sets errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int kn_local_listen(uint64_t name);
int kn_local_connect(uint64_t name);
int kn_local_accept(int listener);

/* Passes up to three descriptors, and a number with them. Those received close on exec; where there
 * is no room for them, errno is EMFILE. */
bool kn_local_send_fds(int socket, int number, const int *fds, int count);
bool kn_local_receive_fds(int socket, int *number, int *fds, int count);
