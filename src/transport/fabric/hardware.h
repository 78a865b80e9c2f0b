/* The fast network NICs of a machine, as sysfs describes them. No library is loaded. */
#pragma once

#include "base/compiler.h"

enum kn_network {
    /* Emulated in software, or unknown: no better than TCP. */
    KN_NETWORK_OTHER,
    KN_NETWORK_INFINIBAND,
    KN_NETWORK_ROCE,
    KN_NETWORK_IWARP,
    KN_NETWORK_OMNI_PATH,
    KN_NETWORK_EFA,
    KN_NETWORK_SLINGSHOT,
};

struct kn_port {
    /* "mlx5_0", and its port's number. */
    char device[40];
    int number;
    /* "mlx5_core" */
    char driver[24];
    /* 4119 for an MT4119; 0 for other makers' NICs. */
    unsigned model;
    enum kn_network network;
    bool is_up;
    /* "ACTIVE", "DOWN", "INIT"; or "without an IP address", which RoCE needs. */
    char state[24];
    /* 0 if the NIC does not say. */
    unsigned gigabits;
    /* Ports with different prefixes cannot reach each other. 0 where the network has none. */
    uint64_t subnet;
};

enum { KN_MOST_PORTS = 64 };

/* Those that are up come first, fastest first, and then by name. */
struct kn_hardware {
    int count;
    struct kn_port ports[KN_MOST_PORTS];
};

/* `root` stands for /sys; a job takes it from KOINE_SYSFS. */
void kn_hardware_scan(const char *root, struct kn_hardware *hardware);

/* Of one kind of network and one rate, so that a long message may be spread evenly over them. */
KN_INLINE bool kn_ports_are_alike(const struct kn_port *one, const struct kn_port *other)
{
    return one->network == other->network && one->gigabits == other->gigabits;
}

bool kn_hardware_has(const struct kn_hardware *hardware, enum kn_network network);

/* The gigabits that are lost by a port that is down, whose own rate says nothing. 0 for a spare: an
 * Ethernet port, or one beside a working port of the same model and network. */
unsigned kn_port_loss(const struct kn_hardware *hardware, const struct kn_port *port);

/* "InfiniBand" */
const char *kn_network_name(enum kn_network network);
