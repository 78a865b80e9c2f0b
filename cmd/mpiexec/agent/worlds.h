/* The records of worlds. That of a spawned one is given back when it has ended on every host. */
#pragma once

#include "agent/state.h"

/* The caller is its first user, so that a world of which no rank starts is closed too. */
struct kn_local_world *kn_local_world_add(struct kn_agent *agent, uint32_t id);

/* NULL if it began before this agent did, or is forgotten. */
struct kn_local_world *kn_local_world_find(struct kn_agent *agent, uint32_t id);

/* Counts down local->users. With the last, the world is reported as closed. */
void kn_local_world_release(struct kn_local_world *local);

/* Follows KN_ORDER_FORGET. */
void kn_local_world_forget(struct kn_local_world *local);
