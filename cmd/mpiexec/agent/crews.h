/* The records of worlds. That of a spawned one is given back when it has ended on every host. */
#pragma once

#include "agent/agent.h"

/* Follows KN_ORDER_START. */
void kn_crew_add(const struct kn_message *order);

/* NULL if it began before this agent did, or is forgotten. */
struct kn_crew *kn_crew_find(uint32_t id);

/* Counts down crew->users. With the last, the crew is reported as closed. */
void kn_crew_release(struct kn_crew *crew);

/* Follows KN_ORDER_FORGET. */
void kn_crew_forget(struct kn_crew *crew);
