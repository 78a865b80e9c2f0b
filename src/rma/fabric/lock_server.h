/* The owner's side of a lock word. See lock_word.h. Nothing here waits, except closing. */
#pragma once

#include "rma/wire.h"
#include "transport/fabric/remote.h"

/* Sets win->lock_server. The region holds the word. */
void kn_lock_server_open(struct kn_win *win, struct kn_fabric *fabric,
                         const struct kn_memory_region *region);
void kn_lock_server_close(struct kn_win *win);

/* The grant will answer the packet with that number. */
void kn_lock_server_request(struct kn_lock_server *server, struct kn_peer *origin, uint64_t number,
                            bool exclusive);
/* See KN_WIRE_LOCK_OVERDUE. */
void kn_lock_server_overdue(struct kn_lock_server *server, const struct kn_peer *origin);
/* Releases the word on behalf of an origin. */
void kn_lock_server_release(struct kn_lock_server *server, bool exclusive);
/* Reads the word again, if any origin waits. */
void kn_lock_server_look(struct kn_lock_server *server);
