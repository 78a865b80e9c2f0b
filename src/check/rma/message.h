/* What the ranks of a window tell each other, as messages on its own communicator. */
#pragma once

#include "check/rma/origin.h"

/* The core's notice of a post has the tag 0. */
enum kn_window_tag { KN_TAG_POSTED = 1, KN_TAG_COMPLETED, KN_TAG_FENCED };

/* What a target has heard. A zeroed one is empty. */
struct kn_heard {
    struct kn_accesses active, passive;
    /* Whether its part may have been updated by more than the active accesses. */
    bool has_unlisted_updates;
};

/* Never waits. `log` may be NULL; else its active accesses go, and with KN_TAG_FENCED all. */
void kn_window_tell(struct kn_checked_win *checked, int rank, enum kn_window_tag tag,
                    const struct kn_opening *opening, struct kn_target_log *log);

/* Waits for one message, from `rank` or MPI_ANY_SOURCE, and adds its accesses to `heard`. */
int kn_window_hear(struct kn_checked_win *checked, int rank, enum kn_window_tag tag,
                   struct kn_opening *opening, struct kn_heard *heard);

/* Collective: every rank tells its targets all, and learns the opening of the rank before it. */
int kn_window_exchange(struct kn_checked_win *checked, const struct kn_opening *own,
                       struct kn_opening *previous, struct kn_heard *heard);

void kn_heard_clear(struct kn_heard *heard);
