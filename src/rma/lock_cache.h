/* Lock caching on the message route. An origin that often takes a target's shared lock keeps it
 * after MPI_Win_unlock, so that its next MPI_Win_lock needs no round trip. The first writer that
 * has to wait has the target recall those locks, and that target's are never cached again.
 *
 * A recall must find the origin even while it computes. So both ends take part only while their
 * progress threads listen to the network. */
#pragma once

#include "rma/target_queue.h"

/* The origin's side. The first counts a request for a shared lock. */
bool kn_lock_cache_is_wanted(struct kn_target_queue *queue);
void kn_lock_cache_granted(struct kn_target_queue *queue);
void kn_lock_cache_recall_arrived(struct kn_target_queue *queue);

/* For a writer that has failed to take the target's lock in shared memory, or its own. */
void kn_lock_cache_ask_for_recall(struct kn_target *target);

/* The target's side. The first is for an origin that has just got a shared lock, and says whether
 * it may cache that. */
bool kn_lock_cache_admit(struct kn_win *win, struct kn_peer *origin);
void kn_lock_cache_recall(struct kn_win *win);
