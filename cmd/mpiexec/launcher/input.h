/* Standard input. Each rank that reads it asks for one piece at a time. Where several do, the
 * fastest sets the pace, so that one that never reads holds no other up, and what the rest have yet
 * to take waits in a file. */
#pragma once

#include <sys/types.h>

#include "control/loop.h"
#include "control/message.h"
#include "control/world.h"

struct kn_launcher;

struct kn_input {
    struct kn_input_reader *readers; /* by rank */
    uint32_t rank_count;
    uint32_t *waiting, waiting_count; /* ranks that have taken all that was read, and want more */
    size_t piece_bytes;
    uint64_t read_bytes;  /* so far */
    uint64_t least_taken; /* no reader has taken less */
    bool is_shared, has_ended;
    int spool;   /* a file that holds the latest input, or 0 */
    off_t start; /* where input began, if it is itself a file; or else -1 */
    struct kn_watch watch;
    struct kn_timer retry, stall;
};

/* Prepares for the ranks of the first world. */
void kn_input_start(struct kn_launcher *launcher, struct kn_world *world);

void kn_input_on_request(struct kn_launcher *launcher, const struct kn_control_message *report);

/* That agent is lost, so the other readers must not be held back for its ranks. */
void kn_input_close_readers(struct kn_launcher *launcher, uint32_t agent);
