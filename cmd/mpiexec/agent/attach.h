/* Admitting a rank whose wrapper has lost its PMI socket: see wireup/pmi/agent.h. */
#pragma once

#include "control/loop.h"
#include <stdint.h>

struct kn_agent;

struct kn_attach {
    struct kn_watch listener;
    uint64_t name; /* of the listener's socket */
    struct kn_attach_client *clients;
};

/* The variable for a rank that gets `socket` as descriptor `number`. The first call begins to
 * listen; if that fails, such a rank cannot connect. */
char *kn_attach_variable(struct kn_agent *agent, int socket, int number);
