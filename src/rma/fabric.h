/* The route by a fabric's own put, get and atomics. It wraps one of the other routes, which handles
 * the locks and every operation that a fabric cannot do. */
#pragma once

#include "rma/window.h"

/* What a rank tells the others as a window is made. */
struct kn_win_fabric_info {
    /* 0 if its memory is not exposed. */
    uint64_t key_bytes;
    /* The network on which it wants atomics, or 0. */
    uint64_t atomics;
};

/* Exposes this rank's part, if a fabric may reach it. */
struct kn_win_fabric_info kn_win_fabric_start(struct kn_win *win, const struct kn_info *info);
/* Collective. `all` has the longest key, and `atomics` only if every rank gave the same. */
int kn_win_fabric_agree(struct kn_win *win, struct kn_win_fabric_info all);
void kn_win_fabric_stop(struct kn_win *win);

/* Wraps the target's route, if the fabric can reach the target. */
void kn_target_add_fabric(struct kn_target *target);
