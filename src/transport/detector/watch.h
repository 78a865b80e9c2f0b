/* A watch keeps a channel to one process, and judges what its loss means.
 *
 * A broken connection proves nothing, since a peer that has declared this process closes it too. So
 * the watch connects again. A refusal shows that the process is dead, and an answer that it lives.
 * A stopped process gives no answer, but its kernel accepts. Silence goes to quorum.h.
 *
 * Times are those of kn_running_time(). */
#pragma once

#include "transport/foreign.h"

enum kn_watch_state {
    KN_WATCH_OPEN,
    /* It began to connect a moment ago. */
    KN_WATCH_CONNECTING,
    /* That has taken longer than it should: the node has answered, or not even that. */
    KN_WATCH_UNANSWERED,
    KN_WATCH_UNREACHED,
};

/* Keeps a watch on that process through the next kn_watches_advance(). */
enum kn_watch_state kn_watch_want(int proc, int64_t now);

/* Watches the process until it has answered. */
void kn_watch_doubt(struct kn_identity identity);
/* See kn_detector_suspect(). */
void kn_watch_suspect(int proc, const char *text);

/* Returns when it must next be called. */
int64_t kn_watches_advance(int64_t now);

/* Whether a watch is still connecting, and has not been refused. */
bool kn_watches_are_connecting(void);
/* How many processes have been found dead since that was last false. */
int kn_watches_recent_deaths(void);

void kn_watches_stop(void);
