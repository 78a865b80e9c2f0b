/* Accepting connections. */
#pragma once

#include "base/error.h"
#include "transport/tcp/state.h"

/* A socket that listens on this node's allowed addresses, or -1. In a range of ports, the node's
 * ranks begin after the first `skipped`. */
int kn_tcp_open_listener(int skipped, uint16_t *port, struct kn_reason *why);
/* For a connection that it has accepted. */
bool kn_tcp_came_by_allowed_address(int fd);

/* The transport's own. */
bool kn_tcp_listen(uint16_t *port, struct kn_reason *why);
void kn_tcp_stop_listening(void);
int kn_tcp_listener(void);

/* For each endpoint, in between those two. */
void kn_tcp_start_accepting(struct kn_tcp *tcp);
void kn_tcp_stop_accepting(struct kn_tcp *tcp);

/* Ends the handshakes that the process has begun. */
void kn_tcp_incoming_drop(struct kn_tcp *tcp, int proc);

/* For the timers: takes back the work of connections that have long been unauthenticated. */
void kn_tcp_incoming_check(struct kn_tcp *tcp, int64_t now);
