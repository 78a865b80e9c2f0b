/* A window in a job that tolerates failures fails as a whole, in each survivor as that learns that
 * its communicator has (fault/clone.h). From then on the rank starts no operation, serves no
 * packet, releases no lock and ends no epoch. So nobody is given data that an epoch has left half
 * written, and whoever waits for this rank waits only until it learns the same.
 *
 * The rank then drains the window: it ends or awaits what is under way, and releases its targets
 * (users.h). That needs only progress from the other ranks, and no call. */
#pragma once

#include "rma/window.h"

/* Whether the window has failed, even if its endpoint had not caught up. A packet handler may call
 * it. */
bool kn_win_notice_failure(struct kn_win *win);

/* Takes and returns the result of a call on the window's communicator. A fault is reported as by
 * kn_win_report_failure(). */
KN_COLD int kn_win_note_error(struct kn_win *win, int rc);

/* For a target that is made after the window has failed. */
void kn_target_halt(struct kn_target *target);

/* For a thread that was in a call as the window failed, and has left more to drain. */
void kn_win_drain_soon(struct kn_win *win);

/* As a failed window is freed. The others may be draining their packets for it, and nothing tells
 * when they have finished. So from now on the network is read while this rank computes. */
void kn_rma_keep_listening(struct kn_endpoint *endpoint);

/* Surrounds a statement that touches a target's memory, and may give up the endpoint's lock. It
 * must not report a failure, which would wait for it. */
#define KN_WIN_ACCESS(win, statement)                                                              \
    do {                                                                                           \
        (win)->unlocked_accesses++;                                                                \
        statement;                                                                                 \
        (win)->unlocked_accesses--;                                                                \
        if (kn_unlikely((win)->has_failed))                                                        \
            kn_win_drain_soon(win);                                                                \
    } while (0)

/* As KN_UNLOCKED_IF, for a copy of that many bytes. */
#define KN_WIN_COPY(win, bytes, statement)                                                         \
    do {                                                                                           \
        if (kn_unlikely((bytes) >= KN_BULK_BYTES))                                                 \
            KN_WIN_ACCESS(win, KN_UNLOCKED(statement));                                            \
        else                                                                                       \
            statement;                                                                             \
    } while (0)
