/* Connecting to a peer. Its addresses are tried one after another, without giving up on the earlier
 * ones, and the first handshake to succeed wins. */
#pragma once

#include "transport/tcp/connection.h"

void kn_tcp_connector_start(struct kn_tcp_connection *conn);
/* Closes the connection's outgoing attempts, if it has any. */
void kn_tcp_connector_stop(struct kn_tcp_connection *conn);
void kn_tcp_connectors_stop(struct kn_tcp *tcp);

/* Does what is due, and returns the nanoseconds until more will be. */
int64_t kn_tcp_run_timers(struct kn_tcp *tcp);
