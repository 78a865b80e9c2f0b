/* The stacks of ranks that fail, merged over the hosts. See base/crash_report.h. */
#pragma once

#include "base/crash_report.h"
#include "common/pool.h"
#include "control/loop.h"
#include "control/message.h"

struct kn_launcher;

struct kn_stacks {
    struct kn_pool pool;
    struct kn_stack {
        const char *number, *text; /* the text is NULL until it has come */
        uint32_t world, *ranks;
        size_t rank_count;
    } list[KN_MOST_STACKS];
    size_t count, other_ranks;
    struct kn_timer timer;
};

void kn_stacks_add_rank(struct kn_launcher *launcher, const struct kn_control_message *report,
                        const char *number);
void kn_stacks_add_text(struct kn_launcher *launcher, const struct kn_control_message *report);

/* Whether the first rank to fail is still looking for its lines. */
bool kn_stacks_is_first_awaited(const struct kn_stacks *stacks);

/* Prints those that have come. That happens by itself if the job goes on. */
void kn_stacks_print(struct kn_launcher *launcher);
