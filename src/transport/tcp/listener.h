/* Accepting connections. */
#pragma once

#include "base/error.h"
#include "transport/tcp/state.h"

/* Listens on this node's allowed addresses. */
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
