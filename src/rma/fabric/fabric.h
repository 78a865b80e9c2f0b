/* Windows on a fabric: its own put and get, and the NIC's atomics for locks and accumulations. This
 * route wraps one of the others, which takes whatever a fabric cannot do. */
#pragma once

#include "rma/wire.h"

/* What a rank tells the others as a window is made. The window uses what all ranks offer. */
struct kn_win_fabric_info {
    /* The network on which its atomics work, or 0. */
    uint64_t network;
    /* Whether it would use them for locks; for accumulations, unasked; and under each hint. */
    bool locks, accumulates, has_intrinsic_hint, has_granularity_hint;
    /* Whether they have just failed their test. */
    bool has_bad_atomics;
    /* Unlike padding, it is initialised. */
    bool unused[3];
};

/* window.c */
/* Exposes this rank's part, if a fabric may reach it. */
struct kn_win_fabric_info kn_win_fabric_start(struct kn_win *win, const struct kn_info *info);
/* Takes in what a rank has told, in the order of the ranks. */
void kn_win_fabric_merge(struct kn_win_fabric_info *all, const struct kn_win_fabric_info *other,
                         int rank, const struct kn_win *win);
/* Collective. */
int kn_win_fabric_agree(struct kn_win *win, struct kn_win_fabric_info all);
/* As a failed window is drained; and after any window's targets are closed. */
void kn_win_fabric_stop_serving(struct kn_win *win);
void kn_win_fabric_stop(struct kn_win *win);

/* route.c: wraps the target's route, if the fabric may be of use. */
void kn_target_add_fabric(struct kn_target *target);
/* The window has failed, so no more operations start. */
void kn_target_fabric_halt(struct kn_target_fabric *state);

/* keys.c: the origin's and the target's side of users.h. */
void kn_keys_return(struct kn_target_fabric *state);
bool kn_keys_are_held(const struct kn_win *win);

/* transfer.c: from now on, the puts that have begun count as unfinished until they are in the
 * target's memory. */
void kn_transfers_confirm(struct kn_target_fabric *state);

/* packets.c: takes those from KN_WIRE_KEY_REQUEST on. */
void kn_win_fabric_packet_arrived(struct kn_win *win, struct kn_peer *peer,
                                  const struct kn_header *header, const void *payload);

/* grants.c. While this is true, each packet that kn_serve_packet() would take must be held. */
bool kn_grants_hold_back(const struct kn_win *win, const struct kn_peer *origin);
void kn_grants_hold(struct kn_win *win, struct kn_peer *origin, const struct kn_header *header,
                    const void *payload);
