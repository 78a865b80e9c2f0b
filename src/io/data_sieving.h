/* Moving the data of one process's access. Like disk.h, it runs on any thread and needs no lock. */
#pragma once

#include "datatype/places.h"
#include "io/disk.h"

/* One access: `memory` goes to or comes from the stream of `places`, from `position` on. */
struct kn_io {
    struct kn_disk *disk;
    bool writing;
    /* Its addresses are offsets in the file. */
    struct kn_data places;
    size_t position;
    struct kn_data memory;

    /* A read that meets the end of the file is short, but has no error. */
    size_t done;
    int error;
};

void kn_io_run(struct kn_io *io);
