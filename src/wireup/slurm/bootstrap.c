#include "wireup/slurm/bootstrap.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "base/settings.h"
#include "wireup/ports.h"
#include "wireup/proof.h"
#include "wireup/slurm/credential.h"
#include "wireup/stream.h"

/* How long a client waits on one port, where an unrelated program may listen. */
#define PORT_TIMEOUT (2 * KN_SECOND)
#define LONGEST_PAUSE (200 * KN_MILLISECOND)
/* By default munge refuses a credential after five minutes, stopped or not. */
#define CREDENTIAL_LIFE (10 * KN_SECOND)

/* By default the port lies below those that the kernel hands out. */
enum { FIRST_PORT = 20000, PORT_COUNT = 12000, PORTS_TO_TRY = 4, MOST_UNAUTHENTICATED = 64 };

/* The server sends a challenge, the client a response, and the server its own proof. Both proofs
 * are of the transcript, under the secret that the challenge's credential holds. */
struct challenge {
    uint64_t step, nonce;
    struct kn_credential credential;
};

struct response {
    uint64_t nonce;
    struct kn_proof proof;
};

struct transcript {
    /* With the port in it, a proof is of no use to a third party that relays it from another port.
     */
    uint64_t step, port, server_nonce, client_nonce, is_from_server;
};

bool kn_bootstrap_was_refused;

static int port_to_try(const struct kn_ports *allowed, uint64_t step, int turn)
{
    struct kn_ports ports = allowed->first ? *allowed : (struct kn_ports){FIRST_PORT, PORT_COUNT};
    return ports.first + (int)((step % ports.count + turn) % ports.count);
}

static int find_allowed_ports(struct kn_ports *ports)
{
    struct kn_reason why;
    return kn_ports_allowed(ports, &why) ? MPI_SUCCESS : kn_fail(MPI_ERR_OTHER, "%s", why.text);
}

static int64_t next_deadline(void)
{
    return kn_running_time() + kn_setting_duration(KOINE_START_TIME);
}

struct server {
    struct transcript transcript;
    uint8_t secret[KN_KEY_BYTES];
    /* It exists only while a challenge is pending, so that a killed step seldom leaves a file. */
    struct kn_credential credential;
    int64_t created_at;
    /* The listener, and then the connections with a pending challenge, oldest first; and their
     * nonces. */
    struct pollfd *sockets;
    uint64_t *nonces;
    int pending, capacity;
};

static int remove_pending(struct server *server, int place)
{
    int fd = server->sockets[place].fd, behind = server->pending-- - place;
    memmove(&server->sockets[place], &server->sockets[place + 1], behind * sizeof *server->sockets);
    memmove(&server->nonces[place], &server->nonces[place + 1], behind * sizeof *server->nonces);
    if (!server->pending)
        kn_credential_remove(&server->credential);
    return fd;
}

static int send_challenge(struct server *server)
{
    int fd = accept4(server->sockets[0].fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && errno == EMFILE && !kn_allow_more_descriptors())
        return kn_fail(MPI_ERR_OTHER, "the first node may not open a file for each other node");
    if (fd < 0)
        return MPI_SUCCESS;
    if (server->pending == server->capacity)
        close(remove_pending(server, 1));
    server->sockets[++server->pending] = (struct pollfd){.fd = fd, .events = POLLIN};
    if (server->pending == 1 ||
        (!server->credential.file && kn_now() - server->created_at > CREDENTIAL_LIFE)) {
        server->created_at = kn_now();
        KN_TRY(kn_credential_create(server->secret, &server->credential));
    }
    struct challenge challenge = {.step = server->transcript.step,
                                  .credential = server->credential};
    kn_random(&challenge.nonce, sizeof challenge.nonce);
    server->nonces[server->pending] = challenge.nonce;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* The socket turns readable only with a whole response, so a slow client holds up no other. */
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){sizeof(struct response)}, sizeof(int));
    kn_stream_write(fd, &challenge, sizeof challenge, 0);
    return MPI_SUCCESS;
}

static bool check_response(const struct server *server, int place)
{
    int fd = server->sockets[place].fd;
    struct response response;
    if (!kn_stream_read(fd, &response, sizeof response, 0))
        return false;
    struct transcript transcript = server->transcript;
    transcript.server_nonce = server->nonces[place];
    transcript.client_nonce = response.nonce;
    if (!kn_proofs_match(response.proof, kn_prove(server->secret, &transcript, sizeof transcript)))
        return false;
    transcript.is_from_server = true;
    struct kn_proof proof = kn_prove(server->secret, &transcript, sizeof transcript);
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
    return kn_stream_write(fd, &proof, sizeof proof, 0);
}

static int accept_clients(struct server *server, int *clients, int count)
{
    int64_t deadline = next_deadline();
    for (int count_so_far = 0; count_so_far < count;) {
        int64_t left = deadline - kn_running_time();
        if (left <= 0)
            return kn_fail(MPI_ERR_OTHER,
                           "%d of the %d other nodes did not come to port %d within "
                           "KOINE_START_TIME",
                           count - count_so_far, count, (int)server->transcript.port);
        struct timespec limit = kn_timespec(KN_MIN(left, KN_SECOND));
        if (ppoll(server->sockets, server->pending + 1, &limit, NULL) <= 0)
            continue;
        for (int place = server->pending; place > 0 && count_so_far < count; place--) {
            if (!server->sockets[place].revents)
                continue;
            if (check_response(server, place)) {
                clients[count_so_far++] = remove_pending(server, place);
                deadline = next_deadline();
            } else {
                close(remove_pending(server, place));
            }
        }
        if (server->sockets[0].revents)
            KN_TRY(send_challenge(server));
    }
    return MPI_SUCCESS;
}

