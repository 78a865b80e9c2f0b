/* Who this process is, and who else is in its job. The order of calls is: start; publish;
 * exchange; fetch, as often as needed; finish. Any thread may call these functions: see mutex.h. */
#pragma once

#include "base/error.h"

enum { KN_KEY_BYTES = 32, KN_KVS_VALUE_BYTES = 400 };

extern struct kn_job {
    int rank, size;
    /* Nodes are numbered in order of their lowest rank; a node's ranks in order of rank. */
    int node, nodes;
    int local_rank, local_size;
    int appnum;
    /* 0 when the launcher does not say. */
    int universe_size;
    /* Whether the launcher is known to end the job when a rank dies. If not, the ranks of a node
     * check on each other. */
    bool is_supervised;
    /* The PMI socket if the server is Koine's mpiexec, or -1. It is used with the mutex held, and
     * no reply is left unread on it. */
    _Atomic int mpiexec_fd;
    /* A memfd, empty at first, that all the ranks of this node have open. */
    int shared_fd;
    /* A hash of the launcher's name for the job, or for the first of its family; for Omni-Path's
     * key.
     */
    uint64_t name;
    /* Random, the same throughout the job, and no secret. Known after the exchange. */
    uint64_t id;
    /* What the checker looks for. The exchange gives every rank that of rank 0. */
    unsigned checked_kinds;
    /* KOINE_FAULT_TOLERANCE: whether the job outlives its ranks. All ranks have the same. */
    bool tolerates_failures;
    /* The secret with which peers prove that they belong. Known after the exchange. */
    uint8_t key[KN_KEY_BYTES];
} kn_job;

int kn_job_node_of(int rank);
int kn_job_local_rank_of(int rank);
int kn_job_first_rank_of(int node);
/* The rank that has that local rank on this node. */
int kn_job_local_peer(int local_rank);
/* The same for any node; -1 past its last. */
int kn_job_rank_at(int node, int local_rank);

/* Finds the launcher and fills in kn_job. */
int kn_wireup_start(void);

struct kn_wireup_probe_result {
    const char *name;
    bool chosen;
    struct kn_reason why;
};

/* The candidates that kn_wireup_start() asked, in order, and how many there were. */
int kn_wireup_probe_results(const struct kn_wireup_probe_result **list);

/* A value of node scope is published by local rank 0 alone, and fetched by node number. */
enum kn_scope { KN_SCOPE_RANK, KN_SCOPE_NODE };

/* `topic` is a short lower-case word, of one scope; `bytes` at most KN_KVS_VALUE_BYTES. After the
 * exchange, this does nothing. */
int kn_wireup_publish(enum kn_scope scope, const char *topic, const void *value, size_t bytes);
int kn_wireup_exchange(void);
/* `value` has room for KN_KVS_VALUE_BYTES. */
int kn_wireup_fetch(enum kn_scope scope, int owner, const char *topic, void *value, size_t *bytes);

/* A rank that waits calls this about once a second. It ends the job if the launcher has died, or
 * without fault tolerance another rank. */
void kn_wireup_check(void);

/* Called once every rank has stopped communicating. */
int kn_wireup_finish(void);

/* Unless it is NULL, kn_wireup_abort() calls this first. */
extern void (*_Atomic kn_wireup_on_abort)(void);

/* Ends the whole job with that exit status. It takes no lock of Koine's, so it may be called at any
 * time, also from a signal handler. */
_Noreturn void kn_wireup_abort(int status, const char *message);
