/* mpiexec's own standard streams, which it shares with other processes and so cannot make
 * nonblocking. A reader that stalls holds the ranks back, but not signals or the time limit. */
#pragma once

#include "control/bytes.h"

/* Writes to descriptor 1 or 2, in the order of the calls. */
void kn_console_write(int fd, struct kn_view bytes);

/* A line from mpiexec itself. */
void kn_console_say(const char *line);

bool kn_console_is_idle(void);
void kn_console_drop_waiting(void);

/* Sends an agent the next piece of standard input, when there is one. */
void kn_console_read_for(uint32_t agent);