int kn_bootstrap_serve(uint64_t step, int *clients, int count)
{
    struct kn_ports ports;
    KN_TRY(find_allowed_ports(&ports));
    struct server server = {.transcript.step = step, .capacity = count + MOST_UNAUTHENTICATED};
    int listener = -1;
    for (int turn = 0; turn < PORTS_TO_TRY && listener < 0; turn++) {
        server.transcript.port = port_to_try(&ports, step, turn);
        listener = kn_port_listen(NULL, (int)server.transcript.port);
    }
    if (listener < 0)
        return kn_fail(MPI_ERR_OTHER, "port %d and those before it cannot be used: %s",
                       (int)server.transcript.port, kn_error_text(errno));
    kn_random(server.secret, sizeof server.secret);
    server.sockets = kn_allocate(server.capacity + 1, sizeof *server.sockets);
    server.nonces = kn_allocate(server.capacity + 1, sizeof *server.nonces);
    server.sockets[0] = (struct pollfd){.fd = listener, .events = POLLIN};
    int result = accept_clients(&server, clients, count);
    while (server.pending)
        close(remove_pending(&server, server.pending));
    close(listener);
    free(server.sockets);
    free(server.nonces);
    return result;
}

enum handshake { AUTHENTICATED, NO_SERVER, NO_SECRET };

static enum handshake handshake(int fd, struct transcript transcript, struct kn_reason *why)
{
    struct challenge challenge;
    uint8_t secret[KN_KEY_BYTES];
    kn_decline(why, "what listens on port %d is not of this step", (int)transcript.port);
    if (!kn_stream_read(fd, &challenge, sizeof challenge, kn_running_time() + PORT_TIMEOUT) ||
        challenge.step != transcript.step)
        return NO_SERVER;
    if (!kn_credential_decode(&challenge.credential, secret, why))
        return NO_SECRET;
    transcript.server_nonce = challenge.nonce;
    kn_random(&transcript.client_nonce, sizeof transcript.client_nonce);
    struct response response = {transcript.client_nonce,
                                kn_prove(secret, &transcript, sizeof transcript)};
    transcript.is_from_server = true;
    struct kn_proof proof;
    /* The server counts this node as joined once it reads the response, so these steps get the full
     * time limit. */
    return kn_stream_write(fd, &response, sizeof response, next_deadline()) &&
                   kn_stream_read(fd, &proof, sizeof proof, next_deadline()) &&
                   kn_proofs_match(proof, kn_prove(secret, &transcript, sizeof transcript))
               ? AUTHENTICATED
               : NO_SERVER;
}

/* Where Slurm's name for a node is no host name, its controller knows the address. */
static void find_address(const char *node, char address[NI_MAXHOST])
{
    snprintf(address, NI_MAXHOST, "%s", node);
    struct addrinfo *found;
    if (getaddrinfo(node, NULL, NULL, &found) == 0) {
        freeaddrinfo(found);
        return;
    }
    char text[NI_MAXHOST + 20];
    snprintf(text, sizeof text, "scontrol show node '%s'", node);
    FILE *output = strchr(node, '\'') ? NULL : popen(text, "re");
    if (!output)
        return;
    while (fscanf(output, "%1000s", text) == 1)
        sscanf(text, "NodeAddr=%1000s", address);
    pclose(output);
}

int kn_bootstrap_connect(uint64_t step, const char *node, int *fd)
{
    struct kn_ports ports;
    KN_TRY(find_allowed_ports(&ports));
    char address[NI_MAXHOST], port[16];
    find_address(node, address);
    /* The first port is the likely one, and so its failure is the one to report. */
    struct kn_reason why, why_else;
    /* A node that refuses a connection can be reached, and its tasks are only late. */
    bool is_reachable = false;
    int64_t began = kn_running_time(), no_secret_since = 0;
    for (int turn = 0;; turn = (turn + 1) % PORTS_TO_TRY) {
        struct transcript transcript = {.step = step, .port = port_to_try(&ports, step, turn)};
        snprintf(port, sizeof port, "%d", (int)transcript.port);
        *fd = kn_stream_connect(address, port, PORT_TIMEOUT, turn ? &why_else : &why);
        is_reachable |= *fd >= 0 || errno == ECONNREFUSED;
        enum handshake outcome =
            *fd < 0 ? NO_SERVER : handshake(*fd, transcript, turn ? &why_else : &why);
        if (outcome == AUTHENTICATED)
            return MPI_SUCCESS;
        *fd = kn_discard_socket(*fd);
        int64_t now = kn_running_time();
        /* A shared file system may take a moment to show a new file. */
        if (outcome == NO_SECRET &&
            now - (no_secret_since = no_secret_since ?: now) >= PORT_TIMEOUT) {
            kn_bootstrap_was_refused = true;
            return kn_fail(MPI_ERR_OTHER, "this node cannot join the first, %s: %s", node,
                           turn ? why_else.text : why.text);
        }
        enum kn_setting limit = is_reachable ? KOINE_START_TIME : KOINE_CONNECT_TIME;
        if (now - began >= kn_setting_duration(limit))
            return kn_fail(MPI_ERR_OTHER, "this node cannot join the first, %s, within %s: %s",
                           node, kn_settings[limit].name, why.text);
        if (turn == PORTS_TO_TRY - 1)
            usleep(KN_MIN(KN_MILLISECOND + (now - began) / 8, LONGEST_PAUSE) / KN_MICROSECOND);
    }
}
