#include "transport/tcp/handshake.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "transport/tcp/silence.h"
#include "wireup/failed.h"

/* Each step repeats the one before and signs it anew. The acceptor adds a nonce in ANSWER, so that
 * a recorded HELLO leads nowhere. CHOSEN is sent only by an acceptor that is the one to choose. */
enum step { HELLO, ANSWER, CONFIRM, CHOSEN, NOT_CHOSEN };

static const char protocol[7] = {'k', 'o', 'i', 'n', 'e', '/', '1'};

static void end(struct kn_tcp_handshake *handshake, int error)
{
    kn_tcp_shut(&handshake->socket);
    handshake->on_end(handshake, error);
}

static int compare(struct kn_identity a, struct kn_identity b)
{
    return memcmp(&a, &b, sizeof a);
}

/* Between two jobs, the acceptor's key for other jobs is used. */
static struct kn_proof proof_of(const struct kn_tcp_handshake *handshake,
                                const struct kn_tcp_hello *hello)
{
    uint8_t own_foreign_key[KN_KEY_BYTES];
    const uint8_t *key = kn_job.key;
    if (handshake->conn && handshake->conn->peer->proc >= kn_job.size) {
        key = kn_proc_address_of(handshake->conn->peer->proc)->key;
    } else if (!handshake->conn && hello->body.initiator.job != kn_job.id) {
        kn_foreign_key(own_foreign_key);
        key = own_foreign_key;
    }
    return kn_prove(key, &hello->body, sizeof hello->body);
}

void kn_tcp_disable_pacing(int fd)
{
    /* Every kernel has Reno, and lets every user choose it. */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

/* A new socket always has room for it. */
static bool send_hello(struct kn_tcp_handshake *handshake, enum step step)
{
    handshake->last.body.step = step;
    gethostname(handshake->last.body.host, sizeof handshake->last.body.host);
    handshake->last.proof = proof_of(handshake, &handshake->last);
    handshake->step = step + 1;
    return send(handshake->socket.fd, &handshake->last, sizeof handshake->last, MSG_NOSIGNAL) ==
           sizeof handshake->last;
}

static bool is_authentic(const struct kn_tcp_handshake *handshake)
{
    const struct kn_tcp_hello *received = &handshake->received;
    if (!kn_proofs_match(received->proof, proof_of(handshake, received)) ||
        received->body.step != handshake->step)
        return false;
    if (handshake->step == HELLO)
        return memcmp(received->body.protocol, protocol, sizeof protocol) == 0 &&
               compare(received->body.acceptor, kn_identity_of(kn_job.rank)) == 0 &&
               received->body.endpoint <
                   (received->body.initiator.job == kn_job.id ? KN_MOST_ENDPOINTS : 1);
    size_t repeated = handshake->step == ANSWER ? offsetof(struct kn_tcp_hello, body.acceptor_nonce)
                                                : offsetof(struct kn_tcp_hello, body.step);
    return memcmp(received, &handshake->last, repeated) == 0;
}

static void become_connection(struct kn_tcp_handshake *handshake, struct kn_tcp_connection *conn)
{
    int fd = kn_tcp_detach(&handshake->socket);
    struct kn_tcp_hello received = handshake->received;
    handshake->on_end(handshake, 0);
    kn_tcp_connection_open(conn, fd, received.body.host);
}

static bool take_confirmation(struct kn_tcp_handshake *handshake, bool initiator_chooses)
{
    struct kn_tcp_connection *conn =
        kn_tcp_connection_to(handshake->socket.tcp, kn_proc_of(handshake->last.body.initiator));
    if (conn->state >= KN_TCP_OPEN) {
        /* Closing it could make the initiator give up before it reads of the chosen one. */
        handshake->step = NOT_CHOSEN;
        return true;
    }
    if (!initiator_chooses && !send_hello(handshake, CHOSEN))
        return false;
    become_connection(handshake, conn);
    return true;
}

/* False if the connection has broken. */
static bool proceed(struct kn_tcp_handshake *handshake)
{
    handshake->last = handshake->received;
    bool initiator_chooses =
        compare(handshake->last.body.initiator, handshake->last.body.acceptor) < 0;
    if (handshake->step == CONFIRM)
        return take_confirmation(handshake, initiator_chooses);
    bool is_chosen = initiator_chooses || handshake->step == CHOSEN;
    if (handshake->step == ANSWER && !send_hello(handshake, CONFIRM))
        return false;
    if (is_chosen)
        become_connection(handshake, handshake->conn);
    return true;
}

static bool receive_hello(struct kn_tcp_socket *socket)
{
    struct kn_tcp_handshake *handshake = KN_CONTAINER(socket, struct kn_tcp_handshake, socket);
    ssize_t got = recv(socket->fd, (char *)&handshake->received + handshake->received_bytes,
                       sizeof handshake->received - handshake->received_bytes, 0);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            end(handshake, got ? errno : ECONNRESET);
        return false;
    }
    handshake->received_bytes = (handshake->received_bytes + got) % sizeof handshake->received;
    if (handshake->received_bytes)
        return false;
    if (!is_authentic(handshake))
        end(handshake, EKEYREJECTED);
    else if (handshake->step == HELLO)
        handshake->on_hello(handshake);
    else if (!proceed(handshake))
        end(handshake, ECONNRESET);
    return true;
}

