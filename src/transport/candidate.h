/* How a transport takes part in the choice among transports. Each folder defines one struct
 * kn_candidate, and choice.h lists them. */
#pragma once

#include "transport/failure.h"
#include "transport/probe_result.h"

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

/* What a process needs to greet another, if that has not published it. */
struct kn_introduction {
    uint64_t job_tag;
    /* The number by which it knows the process that it is introduced to. */
    int number;
    size_t address_bytes;
    const void *address;
};

/* How a transport proves its path to a process; see contact.h. All run with endpoint 0's lock. */
struct kn_greeter {
    /* Whether it may be worth opening. It loads nothing. */
    bool (*has_hardware)(const struct kn_transport *transport);
    void (*introduce)(const struct kn_transport *transport, int proc, struct kn_introduction *own);
    /* True if the path has been proved; else kn_contact_settle() follows if it is. `theirs` may be
     * NULL, and come with a later call. */
    bool (*greet)(const struct kn_transport *transport, int proc,
                  const struct kn_introduction *theirs);
    /* Gives the path up for good. Unless the peer has, it refuses if that may have seen it proved.
     */
    bool (*withdraw)(const struct kn_transport *transport, int proc, bool peer_has_withdrawn);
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
    /* Optional, and goes with the above. Reports a failure that TCP has seen as its own. */
    void (*lose)(struct kn_peer *peer, const struct kn_failure *failure);
    /* Optional. For a process that has been declared failed, before the fail() of whichever
     * transport carries its packets at the held endpoint. Delivers what has come from it, and stops
     * all that this transport does with it there, such as greeting, monitoring and remote access.
     * The transport need not be open. */
    void (*fence)(const struct kn_transport *transport, int proc, const char *text);
    /* Optional. */
    const struct kn_greeter *greeter;
};
