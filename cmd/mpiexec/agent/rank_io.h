/* The standard input, output and error of ranks. */
#pragma once

#include "agent/agent.h"

/* Opens the three descriptors for a rank to inherit; the caller closes them. Sets errno if not. */
bool kn_rank_io_open(struct kn_rank *rank, int fds[3]);

/* Passes bytes to the rank that reads standard input. None means its end. */
void kn_rank_feed(struct kn_view bytes);

bool kn_rank_outputs_are_open(void);

/* Reports what has been written so far. Returns the descriptors that still have a writer. */
const int *kn_rank_outputs_drain(size_t *count);

/* Reports what has been written so far, and stops reading. */
void kn_rank_outputs_close(void);
