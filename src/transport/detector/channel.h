/* A channel is a TCP connection between two detectors. After a handshake in which both prove that
 * they belong, as in tcp/handshake.h, each end sends all its notices. A process that has been
 * declared is sent only that, and what it sends is not read. */
#pragma once

#include "transport/detector/notices.h"
#include "transport/tcp/handshake.h"

enum { KN_NOTICES_AT_ONCE = 16 };

struct kn_channel {
    struct kn_link link;
    /* -1 once it has ended, with `error`. */
    int fd, error;
    uint32_t events;
    bool is_initiator, is_connected, has_opened;
    /* Whether the peer has said that it closes; and whether the owner has let go. */
    bool is_closing, is_released;
    struct kn_identity peer;
    uint8_t key[KN_KEY_BYTES];
    /* The last step of the handshake that was sent, and the peer's name for its host. */
    struct kn_tcp_hello last;
    char host[KN_TCP_HOST_BYTES];
    /* The step that is awaited, and how many notices have been passed over or sent. */
    unsigned step;
    int notices_seen;
    size_t received_bytes, unsent_bytes;
    union {
        struct kn_tcp_hello hello;
        struct kn_notice notices[KN_NOTICES_AT_ONCE];
    } received;
    struct kn_notice unsent[KN_NOTICES_AT_ONCE];
};

/* Channels add themselves to that epoll set, with their own addresses as its data. `on_break` is
 * called with the initiator of an accepted channel that has ended unannounced. */
void kn_channels_start(int epoll, void (*on_break)(struct kn_identity peer));

/* Its `fd` may be -1 at once. The caller releases it. */
struct kn_channel *kn_channel_connect(struct kn_identity peer, const uint8_t key[KN_KEY_BYTES],
                                      const struct in6_addr *address, uint16_t port);
/* Accepts NULL. */
void kn_channel_release(struct kn_channel *channel);

/* For a listener that is readable. These channels have no owner. */
void kn_channels_accept(int listener);

/* For a channel that epoll has named. */
void kn_channel_advance(struct kn_channel *channel);

/* Sends what is new, and frees the channels that have ended; so not between an epoll_wait() and the
 * end of its events. */
void kn_channels_flush(void);

void kn_channels_close(void);
