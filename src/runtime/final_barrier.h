/* The barrier after which ranks close their transports. A rank whose sessions have ended may leave
 * without it, by _exit or exec, and only mpiexec can tell. In a job that tolerates failures it is
 * an agreement among the survivors. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Leaves the union of all ranks' flags. Returns false if `may_be_missed` and a rank has left. */
bool kn_final_barrier(uint8_t *flags, bool may_be_missed);

struct kn_departure_watch {
    int64_t began, next_check;
    bool is_seen;
};

/* For the condition of a wait: asks mpiexec after that delay, and then less and less often. */
struct kn_departure_watch kn_departure_watch(int64_t delay);
bool kn_departure_is_seen(struct kn_departure_watch *watch);
