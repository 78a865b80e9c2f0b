/* Two-phase I/O, or collective buffering. The file is cut into chunks of the collective buffer's
 * size, which are assigned round-robin to a few ranks, the aggregators. Every rank is a requester:
 * it tells each aggregator where its bytes lie in that one's chunks, and then sends or receives
 * them a chunk at a time. There are no rounds; since all go through the chunks in ascending order,
 * the lowest that is unfinished can always go on. */
#pragma once

#include "io/data_sieving.h"
#include "io/file.h"
#include "io/job.h"

/* Whether the file's mode and hints allow it. All ranks get the same answer. */
bool kn_two_phase_is_allowed(const struct kn_file *file, bool writing);

/* Collective. Progress, or after a fault this call, calls done() when this rank's part is over.
 * Unless `has_moved_data`, `io` is untouched and must still be done independently. `error` is the
 * code of a message that failed. `caller` is as for kn_io_job_start(). */
void kn_two_phase_start(struct kn_file *file, struct kn_io *io, struct kn_io_caller *caller,
                        void (*done)(struct kn_io *io, bool has_moved_data, int error));
