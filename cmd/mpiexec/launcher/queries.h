/* Asking the ranks what they wait for: at the time limit, and on behalf of `koine why`. */
#pragma once

#include "control/loop.h"
#include "control/message.h"

struct kn_job_world;
struct kn_launcher;

struct kn_queries {
    const struct kn_job_world *first_world;
    struct kn_query_mailbox *mailbox;
    int mailbox_fd;
    void (*after_last)(struct kn_launcher *);
    struct kn_timer poll_timer, answer_timer;
};

/* Call it once the first world has been started. */
void kn_queries_init(struct kn_launcher *launcher, const struct kn_job_world *world);

/* Prints the report, if one comes soon, and calls `then`. */
void kn_queries_ask_last(struct kn_launcher *launcher, void (*then)(struct kn_launcher *));

void kn_queries_take_answer(struct kn_launcher *launcher, const struct kn_control_message *answer);
