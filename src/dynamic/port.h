/* Ports, through which the leaders of two groups find each other. Each gets a communicator of the
 * two, for kn_groups_connect(). */
#pragma once

#include "comm/comm.h"

/* A wait for a client gives up when `check`, unless that is NULL, fails. */
struct kn_accept_watchdog {
    int (*check)(struct kn_accept_watchdog *watchdog);
};

/* Both give up once `group`, the communicator that this process leads, has a fault. */
int kn_port_accept(const char *name, const struct kn_comm *group,
                   struct kn_accept_watchdog *watchdog, struct kn_comm **pair);
/* `timeout` is in nanoseconds, and counts until the server accepts. */
int kn_port_connect(const char *name, const struct kn_comm *group, int64_t timeout,
                    struct kn_comm **pair);

/* Whether the port's process turns out to be dead or out of reach; that is then described. Text
 * that names no port, and a process that is slow to answer, count as not gone. */
bool kn_port_is_gone(const char *name);

struct kn_comm *kn_pair_open(int other, uint64_t context_id);

void kn_ports_close(void);