static void start_receiving(struct kn_tcp_handshake *handshake)
{
    handshake->is_connected = true;
    kn_spare_descriptors_above(handshake->socket.fd);
    handshake->socket.on_ready = receive_hello;
    setsockopt(handshake->socket.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    kn_tcp_enable_keepalive(handshake->socket.fd);
    kn_tcp_watch(&handshake->socket, EPOLLIN);
}

/* Sending fails with the reason why connecting did, or with EAGAIN until it is known. */
static bool send_first_hello(struct kn_tcp_socket *socket)
{
    struct kn_tcp_handshake *handshake = KN_CONTAINER(socket, struct kn_tcp_handshake, socket);
    if (send_hello(handshake, HELLO))
        start_receiving(handshake);
    else if (errno == EAGAIN)
        kn_tcp_watch(socket, EPOLLOUT);
    else
        end(handshake, errno);
    return true;
}

void kn_tcp_handshake_initiate(struct kn_tcp_handshake *handshake, struct kn_tcp_connection *conn,
                               const union kn_tcp_sockaddr *to)
{
    *handshake = (struct kn_tcp_handshake){
        .socket = {conn->socket.tcp, .on_ready = send_first_hello},
        .conn = conn,
        .last.body = {.initiator = kn_identity_of(kn_job.rank),
                      .acceptor = kn_identity_of(conn->peer->proc),
                      .endpoint = kn_endpoint_index(conn->peer->endpoint)},
        .on_end = handshake->on_end};
    memcpy(handshake->last.body.protocol, protocol, sizeof protocol);
    kn_random(handshake->last.body.initiator_nonce, sizeof handshake->last.body.initiator_nonce);
    int fd;
    do
        fd = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (fd < 0 && errno == EMFILE && kn_allow_more_descriptors());
    handshake->socket.fd = fd;
    struct in6_addr address = kn_tcp_address_of(&to->any);
    if (fd >= 0 && kn_tcp_is_own(&address))
        kn_tcp_disable_pacing(fd);
    if (fd < 0 || (connect(fd, &to->any, sizeof *to) != 0 && errno != EINPROGRESS))
        end(handshake, errno);
    else
        send_first_hello(&handshake->socket);
}

void kn_tcp_handshake_accept(struct kn_tcp_handshake *handshake, struct kn_tcp *tcp, int fd)
{
    *handshake = (struct kn_tcp_handshake){.socket = {.tcp = tcp, .fd = fd},
                                           .step = HELLO,
                                           .on_end = handshake->on_end,
                                           .on_hello = handshake->on_hello};
    start_receiving(handshake);
    receive_hello(&handshake->socket);
}

void kn_tcp_handshake_answer(struct kn_tcp_handshake *handshake, struct kn_tcp *tcp)
{
    handshake->socket.tcp = tcp;
    kn_tcp_watch(&handshake->socket, EPOLLIN);
    handshake->last = handshake->received;
    kn_random(handshake->last.body.acceptor_nonce, sizeof handshake->last.body.acceptor_nonce);
    const bool has_failed =
        kn_failed_count() && kn_proc_has_failed(kn_proc_of(handshake->last.body.initiator));
    if (has_failed || !send_hello(handshake, ANSWER))
        end(handshake, ECONNRESET);
}

bool kn_tcp_handshake_is_anonymous(const struct kn_tcp_handshake *handshake)
{
    return handshake->step == HELLO;
}
