/* The start of the node's shared file, which every rank maps whatever its transports. All zeros is
 * its valid first state, so no rank waits for another to set it up. */
#pragma once

#include <stdatomic.h>

#include "base/crash_report.h"
#include "base/lock.h"
#include "base/query_mailbox.h"
#include "node/extents.h"
#include "node/life.h"
#include "node/locality.h"

enum { KN_MOST_ENDPOINTS = KN_MOST_LOCKS };

/* What a thread sleeps on. See sleep.h. */
struct kn_sleep_word {
    /* Set by the sleeper, and cleared by whoever wakes it. */
    _Atomic uint32_t state;
    /* The abstract name of the socket that wakes a sleeper which also waits for descriptors. */
    char doorbell[6];
    /* Set after that name, which is then whole. */
    atomic_bool has_doorbell;
};

enum kn_alert {
    /* Set by whoever finds that nobody polls the endpoint, though something depends on that. */
    KN_WANTS_POLL = 1,
    /* It has a network, whose senders cannot wake the progress thread and whose peers may fail. */
    KN_HAS_NETWORK = 2,
    /* A peer has failed, or a communicator has been revoked. */
    KN_HAS_FAULTS = 4,
};

/* What the other ranks of the node see of one endpoint. */
struct kn_control_block {
    /* Senders read it after every packet. */
    KN_APART struct kn_sleep_word sleep;
    /* Odd while threads that do not poll sleep on it, waiting for a store to shared memory. */
    _Atomic uint32_t store_count;
    /* A stack of the rings that have packets and that the owner may not be polling. */
    _Atomic uint64_t active_rings;

    /* The owner writes these often, and others read them seldom. */
    KN_APART uint32_t posted_receives;
    atomic_bool has_waiter;
    /* Set while MPI_Isend polls for the answer to its RTS. */
    atomic_bool awaits_cts;
    /* The bits above. They share a byte so that posting a receive tests them at once. */
    _Atomic uint8_t alerts;
    /* Set while the owner updates a window with a processor's atomic operation. */
    _Atomic uint32_t in_atomic_update;
};

/* Clears KN_WANTS_POLL, and says whether it was set. */
KN_INLINE bool kn_take_poll_request(struct kn_control_block *block)
{
    return block->alerts & KN_WANTS_POLL &&
           atomic_fetch_and(&block->alerts, ~KN_WANTS_POLL) & KN_WANTS_POLL;
}

/* What they see of one rank. */
struct kn_process_block {
    KN_APART struct kn_sleep_word progress_thread;
    /* A bit for each endpoint that the progress thread is asked to poll. */
    _Atomic uint64_t requested_endpoints;
    /* A bit for each that is open. */
    _Atomic uint64_t endpoints;
    _Atomic uint32_t sleeping_waiters;

    /* The rest seldom changes. For reading its memory: its process id, and the address and value
     * of a word that proves that id. */
    KN_APART int32_t pid;
    uint64_t proof_address, proof;
    struct kn_locality locality;
    bool is_under_memcheck;
    /* Set before a survivor discards any region of a dead rank. */
    atomic_bool has_lost_regions;
    /* See coll/shm/pool.h: its region, and a bit for each buffer that it has abandoned. */
    uint64_t pool;
    _Atomic uint32_t abandoned_buffers;
    /* The number of the stack with which it has failed, or 0. See tool/crash/report.c. */
    _Atomic uint64_t stack;
    struct kn_life life;
};

extern struct kn_node {
    struct kn_query_mailbox mailbox;
    /* Ranks that have a waiter asleep. They are counted only where they outnumber the CPUs. */
    KN_APART _Atomic uint32_t sleeping_ranks;
    /* Of the file's part that follows this one. */
    KN_APART struct kn_extents extents;
    /* What the ranks' limits on unexpected messages have been raised by, together. */
    _Atomic uint64_t extra_unexpected_bytes;
    _Atomic uint32_t arrived, failed;
    /* The name of a region: see coll/shm/holders.c. */
    _Atomic uint64_t segment_records;
    /* See tool/crash/report.c. */
    _Atomic uint32_t printing_ranks;
    _Atomic uint64_t stacks[KN_MOST_STACKS];
    /* With fault tolerance: whether a rank has died, and the failure detector's region. */
    atomic_bool has_deaths;
    _Atomic uint64_t detector_region;
    /* See p2p/job_warning.h. */
    atomic_bool has_warned;
    /* Whether a rank has said that it ends MPI while another of its threads waits. */
    atomic_bool has_warned_of_thread;
    /* Hashes of the checker's findings that a rank has printed. */
    _Atomic uint64_t findings[128];
    /* 0 until a rank has read it. */
    _Atomic float quota;
    /* See kn_sysfs_described_cpus(). It stands in for the count of `cpus`. */
    _Atomic int described_cpus;
    /* The union of the ranks' affinity masks. */
    _Atomic uint64_t cpus[64];
    /* By local rank. The control blocks follow, by endpoint and then by local rank. */
    struct kn_process_block processes[];
} * kn_node;

extern struct kn_process_block *kn_own_process_block;

int kn_node_open(void);

/* Gives memory to the node's control blocks for that endpoint, and notes that this rank has it. */
int kn_node_open_endpoint(int endpoint);

struct kn_control_block *kn_control_block_of(int local_rank, int endpoint);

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
