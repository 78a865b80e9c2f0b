#include "transport/tcp/dial.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/fabric/offer.h"
#include "transport/tcp/call.h"
#include "transport/tcp/directory.h"
#include "transport/tcp/silence.h"
#include "wireup/stream.h"

/* The head start of an address that has not connected, and of one that has. The second is no sign
 * of a bad path: a peer answers only while it is in MPI, and so has no deadline. */
#define SILENT_HEAD_START (250 * KN_MILLISECOND)
#define CONNECTED_HEAD_START (2 * KN_SECOND)

/* A peer beset by strangers may hang up on a call before it has heard it. And a host counts as
 * unreachable once three seconds of ARP requests are lost. */
enum { MOST_REDIALS = 8 };

struct attempt {
    struct kn_tcp_call call;
    struct kn_tcp_dial *dial;
    int address, error, redials;
    int64_t started;
};

struct kn_tcp_dial {
    struct kn_link among_dials;
    struct kn_tcp_link *link;
    struct kn_tcp_host *host;
    uint16_t port;
    int first_address, started;
    struct attempt attempts[];
};

static struct kn_list dials;

static void note_end(struct kn_tcp_call *call, int error)
{
    struct attempt *attempt = KN_CONTAINER(call, struct attempt, call);
    attempt->error = error;
    if (!error)
        attempt->dial->host->favourite = attempt->address;
}

static void place(struct attempt *attempt, int64_t now)
{
    const struct kn_tcp_dial *dial = attempt->dial;
    union kn_tcp_endpoint to =
        kn_tcp_endpoint_of(&dial->host->addresses.list[attempt->address], dial->port);
    attempt->started = now;
    attempt->error = 0;
    kn_tcp_call_place(&attempt->call, dial->link, &to);
}

static void start_attempt(struct kn_tcp_dial *dial, int64_t now)
{
    /* The favourite goes first, and the others keep their order. */
    int turn = dial->started++;
    dial->attempts[turn] = (struct attempt){.call.on_end = note_end,
                                            .dial = dial,
                                            .address = turn ? turn - (turn <= dial->first_address)
                                                            : dial->first_address};
    place(&dial->attempts[turn], now);
}

static const char *outcome(const struct attempt *attempt)
{
    if (attempt->error == ETIMEDOUT && attempt->call.is_connected)
        return "it connected, and then answered nothing within KOINE_SILENCE_TIME";
    if (attempt->error == ETIMEDOUT)
        return "no answer within KOINE_CONNECT_TIME; a firewall may drop it";
    if (attempt->error == ECONNREFUSED)
        return "refused, so that rank has died or a firewall rejects it";
    if (attempt->error == EKEYREJECTED || attempt->error == ECONNRESET)
        return "what listens there is not of this job";
    return kn_error_text(attempt->error);
}

static void give_up(struct kn_tcp_dial *dial)
{
    char tried[2700] = "", text[INET6_ADDRSTRLEN];
    const struct kn_tcp_addresses *addresses = &dial->host->addresses;
    int error = EHOSTUNREACH;
    for (int i = 0; i < addresses->count; i++) {
        const struct attempt *attempt = i < dial->started ? &dial->attempts[i] : NULL;
        if (attempt && attempt->error == ECONNREFUSED)
            error = ECONNREFUSED;
        snprintf(tried + strlen(tried), sizeof tried - strlen(tried), "%s %s (%s)", i ? "," : "",
                 kn_tcp_address_text(&addresses->list[attempt ? attempt->address : i], text),
                 attempt ? outcome(attempt) : "skipped, as this node has it too");
    }
    kn_tcp_link_fail(
        dial->link, error,
        "cannot be reached on TCP port %d. Tried%s. Unless that rank has died, "
        "choose a network with KOINE_TCP_INTERFACES, or open ports with KOINE_TCP_PORTS",
        dial->port, tried);
    kn_tcp_dial_stop(dial->link);
}

