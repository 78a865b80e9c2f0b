/* What this folder's files share. */
#pragma once

#include "rma/fabric/atomic_queue.h"
#include "rma/fabric/fabric.h"

/* A KN_WIRE_KEY's payload. A key is missing if its length is 0. */
struct kn_win_keys {
    char fabric[8];
    uint32_t memory_bytes, lock_bytes;
    /* The memory's key, and then the lock word's. */
    char bytes[];
};

/* The origins that may update this rank's part with the NIC's atomics. See grants.c. */
struct kn_grants {
    /* Peers, by process: those that hold a grant, and those that wait for the last to return. */
    struct kn_map holders, waiters;
    struct kn_list held_packets;
    struct kn_task revocation;
};

struct kn_win_fabric {
    struct kn_win *win;
    struct kn_fabric *fabric;
    struct kn_memory_region memory, lock;
    /* See lock_word.h; or NULL. */
    uint64_t *lock_word;
    /* What the ranks have agreed on. */
    struct kn_win_fabric_info uses;
    struct kn_grants grants;
    /* The peers that have been sent the keys, by process; see users.h. */
    struct kn_map key_holders;
};

/* What an origin knows of how a target's elements are updated. */
enum kn_permission {
    KN_UNASKED,
    KN_ASKED_FOR_NIC,
    KN_MAY_USE_NIC,
    KN_ASKED_FOR_CPU,
    KN_MAY_USE_CPU,
};

struct kn_target_fabric {
    struct kn_target *target;
    const struct kn_route *below;
    bool is_on_node;

    /* See keys.c. */
    struct kn_peer *peer;
    struct kn_win_keys *keys;
    struct kn_remote memory, lock;
    bool reaches_memory, reaches_lock;
    /* Whether the fabric has lost the target, and its operations with it; and whether either that
     * or the window's failure lets no more start. */
    bool is_lost, is_halted;

    /* Puts and gets, and how often none has been left. */
    struct kn_completion_counter transfers;
    uint64_t times_drained;
    struct kn_list requests;
    bool has_unconfirmed_puts;

    /* Accumulations. */
    enum kn_permission permission;
    struct kn_atomic_queue atomics;
    bool holds_grant, is_revoked;
    /* What the target may be holding back. */
    size_t bytes_since_asking;

    /* The operation on the lock word: what it found, and what it takes away. */
    struct kn_atomic_queue locking;
    uint64_t lock_before, released;
};

/* It also ends if the target is halted. */
#define KN_AWAIT_FABRIC(state, condition) KN_WAIT_UNTIL((state)->is_halted || (condition))

/* A packet with no payload, whose token is this rank. */
KN_INLINE void kn_win_notify(const struct kn_win *win, struct kn_peer *peer, enum kn_wire_kind kind,
                             uint64_t word)
{
    struct kn_header header = kn_wire_header(kind, win, (uint32_t)win->rank, word);
    kn_peer_send_copy(peer, &header, NULL);
}

/* keys.c */
/* Sets the target's peer, and asks for its keys, unless that has been done. */
void kn_keys_request(struct kn_target_fabric *state);
/* False if the fabric is known not to reach the target. */
bool kn_keys_may_reach(const struct kn_target_fabric *state);
void kn_keys_send(const struct kn_win *win, struct kn_peer *origin);
void kn_keys_arrived(struct kn_target_fabric *state, const void *keys, size_t bytes);
void kn_keys_close(struct kn_target_fabric *state);

/* transfer.c */
void kn_transfers_open(struct kn_target_fabric *state);
void kn_transfer(struct kn_target_fabric *state, const struct kn_rma_access *access,
                 struct kn_request **request);
/* As kn_transfers_confirm(), but false if that would have to wait. */
bool kn_transfers_try_to_confirm(struct kn_target_fabric *state);
/* Waits for those that have begun. */
void kn_transfers_await(struct kn_target_fabric *state);
void kn_transfers_fail(struct kn_target_fabric *state);

/* accumulate.c */
void kn_accumulations_open(struct kn_target_fabric *state);
/* Either starts the accumulation and returns true, or gets leave to use the route below. */
bool kn_accumulate_by_nic(struct kn_target_fabric *state, const struct kn_rma_access *access,
                          struct kn_request **request);
/* Precedes each operation on the route below. */
void kn_limit_held_bytes(struct kn_target_fabric *state, size_t bytes);
void kn_permission_arrived(struct kn_target_fabric *state, bool is_for_nic);
void kn_revocation_arrived(struct kn_target_fabric *state);
void kn_accumulations_close(struct kn_target_fabric *state);

/* grants.c */
void kn_grants_request_arrived(struct kn_win *win, struct kn_peer *origin, bool is_for_nic);
void kn_grants_returned(struct kn_win *win, const struct kn_peer *origin);
void kn_grants_close(struct kn_win *win);

/* Settles an undecided part's mode, and returns the mode in force. Pairs with the store in
 * grants.c. */
KN_INLINE enum kn_atomics_mode kn_atomics_mode_propose(struct kn_win_locks *locks,
                                                       enum kn_atomics_mode mode)
{
    uint32_t found = KN_ATOMICS_UNDECIDED;
    return atomic_compare_exchange_strong_explicit(&locks->atomics_mode, &found, mode,
                                                   memory_order_acq_rel, memory_order_acquire)
               ? mode
               : (enum kn_atomics_mode)found;
}

/* lock.c */
void kn_nic_lock_open(struct kn_target_fabric *state);
void kn_nic_lock(struct kn_target_fabric *state, bool exclusive);
/* It is over when `released` is 0. */
void kn_nic_unlock(struct kn_target_fabric *state, bool exclusive);

/* loopback.c */
enum kn_loopback { KN_LOOPBACK_WORKS, KN_LOOPBACK_FAILED_NOW, KN_LOOPBACK_FAILED_BEFORE };
/* Tries the fabric's atomics on this process's own memory, once. */
enum kn_loopback kn_loopback_test(struct kn_fabric *fabric);
