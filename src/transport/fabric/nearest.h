/* Sharing out a node's NICs among its ranks, by how near each is to a rank's CPUs. */
#pragma once

#include "transport/fabric/hardware.h"

/* Puts this process's share of the ports first, beginning with one of the nearest, and returns its
 * size: so many that the node's ranks use all ports between them. */
int kn_take_share_of_ports(const struct kn_port **ports, int count, int local_rank,
                           int local_ranks);
