#pragma once

#include "datatype/places.h"
#include "io/disk.h"

/* Stores `stream` in a piece of `places`, which ascends, through a mapping of the file: the gaps
 * are not touched, so no lock is needed. If it fails, any of the runs may have been written. */
bool kn_disk_write_mapped(struct kn_disk *disk, const struct kn_data *places, size_t position,
                          char *stream, size_t bytes);
