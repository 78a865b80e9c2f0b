/* Accepting connections. */
#pragma once

#include "base/error.h"
#include "transport/tcp/state.h"

/* Listens on this node's allowed addresses. */
bool kn_tcp_listen(struct kn_tcp *tcp, uint16_t *port, struct kn_reason *why);
void kn_tcp_stop_listening(struct kn_tcp *tcp);
