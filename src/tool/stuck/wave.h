/* A wave asks every rank of the job what it is doing, down a wide tree and back, as in the
 * detection of termination. */
#pragma once

#include "p2p/long_waits.h"
#include "p2p/packet.h"
#include "tool/stuck/lines.h"

/* Sums over the ranks that answered. */
struct kn_wave_counters {
    struct kn_activity activity;
    /* Ranks that only another rank can wake, and that have looked in vain since they last said so.
     */
    uint64_t blocked;
    /* Ranks in which any thread may communicate; and other ranks that have a thread outside MPI. */
    uint64_t threaded, with_idle_threads;
};

/* The last asks for the lines too. */
enum kn_question { KN_ASK_COUNTERS, KN_ASK_LINES, KN_ASK_STACKS };

typedef void kn_wave_done(const struct kn_wave_counters *counters, struct kn_lines *lines);

/* Calls `done` within seconds, from kn_waves_advance(). The lines are merged. */
void kn_wave_start(enum kn_question question, kn_wave_done *done);

/* Takes all locks, and so is not for packet handlers. */
void kn_waves_advance(void);
bool kn_waves_are_open(void);

kn_packet_handler kn_wave_packet_arrived;
kn_long_packet_handler kn_wave_packet_arriving;

/* These need all locks. The first is the sum over the endpoints, without the packets of waves. The
 * layer that proves deadlocks defines the second. */
struct kn_activity kn_process_activity(void);
struct kn_wave_counters kn_own_counters(void);
