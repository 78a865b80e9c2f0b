/* Closing any descriptor of a file drops all the fcntl() and lockf() locks that the process has on
 * it. So while the program may hold one, the library's descriptor stays open. The next open of that
 * file uses it again, and a later call of either function closes it once the lock is gone. */
#pragma once

#include <stdbool.h>

/* Like open(). */
int kn_open_or_reuse(const char *path, int flags, int permissions, bool *reused);

/* Returns an errno value. `local` says that the file is on local storage. */
int kn_close_or_defer(int fd, bool local);
