/* The body of KN_ORDER_SETUP, which tells an agent who it is, and how to start those below it. */
#pragma once

#include "control/bytes.h"
#include "control/launch_method.h"

struct kn_setup {
    struct kn_launch_method method;
    bool is_slurm_task;
    uint32_t first; /* the number of the agent of logins[0] */
    const struct kn_login *logins;
    size_t count;
};

void kn_setup_put(struct kn_bytes *body, const struct kn_setup *setup);

/* Dies if it comes from another version of Koine. */
struct kn_setup kn_setup_take(struct kn_view body);
