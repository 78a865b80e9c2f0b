/* Picking a path to a peer. Its addresses are called one after another, each with a head start,
 * and the first call to be proven wins. */
#pragma once

#include "transport/tcp/connection.h"

void kn_tcp_connector_start(struct kn_tcp_connection *conn);
/* Hangs up the connection's outgoing calls, if it has any. */
void kn_tcp_connector_stop(struct kn_tcp_connection *conn);
void kn_tcp_connectors_stop(void);

/* Does what is due, and returns the nanoseconds until more will be. */
int64_t kn_tcp_run_timers(void);
