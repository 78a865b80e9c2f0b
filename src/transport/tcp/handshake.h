/* The handshake in which the two ends of a new socket prove that they belong to the job. Until it
 * is over, nothing but hellos of fixed size is read, and the key is never sent.
 *
 * Two processes may connect to each other at once, and over several addresses. The lower of the two
 * chooses one authenticated socket for their connection, and packets travel on no other. */
#pragma once

#include "transport/foreign.h"
#include "transport/tcp/address.h"
#include "transport/tcp/connection.h"
#include "wireup/proof.h"

struct kn_tcp_hello {
    struct {
        char protocol[7];
        /* The index of the endpoint, at both ends. */
        uint8_t endpoint;
        struct kn_identity initiator, acceptor;
        uint64_t initiator_nonce[2], acceptor_nonce[2];
        uint64_t step;
        /* The sender's, for messages. */
        char host[KN_TCP_HOST_BYTES];
    } body;
    struct kn_proof proof;
};

struct kn_tcp_handshake {
    struct kn_tcp_socket socket;
    /* Set at the initiator. */
    struct kn_tcp_connection *conn;
    bool is_connected;
    /* The step that is awaited, and how much of it has come. */
    unsigned step;
    size_t received_bytes;
    struct kn_tcp_hello last, received;
    /* The owner's: called when the handshake has ended, with an errno or 0, or has become the
     * connection. */
    void (*on_end)(struct kn_tcp_handshake *handshake, int error);
    /* The owner's, at the acceptor: called when the first hello is authentic. It must see to it
     * that kn_tcp_handshake_answer() follows, on the endpoint that the hello names. */
    void (*on_hello)(struct kn_tcp_handshake *handshake);
};

/* The two below set up `handshake` apart from those two, which may be called at once. */
void kn_tcp_handshake_initiate(struct kn_tcp_handshake *handshake, struct kn_tcp_connection *conn,
                               const union kn_tcp_sockaddr *to);
void kn_tcp_handshake_accept(struct kn_tcp_handshake *handshake, struct kn_tcp *tcp, int fd);
void kn_tcp_handshake_answer(struct kn_tcp_handshake *handshake, struct kn_tcp *tcp);

/* For a socket that is yet to connect, and will stay on this machine. There is no congestion to
 * avoid there, and BBR, where it is the default, slows long messages by a quarter. */
void kn_tcp_disable_pacing(int fd);

/* Whether the initiator has yet to show any knowledge of the key. */
bool kn_tcp_handshake_is_anonymous(const struct kn_tcp_handshake *handshake);
