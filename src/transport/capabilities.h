/* What each rank tells the job about its transports. The transport between two ranks follows from
 * their two offers alone, so both ends agree. */
#pragma once

#include "transport/fabric/fabric.h"

/* Before the exchange: adds a fabric, open or not, to this rank's offer; and publishes that. */
void kn_capabilities_add(int place, const struct kn_fabric_hints *hints,
                         const struct kn_probe_result *result);
int kn_capabilities_publish(bool has_shm, bool has_tcp);

/* NULL if they have none in common. */
const struct kn_transport *kn_capabilities_match(int rank, int other);

/* Whether the rank has published how TCP reaches it. */
bool kn_capabilities_has_tcp(int rank);

/* Allocated. */
void *kn_capabilities_fetch_address(const struct kn_fabric *fabric, int rank);

/* The same in two processes whose fabric is open on the same network, with the same subtransports;
 * never 0. */
uint64_t kn_capabilities_network_id(const struct kn_fabric *fabric);

/* After the exchange: warns of a fault or a stale setting, unless an earlier rank has the same. */
void kn_capabilities_warn(int place, const struct kn_probe_result *result);
