/* Small helpers for files. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

struct kn_first_line {
    char text[80];
};

/* Without its ending, and empty if the file cannot be read. It suits those of /sys and /proc. */
KN_PRINTF(1) struct kn_first_line kn_first_line(const char *path_format, ...);

/* The number on the line of that file which begins with `key`, or 0. */
double kn_keyed_number(const char *folder, const char *name, const char *key);

/* Makes each missing folder up to the last slash. `path` is changed only meanwhile. */
void kn_make_folders_above(char *path, mode_t mode);
