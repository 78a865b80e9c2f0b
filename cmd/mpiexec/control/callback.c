#include "control/callback.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "transport/tcp/silence.h"
#include "wireup/ports.h"
#include "wireup/stream.h"

#define GOODBYE "\004\n"
/* As for ssh. */
#define TIME_TO_CONNECT (20 * KN_SECOND)
enum { GREETING_SECONDS = 5, ATTEMPTS = 3 };

enum role { AGENT, PARENT };

struct greeting {
    uint64_t challenge[2];
    struct kn_proof proof;
};

static struct kn_proof prove(const char *secret, uint64_t ticket, const struct greeting *greeting,
                             enum role role)
{
    uint8_t key[KN_KEY_BYTES] = {0};
    for (size_t i = 0; secret[i]; i++)
        key[i % sizeof key] ^= (uint8_t)secret[i];
    const uint64_t message[] = {role, ticket, greeting->challenge[0], greeting->challenge[1]};
    return kn_prove(key, message, sizeof message);
}

const char *kn_callback_new_secret(void)
{
    unsigned char *secret = kn_pool_alloc(KN_KEY_BYTES + 1, 1);
    kn_random(secret, KN_KEY_BYTES);
    for (size_t i = 0; i < KN_KEY_BYTES; i++)
        secret[i] =
            "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/"[secret[i] % 64];
    return (const char *)secret;
}

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

static void check_silence(struct kn_timer *timer)
{
    struct kn_silence_watch *watch = KN_CONTAINER(timer, struct kn_silence_watch, timer);
    if (!watch->reader->open)
        return;
    watch->has_expired = kn_tcp_is_silent(watch->reader->watch.fd);
    if (watch->has_expired)
        kn_reader_close(watch->reader);
    else
        kn_timer_start(timer, kn_tcp_silence_check_interval(), check_silence);
}

void kn_callback_watch_silence(struct kn_silence_watch *watch, struct kn_reader *reader)
{
    watch->reader = reader;
    kn_tcp_enable_keepalive(reader->watch.fd);
    kn_timer_start(&watch->timer, kn_tcp_silence_check_interval(), check_silence);
}

static struct kn_callback *admit(const struct kn_callback_listener *listener, int socket)
{
    struct greeting greeting;
    if (recv(socket, &greeting, sizeof greeting, 0) != sizeof greeting)
        return NULL;
    struct kn_callback *caller = listener->expected;
    while (caller && !kn_proofs_match(greeting.proof,
                                      prove(caller->secret, caller->ticket, &greeting, AGENT)))
        caller = caller->next;
    if (!caller)
        return NULL;
    struct kn_proof proof = prove(caller->secret, caller->ticket, &greeting, PARENT);
    return send(socket, &proof, sizeof proof, MSG_NOSIGNAL) == sizeof proof ? caller : NULL;
}

static void accept_agent(struct kn_watch *watch)
{
    struct kn_callback_listener *listener = KN_CONTAINER(watch, struct kn_callback_listener, watch);
    int socket = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 && errno != EMFILE)
        return;
    struct kn_callback *caller = admit(listener, kn_must(socket, "accept an agent's connection"));
    if (!caller) {
        close(socket);
        return;
    }
    kn_callback_cancel(listener, caller);
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    caller->connected(caller, socket);
}

static bool open_listener(struct kn_callback_listener *listener, struct kn_reason *why)
{
    struct kn_ports ports;
    if (!kn_ports_allowed(&ports, why))
        return false;
    int fd = -1;
    for (int i = 0; fd < 0 && i < ports.count; i++)
        fd = kn_port_listen(NULL, ports.first + i);
    if (fd < 0)
        return kn_decline(why, "no port%s is free for its agent to connect to: %s",
                          ports.first ? " of KOINE_TCP_PORTS" : "", strerror(errno));
    /* The kernel keeps a connection until its greeting is there, so a silent one costs nothing. */
    set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, GREETING_SECONDS);
    struct sockaddr_in6 address = {0};
    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    *listener = (struct kn_callback_listener){.watch = {.fd = fd, .ready = accept_agent},
                                              .port = ntohs(address.sin6_port),
                                              .has_ranks_port = ports.first};
    kn_monitor_start(&listener->watch);
    return true;
}

