/* What this process has sent, and what waits in its queues, over all its endpoints. */
#pragma once

#include "transport/transport.h"

struct kn_traffic {
    uint64_t messages, bytes;
};

struct kn_traffic kn_count_sent(const struct kn_transport *transport);
struct kn_traffic kn_count_sent_to(int proc);

/* The processes that it has exchanged packets with over that transport. */
uint64_t kn_count_peers(const struct kn_transport *transport);

/* Messages that wait for a receive, or else receives that wait for a message. */
uint64_t kn_count_queued(bool unexpected);

/* The memory that those messages take. */
size_t kn_count_unexpected_bytes(void);
