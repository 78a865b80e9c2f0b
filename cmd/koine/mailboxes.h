/* The client's side of base/query_mailbox.h: finding the user's jobs on this machine, and asking
 * one. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/words.h"

/* A process that has a mailbox open. */
struct kn_mailbox_owner {
    pid_t pid;
    const char *path;
    int ranks;
    uint64_t world;
    uint64_t job;     /* shared by the worlds that one mpiexec started */
    bool is_launcher; /* it passes the query on to another host */
    struct kn_words environment;
};

struct kn_mailbox_owners {
    struct kn_mailbox_owner *items;
    size_t count;
};

struct kn_mailbox_owners kn_mailbox_owners_find(void);

/* Prints the report of each world among them, with the KN_QUERY_ flags. Returns false, and says
 * why, if one gave none. */
bool kn_mailbox_owners_ask(struct kn_mailbox_owners owners, unsigned flags);
