/* A command whose output, of both streams, is read line by line. It ends when koine does. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/words.h"

struct kn_child {
    pid_t pid;
    int fd;
    /* Whether a line failed to come in time. */
    bool is_late;
    size_t filled;
    char buffer[8192];
};

void kn_child_start(struct kn_child *child, struct kn_words command);

/* The next line, in the pool; NULL at the end, or after that many nanoseconds. */
char *kn_child_line(struct kn_child *child, int64_t timeout);

/* Stops it, unless its output has ended. Returns whether it exited with status 0. */
bool kn_child_end(struct kn_child *child);

/* All three steps. */
bool kn_child_run(struct kn_words command, int64_t timeout, struct kn_words *lines);
