#include "wireup/slurm/meeting.h"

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
#include "wireup/slurm/seal.h"
#include "wireup/stream.h"

/* How long a guest waits on one port, where a stranger may listen. */
#define PATIENCE (2 * KN_SECOND)
#define LONGEST_PAUSE (200 * KN_MILLISECOND)
/* By default munge refuses a credential after five minutes, stopped or not. */
#define CREDENTIAL_LIFE (10 * KN_SECOND)

/* By default the port lies below those that the kernel hands out. */
enum { FIRST_PORT = 20000, PORT_COUNT = 12000, PORTS_TO_TRY = 4, MOST_STRANGERS = 64 };

/* The host speaks first, the guest signs, and the host signs. */
struct invitation {
    uint64_t step, nonce;
    struct kn_seal seal;
};

struct signature {
    uint64_t nonce;
    struct kn_proof proof;
};

struct terms {
    /* With the port in it, a proof is of no use to a stranger who relays from another port. */
    uint64_t step, port, host_nonce, guest_nonce, is_from_host;
};

bool kn_meeting_has_refused;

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

struct hall {
    struct terms terms;
    uint8_t secret[KN_KEY_BYTES];
    /* It exists only while someone is invited, so that a killed step seldom leaves a file. */
    struct kn_seal seal;
    int64_t sealed_at;
    /* The listener, and then those who are invited, oldest first; and their nonces. */
    struct pollfd *sockets;
    uint64_t *nonces;
    int invited, capacity;
};

static int dismiss(struct hall *hall, int place)
{
    int fd = hall->sockets[place].fd, behind = hall->invited-- - place;
    memmove(&hall->sockets[place], &hall->sockets[place + 1], behind * sizeof *hall->sockets);
    memmove(&hall->nonces[place], &hall->nonces[place + 1], behind * sizeof *hall->nonces);
    if (!hall->invited)
        kn_seal_withdraw(&hall->seal);
    return fd;
}

static int invite(struct hall *hall)
{
    int fd = accept4(hall->sockets[0].fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && errno == EMFILE && !kn_allow_more_descriptors())
        return kn_fail(MPI_ERR_OTHER, "the first node may not open a file for each other node");
    if (fd < 0)
        return MPI_SUCCESS;
    if (hall->invited == hall->capacity)
        close(dismiss(hall, 1));
    hall->sockets[++hall->invited] = (struct pollfd){.fd = fd, .events = POLLIN};
    if (hall->invited == 1 || (!hall->seal.file && kn_now() - hall->sealed_at > CREDENTIAL_LIFE)) {
        hall->sealed_at = kn_now();
        KN_TRY(kn_seal_create(hall->secret, &hall->seal));
    }
    struct invitation invitation = {.step = hall->terms.step, .seal = hall->seal};
    kn_random(&invitation.nonce, sizeof invitation.nonce);
    hall->nonces[hall->invited] = invitation.nonce;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* The socket turns readable only with a whole signature, so a slow stranger holds up nobody. */
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){sizeof(struct signature)}, sizeof(int));
    kn_stream_write(fd, &invitation, sizeof invitation, 0);
    return MPI_SUCCESS;
}

static bool admit(const struct hall *hall, int place)
{
    int fd = hall->sockets[place].fd;
    struct signature signature;
    if (!kn_stream_read(fd, &signature, sizeof signature, 0))
        return false;
    struct terms terms = hall->terms;
    terms.host_nonce = hall->nonces[place];
    terms.guest_nonce = signature.nonce;
    if (!kn_proofs_match(signature.proof, kn_prove(hall->secret, &terms, sizeof terms)))
        return false;
    terms.is_from_host = true;
    struct kn_proof proof = kn_prove(hall->secret, &terms, sizeof terms);
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
    return kn_stream_write(fd, &proof, sizeof proof, 0);
}

static int receive_guests(struct hall *hall, int *guests, int count)
{
    int64_t deadline = next_deadline();
    for (int present = 0; present < count;) {
        int64_t left = deadline - kn_running_time();
        if (left <= 0)
            return kn_fail(MPI_ERR_OTHER,
                           "%d of the %d other nodes did not come to port %d within "
                           "KOINE_START_TIME",
                           count - present, count, (int)hall->terms.port);
        struct timespec limit = kn_timespec(KN_MIN(left, KN_SECOND));
        if (ppoll(hall->sockets, hall->invited + 1, &limit, NULL) <= 0)
            continue;
        for (int place = hall->invited; place > 0 && present < count; place--) {
            if (!hall->sockets[place].revents)
                continue;
            if (admit(hall, place)) {
                guests[present++] = dismiss(hall, place);
                deadline = next_deadline();
            } else {
                close(dismiss(hall, place));
            }
        }
        if (hall->sockets[0].revents)
            KN_TRY(invite(hall));
    }
    return MPI_SUCCESS;
}

