/* How large a sender makes its copy buffer and bounce buffers. */
#pragma once

#include "transport/shm/ring.h"

/* On the peer's NUMA node, since a reader waits for its loads and a writer not for its stores. */
void kn_ring_create_near_reader(const struct kn_shm_link *link, size_t bytes,
                                struct kn_region *region);

/* Readies the copy buffer for a payload of that length. */
void kn_ring_fit_copy_buffer(struct kn_shm_link *link, size_t length);

/* Tries to put a bounce buffer of at least that length on top of those that this end holds. */
bool kn_ring_make_bounce_buffer(struct kn_shm_link *link, size_t length);

/* Maps the buffer of a piece that has come, in place of `region`. */
KN_NOINLINE void kn_ring_follow_sender(struct kn_shm_link *link, struct kn_region *region,
                                       const struct kn_ring_piece *piece);

/* Those that this end fills or has mapped. The peer must need none of them. */
void kn_ring_give_up_buffers(struct kn_shm_link *link);
