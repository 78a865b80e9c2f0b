/* How a transport takes part in the choice among transports. Each folder defines one struct
 * kn_candidate, and choice.h lists them. */
#pragma once

#include "transport/probe_result.h"
#include "transport/transport.h"

enum { KN_MOST_NETWORKS = 4 };

/* What a rank tells the job about one transport. One that reaches every rank that has it open
 * leaves all of this zero. */
struct __attribute__((packed)) kn_capability {
    /* Set by capabilities.c: the kind of warning that the probe result calls for, or 0. */
    uint8_t warning;
    /* Of the fastest NIC, usable or not. */
    uint16_t gigabits;
    uint32_t address_bytes;
    /* Two ranks need the same protocol, and a subtransport (a bit) and a network in common. */
    uint32_t protocol;
    uint8_t subtransports, network_count;
    struct __attribute__((packed)) kn_network_id {
        uint8_t kind;
        uint16_t gigabits;
        uint64_t subnet;
    } networks[KN_MOST_NETWORKS];
};

struct kn_probe {
    /* Given: KOINE_TRANSPORTS names the transport. */
    bool is_demanded;
    /* Given: the program is running, with threads of its own. A fabric then assumes that it must
     * reach other nodes, and libfabric takes InfiniBand and RoCE even if UCX is open. */
    bool is_late;
    /* To be filled in. */
    struct kn_probe_result *result;
    struct kn_capability *capability;
    /* Optional: capability->address_bytes that peers get with kn_capabilities_fetch_address(). */
    const void *address;
};

struct kn_candidate {
    const struct kn_transport *transport;
    /* Optional. Opens it in place of transport->open(), to say more than whether that worked. */
    bool (*probe)(const struct kn_transport *transport, struct kn_probe *probe);
    /* Only for a transport within a node: whether it reaches that process. */
    bool (*reaches)(int proc);
    /* Optional. Takes over watching a peer whose TCP connection has failed. A stopped process does
     * not answer either, so silence is a failure only if the first answer takes more than `seconds`
     * (0 for no limit). `suspicion` describes the TCP failure, from the peer's name on. */
    void (*start_heartbeat)(struct kn_peer *peer, int64_t seconds, const char *suspicion);
};