int kn_meeting_host(uint64_t step, int *guests, int count)
{
    struct kn_ports ports;
    KN_TRY(find_allowed_ports(&ports));
    struct hall hall = {.terms.step = step, .capacity = count + MOST_STRANGERS};
    int listener = -1;
    for (int turn = 0; turn < PORTS_TO_TRY && listener < 0; turn++) {
        hall.terms.port = port_to_try(&ports, step, turn);
        listener = kn_port_listen(NULL, (int)hall.terms.port);
    }
    if (listener < 0)
        return kn_fail(MPI_ERR_OTHER, "port %d and those before it cannot be used: %s",
                       (int)hall.terms.port, kn_error_text(errno));
    kn_random(hall.secret, sizeof hall.secret);
    hall.sockets = kn_allocate(hall.capacity + 1, sizeof *hall.sockets);
    hall.nonces = kn_allocate(hall.capacity + 1, sizeof *hall.nonces);
    hall.sockets[0] = (struct pollfd){.fd = listener, .events = POLLIN};
    int result = receive_guests(&hall, guests, count);
    while (hall.invited)
        close(dismiss(&hall, hall.invited));
    close(listener);
    free(hall.sockets);
    free(hall.nonces);
    return result;
}

enum visit { ADMITTED, NOT_THERE, LOCKED_OUT };

static enum visit visit(int fd, struct terms terms, struct kn_reason *why)
{
    struct invitation invitation;
    uint8_t secret[KN_KEY_BYTES];
    kn_decline(why, "what listens on port %d is not of this step", (int)terms.port);
    if (!kn_stream_read(fd, &invitation, sizeof invitation, kn_running_time() + PATIENCE) ||
        invitation.step != terms.step)
        return NOT_THERE;
    if (!kn_seal_open(&invitation.seal, secret, why))
        return LOCKED_OUT;
    terms.host_nonce = invitation.nonce;
    kn_random(&terms.guest_nonce, sizeof terms.guest_nonce);
    struct signature signature = {terms.guest_nonce, kn_prove(secret, &terms, sizeof terms)};
    terms.is_from_host = true;
    struct kn_proof proof;
    /* The host counts this node as present once it reads the signature, so haste would be wrong. */
    return kn_stream_write(fd, &signature, sizeof signature, next_deadline()) &&
                   kn_stream_read(fd, &proof, sizeof proof, next_deadline()) &&
                   kn_proofs_match(proof, kn_prove(secret, &terms, sizeof terms))
               ? ADMITTED
               : NOT_THERE;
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

int kn_meeting_attend(uint64_t step, const char *node, int *fd)
{
    struct kn_ports ports;
    KN_TRY(find_allowed_ports(&ports));
    char address[NI_MAXHOST], port[16];
    find_address(node, address);
    /* The first port is the likely one, and so its failure is the one to report. */
    struct kn_reason why, why_else;
    /* A node that refuses a connection can be reached, and its tasks are only late. */
    bool is_reachable = false;
    int64_t began = kn_running_time(), locked_out_at = 0;
    for (int turn = 0;; turn = (turn + 1) % PORTS_TO_TRY) {
        struct terms terms = {.step = step, .port = port_to_try(&ports, step, turn)};
        snprintf(port, sizeof port, "%d", (int)terms.port);
        *fd = kn_stream_dial(address, port, PATIENCE, turn ? &why_else : &why);
        is_reachable |= *fd >= 0 || errno == ECONNREFUSED;
        enum visit outcome = *fd < 0 ? NOT_THERE : visit(*fd, terms, turn ? &why_else : &why);
        if (outcome == ADMITTED)
            return MPI_SUCCESS;
        *fd = kn_discard_socket(*fd);
        int64_t now = kn_running_time();
        /* A shared file system may take a moment to show a new file. */
        if (outcome == LOCKED_OUT && now - (locked_out_at = locked_out_at ?: now) >= PATIENCE) {
            kn_meeting_has_refused = true;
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
