/* The standard input, output and error of ranks. */
#pragma once

#include "control/stream.h"

struct kn_agent;
struct kn_rank;

struct kn_rank_io {
    size_t open_outputs;
    struct kn_timer hold_timer;
};

/* Opens the three descriptors for a rank to inherit; the caller closes them. Sets errno if not. */
bool kn_rank_io_open(struct kn_rank *rank, bool needs_terminal, int fds[3]);

/* Passes standard input to a rank. None means its end. */
void kn_rank_feed(struct kn_rank *rank, struct kn_view bytes);

void kn_rank_terminals_resize(struct kn_agent *agent, uint32_t size);

bool kn_rank_outputs_are_open(const struct kn_agent *agent);

/* Reports what has been written so far. Returns the descriptors that still have a writer. */
const int *kn_rank_outputs_drain(struct kn_agent *agent, size_t *count);

/* Reports what has been written so far, and stops reading. */
void kn_rank_outputs_close(struct kn_agent *agent);
