/* Where the other ranks listen. Addresses are published and kept once per node; a rank adds only
 * its port. */
#pragma once

#include <stdatomic.h>

#include "transport/foreign.h"
#include "transport/tcp/address.h"

struct kn_tcp_host {
    /* Best first. Those from `usable` on would lead back to this node. */
    struct kn_tcp_addresses addresses;
    int usable;
    /* The one that worked last. */
    atomic_int last_working;
};

int kn_tcp_publish(uint16_t port);
int kn_tcp_look_up(int proc, struct kn_tcp_host **host, uint16_t *port);

/* The parts of those that concern a node, which the failure detector needs too. */
int kn_tcp_publish_addresses(void);
int kn_tcp_look_up_node(int node, struct kn_tcp_host **host);
/* The caller owns it. */
struct kn_tcp_host *kn_tcp_host_create(const struct kn_proc_address *address);
