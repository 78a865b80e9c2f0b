/* TCP's part in reaching the processes of other jobs. */
#pragma once

#include "transport/foreign.h"
#include "transport/transport.h"

/* Fills in the port and the addresses. */
void kn_tcp_describe_self(struct kn_proc_address *address);

/* See kn_proc_try_connect(). */
bool kn_tcp_try_connect(struct kn_peer *peer, int *result);
