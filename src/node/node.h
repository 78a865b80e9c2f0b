/* The start of the node's shared file, which every rank maps whatever its transports. All zeros is
 * its valid first state, so no rank waits for another to set it up. */
#pragma once

#include <stdatomic.h>

#include "base/query_mailbox.h"
#include "node/extents.h"

/* Processors fetch cache lines in pairs, so words with different writers keep this far apart. */
#define KN_APART _Alignas(2 * KN_CACHE_LINE)

/* The bits of a mailbox's `sleep`. */
enum { KN_ASLEEP = 1, KN_WANTS_ROOM = 2, KN_AT_DOORBELL = 4 };

struct kn_control_block {
    /* Set by the owner, and cleared by whoever wakes it. Senders read it after every packet. */
    KN_APART _Atomic uint32_t sleep;
    /* The abstract name of the socket that wakes an owner which also waits for a network. */
    char doorbell[6];
    /* The owner's progress thread sleeps on this count. */
    _Atomic uint32_t nudges;
    /* A stack of the rings that have packets and that the owner may not be polling. */
    KN_APART _Atomic uint64_t callers;
    /* Set while the owner updates a window with a processor's atomic operation. */
    KN_APART _Atomic uint32_t in_atomic_update;
};

extern struct kn_node {
    struct kn_query_mailbox mailbox;
    KN_APART _Atomic uint32_t sleepers;
    /* Of the file's part that follows this one. */
    KN_APART struct kn_extents extents;
    /* What the ranks' limits on unexpected messages have been raised by, together. */
    _Atomic uint64_t extra_unexpected_bytes;
    _Atomic uint32_t arrived, failed;
    /* 0 until a rank has read it. */
    _Atomic float quota;
    /* See kn_sysfs_described_cpus(). It stands in for the count of `cpus`. */
    _Atomic int described_cpus;
    /* The union of the ranks' affinity masks. */
    _Atomic uint64_t cpus[64];
    struct kn_control_block mailboxes[];
} * kn_node;

extern struct kn_control_block *kn_own_control_block;

int kn_node_open(void);

/* The size of the part that kn_node_open() maps. */
size_t kn_node_bytes(void);

/* Backs part of the shared file with memory. */
int kn_node_reserve(uint64_t offset, size_t bytes);

/* Maps part of the shared file. */
int kn_node_map(uint64_t offset, size_t bytes, void **base);

/* The number of CPUs that the node's ranks may run on, or 0 until all of them have started. */
int kn_node_cpus(void);

/* kn_cpu_quota() of whichever rank asked first, which spares a crowd from reading the same files.
 */
double kn_node_quota(void);

/* True for one caller on the node. */
bool kn_node_is_first_to_fail(void);
