/* How a Lustre file is striped over storage targets. Like disk.h, this runs with no lock. */
#pragma once

#include "base/compiler.h"

/* Stripes of `unit` bytes go to `targets` targets in turn. 0 is unknown, or the default. */
struct kn_striping {
    long long targets, unit;
};

enum { KN_ALL_TARGETS = -1 };

/* Makes a new file with that striping, and returns its descriptor. Returns -1 if the folder is not
 * on Lustre, or the file exists or cannot be made: open() then says why. Where Lustre refuses the
 * striping, the file gets the default, and `refusal` an errno value. */
int kn_lustre_create(const char *path, int flags, int permissions, struct kn_striping striping,
                     int *refusal);

/* Of a file whose striping changes along its length, that of the last part; `is_uniform` tells. */
struct kn_striping kn_lustre_striping(int fd, bool *is_uniform);
