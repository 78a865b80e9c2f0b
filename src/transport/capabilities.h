/* What each rank tells the job about its transports. The transport between two ranks follows from
 * their capabilities alone, so both ends agree. */
#pragma once

#include "transport/choice.h"

/* Before the exchange: adds a transport that was probed, open or not; and publishes them all. */
void kn_capabilities_add(int place, const struct kn_probe *probe);
int kn_capabilities_publish(void);

/* Later: adds one that has opened since, which is not published. */
void kn_capabilities_add_late(int place, const struct kn_capability *capability);
const struct kn_capability *kn_capabilities_own(int place);

/* Whether two processes with these can talk. */
bool kn_capabilities_agree(const struct kn_capability *one, const struct kn_capability *other);

/* NULL if the two ranks have no transport in common. */
const struct kn_transport *kn_capabilities_match(int rank, int other);

/* Whether the rank had that transport open at the exchange. */
bool kn_capabilities_include(int rank, const struct kn_transport *transport);

/* Allocated. */
void *kn_capabilities_fetch_address(const struct kn_transport *transport, int rank);

/* The same in two processes that have the transport open on the same network, with the same
 * subtransports; never 0. */
uint64_t kn_capabilities_network_id(const struct kn_transport *transport);

/* After the exchange: warns of a fault or a stale setting, unless an earlier rank has the same. */
void kn_capabilities_warn(int place, const struct kn_probe_result *result);
