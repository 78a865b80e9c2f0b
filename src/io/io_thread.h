/* Accesses that go on while the program computes. One thread serves them in turn, and lasts only as
 * long as it has work. */
#pragma once

#include "base/list.h"
#include "io/data_sieving.h"

struct kn_io_job {
    struct kn_link link;
    struct kn_io *io;
    /* kn_progress() calls it. */
    void (*done)(struct kn_io_job *job);
};

/* False if the system has no thread to spare. */
bool kn_io_job_start(struct kn_io_job *job);
