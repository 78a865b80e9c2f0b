/* The life of links: connecting, sleeping, failing and closing. */
#include "transport/fabric/link.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "node/sleep.h"
#include "transport/fabric/offer.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/proof.h"
#include "wireup/stream.h"

enum { POLLS_PER_LOOK = 1024 };

/* A frame carries the low 32 bits of its number. Counts start just short of their wrap, so that
 * every job tries it. */
#define FIRST_FRAME (UINT32_MAX - 20)
#define FIRST_LOAN (UINT32_MAX - 2)

/* Sleeps that no descriptor is sure to end last an eighth of the wait so far, within these. */
#define SHORTEST_SLEEP (20 * KN_MICROSECOND)
#define LONGEST_SLEEP KN_MILLISECOND

bool kn_fabrics_are_closing;

/* Links that have not answered yet, oldest first. */
static struct kn_list silent;
static bool was_refused;
/* 0 while things happen. */
static int64_t idle_since;
static uint64_t stamp;

/* The launcher, or the rank that failed first, gets a second to give the real cause. */
static struct {
    int64_t time;
    struct kn_reason why;
} doom;

uint64_t kn_fabric_stamp(void)
{
    if (kn_unlikely(!stamp))
        stamp = kn_prove(kn_job.key, "fabric", 6).words[0];
    return stamp;
}

struct kn_fabric_link *kn_fabric_link_to(struct kn_fabric *fabric, int proc)
{
    struct kn_fabric_link *link = kn_map_get(&fabric->links, proc);
    if (kn_likely(link))
        return link;
    link = KN_NEW(struct kn_fabric_link);
    link->fabric = fabric;
    link->proc = proc;
    link->frames_sent = link->frames_taken = FIRST_FRAME;
    link->loans_returned = link->loans_read = FIRST_LOAN;
    kn_map_put(&fabric->links, proc, link);
    kn_list_append(&fabric->all_links, &link->known);
    return link;
}

void kn_fabric_connect(struct kn_peer *peer)
{
    struct kn_fabric_link *link =
        kn_fabric_link_to(KN_CONTAINER(peer->transport, struct kn_fabric, transport), peer->proc);
    link->peer = peer;
    peer->link = link;
}

void kn_fabric_link_connect(struct kn_fabric_link *link)
{
    if (link->is_connected)
        return;
    link->is_connected = true;
    link->connected_at = kn_running_time();
    kn_list_append(&silent, &link->silent);
    void *address = kn_offer_fetch_address(link->fabric, link->proc);
    link->fabric->driver->connect(link, address);
    free(address);
}

void kn_fabric_link_answered(struct kn_fabric_link *link)
{
    link->has_answered = true;
    kn_list_remove(&silent, &link->silent);
}

void kn_fabric_fail(const char *format, ...)
{
    if (doom.time)
        return;
    /* A peer that has finalized looks dead. If that is all, this process is about to finish too. */
    doom.time = kn_running_time() + (kn_transports_closing ? 10 : 1) * KN_SECOND;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(doom.why.text, sizeof doom.why.text, format, arguments);
    va_end(arguments);
}

void kn_fabric_link_fail(struct kn_fabric_link *link, const char *problem)
{
    link->said_goodbye = link->heard_goodbye = true;
    if (!kn_supervisor_knows_rank_rests(link->proc))
        kn_fabric_fail("rank %d cannot be reached over %s: %s", link->proc,
                       link->fabric->transport.name, problem);
}

enum kn_takeoff kn_flight_settle(struct kn_flight *flight, enum kn_takeoff takeoff)
{
    if (takeoff != KN_TAKEN)
        kn_flight_give_back(flight);
    was_refused |= takeoff == KN_NO_ROOM;
    /* A thread that sleeps must learn to look after it. */
    if (kn_flights_out)
        kn_control_block_wake(kn_own_control_block, KN_ASLEEP);
    return takeoff;
}

