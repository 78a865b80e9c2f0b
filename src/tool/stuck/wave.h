/* A wave asks every rank of the job what it is doing, down a wide tree and back, as in the
 * detection of termination. */
#pragma once

#include "p2p/long_waits.h"
#include "p2p/packet.h"
#include "tool/stuck/lines.h"
#include "tool/stuck/markers.h"

/* Sums over the ranks that answered. */
struct kn_wave_counters {
    struct kn_activity activity;
    /* Ranks that only another rank can wake, and that have looked in vain since they last said so.
     */
    uint64_t blocked;
    /* Ranks in which any thread may communicate; and other ranks that have a thread outside MPI. */
    uint64_t threaded, with_idle_threads;
    /* The failures that each knows of. */
    uint64_t failures;
    struct kn_marker_counts markers;
};

/* The last asks for the lines too. */
enum kn_question { KN_ASK_COUNTERS, KN_ASK_LINES, KN_ASK_STACKS };

typedef void kn_wave_done(const struct kn_wave_counters *counters, struct kn_lines *lines);

/* Asks for lines, and calls `done` within seconds, from kn_waves_advance(). They are merged. */
void kn_wave_start(enum kn_question question, kn_wave_done *done);
/* The same for the counters, with those of a round of markers unless that is 0. */
void kn_wave_count(uint64_t marker_round, kn_wave_done *done);

/* Takes all locks, and so is not for packet handlers. */
void kn_waves_advance(void);
bool kn_waves_are_open(void);

kn_packet_handler kn_wave_packet_arrived;
kn_long_packet_handler kn_wave_packet_arriving;

/* These need all locks. The first is the sum over the endpoints, without the packets of waves. The
 * layer that proves deadlocks defines the second. */
struct kn_activity kn_process_activity(void);
struct kn_wave_counters kn_own_counters(void);
