/* The shared memory of failed windows. MPI_Win_free does not wait for the others then, and those of
 * the node may still map a rank's locks, or store through an address that they have. So that memory
 * is retired, and goes back to the heap once they have freed the window too. The last of them also
 * gives back what the dead had allocated for it. Endpoint 0 must be held. */
#pragma once

#include "rma/window.h"

/* Says to the node, in the rank's locks, that it has the window, and what that has allocated. */
void kn_win_publish_allocation(struct kn_win *win);

/* For every window that is freed. It takes over what a failed one cannot free yet. */
void kn_win_withdraw_allocation(struct kn_win *win);

/* Frees what can be by now. */
void kn_retired_collect(void);