/* Returns the attempt's deadline, or KN_NEVER. */
static int64_t tend_attempt(struct attempt *attempt, int64_t now)
{
    bool may_pass = attempt->error == ECONNRESET || attempt->error == EHOSTUNREACH;
    if (may_pass && attempt->redials++ < MOST_REDIALS)
        place(attempt, now);
    if (!attempt->error && attempt->call.is_connected &&
        kn_tcp_is_silent(attempt->call.socket.fd)) {
        kn_tcp_reset_on_close(attempt->call.socket.fd);
        kn_tcp_shut(&attempt->call.socket);
        attempt->error = ETIMEDOUT;
    }
    if (attempt->error || attempt->call.is_connected)
        return KN_NEVER;
    int64_t deadline = attempt->started + kn_setting_duration(KOINE_CONNECT_TIME);
    if (now < deadline)
        return deadline;
    /* It may have connected while this process was busy outside MPI. */
    attempt->call.socket.on_ready(&attempt->call.socket);
    if (!attempt->call.is_connected && !attempt->error) {
        kn_tcp_shut(&attempt->call.socket);
        attempt->error = ETIMEDOUT;
    }
    return KN_NEVER;
}

static int64_t next_attempt_time(const struct kn_tcp_dial *dial)
{
    if (dial->started == dial->host->usable)
        return KN_NEVER;
    const struct attempt *last = dial->started ? &dial->attempts[dial->started - 1] : NULL;
    if (!last || last->error)
        return 0;
    return last->started + (last->call.is_connected ? CONNECTED_HEAD_START : SILENT_HEAD_START);
}

/* Returns when it next needs tending. */
static int64_t tend(struct kn_tcp_dial *dial, int64_t now)
{
    int64_t next = KN_NEVER;
    bool has_hope = false;
    for (int i = 0; i < dial->started || next_attempt_time(dial) <= now; i++) {
        if (i == dial->started)
            start_attempt(dial, now);
        int64_t deadline = tend_attempt(&dial->attempts[i], now);
        next = KN_MIN(next, deadline);
        has_hope |= !dial->attempts[i].error;
    }
    if (has_hope)
        return KN_MIN(next, next_attempt_time(dial));
    give_up(dial);
    return now;
}

void kn_tcp_dial_start(struct kn_tcp_link *link)
{
    struct kn_tcp_host *host;
    uint16_t port;
    if (kn_tcp_look_up(link->peer->proc, &host, &port) != MPI_SUCCESS) {
        kn_tcp_link_fail(link, ENOENT, "has no known TCP address: %s", kn_fault());
        return;
    }
    link->dial = kn_allocate(1, sizeof *link->dial + host->usable * sizeof(struct attempt));
    *link->dial = (struct kn_tcp_dial){
        .link = link, .host = host, .port = port, .first_address = host->favourite};
    kn_list_append(&dials, &link->dial->among_dials);
    tend(link->dial, kn_running_time());
}

void kn_tcp_dial_stop(struct kn_tcp_link *link)
{
    struct kn_tcp_dial *dial = link->dial;
    if (!dial)
        return;
    for (int i = 0; i < dial->started; i++)
        kn_tcp_shut(&dial->attempts[i].call.socket);
    kn_list_remove(&dials, &dial->among_dials);
    free(dial);
    link->dial = NULL;
}

void kn_tcp_dials_stop(void)
{
    KN_LIST_FOR_EACH (item, &dials)
        kn_tcp_dial_stop(KN_CONTAINER(item, struct kn_tcp_dial, among_dials)->link);
}

/* A launcher may let a job outlive a dead rank, and is slow to notice a lost node. So the first
 * rank of each node watches the next node's through a link. A short job never needs one. */
static void watch_next_node(int64_t now)
{
    static int64_t due;
    if (kn_job.nodes == 1 || kn_job.local_rank != 0)
        return;
    due = due ?: now + KN_SECOND;
    if (now >= due) {
        due = KN_NEVER;
        int next = kn_job_first_rank_of((kn_job.node + 1) % kn_job.nodes);
        /* TCP may have been left out, and opened later for another job. */
        if (kn_offer_has_tcp(kn_job.rank) && kn_offer_has_tcp(next))
            kn_tcp_link_need(kn_tcp_link_to(next));
    }
}

int64_t kn_tcp_run_timers(void)
{
    int64_t now = kn_running_time(), next = KN_NEVER;
    watch_next_node(now);
    kn_tcp_links_check(now);
    KN_LIST_FOR_EACH (item, &dials) {
        int64_t due = tend(KN_CONTAINER(item, struct kn_tcp_dial, among_dials), now);
        next = KN_MIN(next, due);
    }
    int64_t doom = kn_tcp_check_doom(now);
    return KN_MIN(next, doom) - now;
}
