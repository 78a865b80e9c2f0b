/* What the checkers of a job's ranks tell each other. A packet travels between endpoints of one
 * index, in order with the program's messages, and sending it never waits. */
#pragma once

#include "check/finding.h"
#include "comm/comm.h"

enum kn_check_topic {
    KN_TOPIC_MESSAGE,
    KN_TOPIC_COLLECTIVE,
    KN_TOPIC_HOLD,
    KN_TOPIC_CONFIRMATION,
    KN_TOPICS,
};

/* Runs with the endpoint's lock, maybe on the progress thread, and for a packet to this rank within
 * kn_check_tell(). It may send, but not wait. `body` is aligned, and lasts until it returns. */
typedef void kn_check_listener(struct kn_side from, const void *body, size_t bytes);

/* Before any packet is taken. */
void kn_check_listen(enum kn_check_topic topic, kn_check_listener *listener);

/* From the held endpoint, to a rank of this job. `side` is a call of this rank, or KN_NO_SIDE; the
 * listener's has this rank either way. */
void kn_check_tell(int proc, enum kn_check_topic topic, struct kn_side side, const void *body,
                   size_t bytes);

/* Whether that process's checker can be told, or those of all members: other jobs may have none. */
bool kn_check_reaches(int proc);
bool kn_check_reaches_all(const struct kn_comm *comm);

void kn_check_packets_start(void);