bool kn_callback_expect(struct kn_callback_listener *listener, struct kn_callback *callback,
                        struct kn_reason *why)
{
    if (!listener->expected && !open_listener(listener, why))
        return false;
    kn_random(&callback->ticket, sizeof callback->ticket);
    callback->next = listener->expected;
    listener->expected = callback;
    return true;
}

void kn_callback_cancel(struct kn_callback_listener *listener, struct kn_callback *callback)
{
    struct kn_callback **place = &listener->expected;
    while (*place && *place != callback)
        place = &(*place)->next;
    if (!*place)
        return;
    *place = callback->next;
    if (listener->expected)
        return;
    kn_monitor_stop(&listener->watch);
    close(listener->watch.fd);
    listener->has_ranks_port = false;
}

struct kn_words kn_callback_arguments(const struct kn_callback_listener *listener,
                                      const struct kn_callback *callback, const char *own_host,
                                      const char *source)
{
    return kn_words_split(kn_pool_format(KN_CALLBACK_FLAG " %s %d %" PRIx64 " %s", own_host,
                                         listener->port, callback->ticket, source),
                          " ");
}

static const char *take_secret(const char *source)
{
    if (strcmp(source, KN_FROM_STDIN) == 0) {
        char *secret = kn_pool_alloc(KN_KEY_BYTES + 1, 1);
        int64_t deadline = kn_running_time() + TIME_TO_CONNECT;
        for (size_t i = 0; i < KN_KEY_BYTES; i++)
            if (!kn_stream_wait(STDIN_FILENO, POLLIN, deadline) ||
                read(STDIN_FILENO, secret + i, 1) != 1)
                kn_die("the launcher has not passed standard input on to the agent");
        return secret;
    }
    if (!kn_env(source))
        kn_die("the launcher has not given the agent %s", source);
    const char *secret = kn_pool_copy(kn_env(source));
    unsetenv(KN_SECRET_VARIABLE);
    return secret;
}

int kn_callback_connect(char **arguments)
{
    const char *host = arguments[0], *port = arguments[1], *secret = take_secret(arguments[3]);
    uint64_t ticket = strtoull(arguments[2], NULL, 16);
    /* A parent whose queue of connections is full may take one before its greeting, and drop it. */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct kn_reason why;
        int socket = kn_stream_connect(host, port, TIME_TO_CONNECT, &why);
        if (socket < 0)
            kn_die("the agent cannot reach mpiexec: %s", why.text);
        struct greeting greeting;
        kn_random(greeting.challenge, sizeof greeting.challenge);
        greeting.proof = prove(secret, ticket, &greeting, AGENT);
        struct kn_proof answer;
        int64_t deadline = kn_running_time() + kn_setting_duration(KOINE_START_TIME);
        if (kn_stream_write(socket, &greeting, sizeof greeting, deadline) &&
            kn_stream_read(socket, &answer, sizeof answer, deadline) &&
            kn_proofs_match(answer, prove(secret, ticket, &greeting, PARENT)))
            return socket;
        close(socket);
    }
    kn_die("port %s of %s has not proved that it belongs to this job", port, host);
}

void kn_callback_say_goodbye(int socket)
{
    if (socket < 0 || !kn_stream_write(socket, GOODBYE, strlen(GOODBYE), KN_NEVER))
        return;
    /* An order that met a closed socket would make the kernel drop the reports that still wait. */
    shutdown(socket, SHUT_WR);
    for (char orders[4096]; !kn_tcp_is_silent(socket);)
        if (kn_stream_read_some(socket, orders, sizeof orders, kn_running_time() + KN_SECOND) < 0 &&
            errno != ETIMEDOUT)
            return;
}

bool kn_callback_is_goodbye(struct kn_view line)
{
    return line.size == strlen(GOODBYE) && memcmp(line.data, GOODBYE, line.size) == 0;
}