/* Silence is no proof of a fault, since the peer's library answers only when it is polled. */
static void look_at_clock(int64_t now)
{
    static bool has_warned;
    if (kn_fabrics_are_closing)
        return;
    if (doom.time && now >= doom.time)
        kn_fatal("%s", doom.why.text);
    kn_fabric_watches_tend(now);
    if (!silent.first || has_warned)
        return;
    struct kn_fabric_link *link = KN_CONTAINER(silent.first, struct kn_fabric_link, silent);
    if (!link->peer || now - link->connected_at < kn_setting_duration(KOINE_CONNECT_TIME))
        return;
    has_warned = true;
    kn_warn("rank %d has not answered over %s within KOINE_CONNECT_TIME; if that network is at "
            "fault, set KOINE_TRANSPORTS=shm,tcp",
            link->proc, link->fabric->transport.name);
}

bool kn_fabric_finish_poll(bool happened)
{
    static unsigned polls;
    if (kn_unlikely(kn_fabric_attention.first))
        happened |= kn_fabric_attend();
    if (happened)
        idle_since = 0;
    else if (kn_unlikely(++polls % POLLS_PER_LOOK == 0))
        look_at_clock(kn_running_time());
    return happened;
}

void kn_fabric_limit_sleep(const struct kn_fabric *fabric, bool has_descriptor, int64_t *timeout)
{
    int64_t now = kn_running_time();
    look_at_clock(now);
    idle_since = idle_since ?: now;
    if (has_descriptor && !kn_flights_out && !kn_fabric_attention.first && !was_refused &&
        !doom.time)
        return;
    was_refused = false;
    /* A library that emulates remote access serves it unseen. */
    int64_t patience = fabric->exposures && !has_descriptor ? 0 : (now - idle_since) / 8;
    patience = KN_MAX(KN_MIN(patience, LONGEST_SLEEP), SHORTEST_SLEEP);
    *timeout = KN_MIN(*timeout, patience);
}

bool kn_fabrics_are_flushed(void)
{
    return kn_flights_out == kn_pledges_out && !kn_fabric_attention.first;
}

/* Whether the step is true of every link. */
static bool for_all_links(bool (*step)(struct kn_fabric_link *link))
{
    bool all = true;
    for (int i = 0; i < KN_FABRICS; i++)
        KN_LIST_FOR_EACH (item, &kn_fabrics[i]->all_links)
            all &= step(KN_CONTAINER(item, struct kn_fabric_link, known));
    return all;
}

static void poll_until(bool (*step)(struct kn_fabric_link *link), int64_t patience)
{
    int64_t start = kn_running_time();
    for (int64_t waited = 0; !for_all_links(step) && waited < patience;
         waited = kn_running_time() - start) {
        bool happened = false;
        for (int i = 0; i < KN_FABRICS; i++)
            happened |= kn_fabrics[i]->is_open && kn_fabrics[i]->transport.poll();
        struct timespec pause = kn_timespec(KN_MIN(waited / 8, LONGEST_SLEEP));
        if (!happened)
            nanosleep(&pause, NULL);
    }
}

/* A library delivers only while it is polled at both ends, so each waits for the other's word. */
static bool part(struct kn_fabric_link *link)
{
    kn_pledges_drop(link);
    bool is_mutual = link->frames_sent != FIRST_FRAME || link->frames_taken != FIRST_FRAME ||
                     link->heard_goodbye || link->heard_ping || link->pongs;
    /* An unanswered ping may have come too late for the peer. */
    if ((is_mutual || link->said_ping) && !link->said_goodbye)
        link->said_goodbye = kn_fabric_signal(link, KN_FRAME_GOODBYE, 0);
    return !is_mutual || (link->said_goodbye && link->heard_goodbye);
}

static bool disconnect(struct kn_fabric_link *link)
{
    const struct kn_driver *driver = link->fabric->driver;
    if (!link->flights && link->is_connected && driver->disconnect) {
        struct kn_flight *flight = kn_flight_take(link, true);
        if (!flight)
            return false;
        link->is_connected = false;
        driver->disconnect(flight);
    }
    return !link->flights;
}

void kn_fabrics_close(void)
{
    if (kn_fabrics_are_closing)
        return;
    kn_fabrics_are_closing = true;
    poll_until(part, kn_setting_duration(KOINE_CONNECT_TIME));
    /* A peer that has all it needs may be gone before it acknowledges that. */
    poll_until(disconnect, KN_SECOND);
    for (int i = 0; i < KN_FABRICS; i++) {
        if (kn_fabrics[i]->is_open)
            kn_fabrics[i]->driver->close();
        kn_fabrics[i]->is_open = false;
    }
}
