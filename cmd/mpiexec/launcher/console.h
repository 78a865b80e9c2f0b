/* mpiexec's own standard output and error, which it shares with other processes and so cannot make
 * nonblocking. A reader that stalls holds the ranks back, but not signals or the time limit. */
#pragma once

#include <unistd.h>

#include "control/loop.h"
#include "control/message.h"

/* The first member is for the owner to set. */
struct kn_console {
    /* Called when output cannot be written. `why` is NULL if the reader has merely gone. */
    void (*failed)(struct kn_console *, int status, const char *why);

    struct kn_bytes waiting, runs; /* the output, and which descriptor each run of it is for */
    struct kn_watch room;
    /* By descriptor. */
    bool is_in_line[STDERR_FILENO + 1], is_broken[STDERR_FILENO + 1];
    int modes[STDERR_FILENO + 1];
};

/* Writes to descriptor 1 or 2, in the order of the calls. */
void kn_console_write(struct kn_console *console, int fd, struct kn_view bytes);

/* A line from mpiexec itself. */
void kn_console_say(struct kn_console *console, const char *line);

bool kn_console_is_idle(const struct kn_console *console);
void kn_console_drop_waiting(struct kn_console *console);

/* Of standard output, as in struct kn_world. It is 80 by 24 where that has no size. */
uint32_t kn_console_size(void);
