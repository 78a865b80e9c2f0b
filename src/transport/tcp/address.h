/* This node's addresses, and the order in which another node's are worth trying. */
#pragma once

#include <netinet/in.h>

#include "wireup/wireup.h"

/* An IPv4 address is kept in its IPv6 form, ::ffff:a.b.c.d. */
struct kn_tcp_addresses {
    int count;
    bool has_loopback;
    struct in6_addr list[KN_KVS_VALUE_BYTES / sizeof(struct in6_addr)];
};

union kn_tcp_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Those that KOINE_TCP_INTERFACES allows, best first. */
extern struct kn_tcp_addresses kn_tcp_own;

bool kn_tcp_find_own_addresses(struct kn_reason *why);
/* The interface that has the address at that place of the list; and the first that leads out. */
const char *kn_tcp_own_interface(int place);
const char *kn_tcp_best_interface(void);
bool kn_tcp_is_own(const struct in6_addr *address);

/* Reorders a peer's addresses, best first, and returns how many of them can lead to it. The rest
 * would lead back here, as a container bridge does that has one address on every node. */
int kn_tcp_rank_addresses(struct kn_tcp_addresses *theirs);

union kn_tcp_sockaddr kn_tcp_sockaddr_of(const struct in6_addr *address, uint16_t port);
struct in6_addr kn_tcp_address_of(const struct sockaddr *name);
const char *kn_tcp_address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN]);
