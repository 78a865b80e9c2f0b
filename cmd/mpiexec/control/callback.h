/*
 * Agents that connect to their parent by TCP, since their launcher does not carry their streams.
 *
 * The parent listens only while it expects an agent. It gives each a ticket, on the command line,
 * and a secret, by a way that other users cannot read. The agent sends a random challenge with a
 * proof of both, and the parent answers with a proof of its own. Neither reads any other byte
 * before that, and a ticket serves once. Orders and reports then flow as they would through ssh.
 */
#pragma once

#include "base/error.h"
#include "common/words.h"
#include "control/bytes.h"
#include "control/loop.h"
#include "control/stream.h"
#include "wireup/proof.h"

/* Followed by HOST PORT TICKET SOURCE. The source of the secret is a variable, or KN_FROM_STDIN. */
#define KN_CALLBACK_FLAG "--koine-callback"
#define KN_FROM_STDIN "-"
#define KN_SECRET_VARIABLE "_KOINE_CALLBACK_SECRET"

/* An agent that is expected. */
struct kn_callback {
    void (*connected)(struct kn_callback *, int socket);
    const char *secret;

    uint64_t ticket;
    struct kn_callback *next;
};

/* A zeroed one is closed. */
struct kn_callback_listener {
    struct kn_callback *expected; /* it is open while there are any */
    struct kn_watch watch;
    int port;
    bool has_ranks_port; /* one of KOINE_TCP_PORTS, of which the ranks here may need all */
};

const char *kn_callback_new_secret(void);

/* Gives the callback its ticket, or declines if there is no port to listen on. */
bool kn_callback_expect(struct kn_callback_listener *listener, struct kn_callback *callback,
                        struct kn_reason *why);
/* Does nothing if the agent is no longer expected. */
void kn_callback_cancel(struct kn_callback_listener *listener, struct kn_callback *callback);

/* What follows mpiexec's path on the agent's command line. */
struct kn_words kn_callback_arguments(const struct kn_callback_listener *listener,
                                      const struct kn_callback *callback, const char *own_host,
                                      const char *source);

/* The agent's side, given the words after the flag. Returns the socket, or dies. */
int kn_callback_connect(char **arguments);

/* A host that has lost its power closes nothing, so each side closes the reader of its socket once
 * the other has been silent for KOINE_SILENCE_TIME. */
struct kn_silence_watch {
    struct kn_timer timer;
    struct kn_reader *reader;
    bool has_expired;
};

void kn_callback_watch_silence(struct kn_silence_watch *watch, struct kn_reader *reader);

/* An agent's last act. No exit status shows the parent that it ended in order, so it says so. */
void kn_callback_say_goodbye(int socket);
bool kn_callback_is_goodbye(struct kn_view line);
