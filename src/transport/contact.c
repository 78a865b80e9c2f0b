/* Both ends go through the same candidates in the same order: the expected one, the other fabrics,
 * and TCP. An offer names those that its sender has given up, and introduces it on the next. Each
 * end gives up what the other has, so they come to the same one.
 *
 * A process that is stopped or very busy is silent too. So the time limit for a greeting starts
 * only once the peer's offer has shown that it is looking. */
#include "transport/contact.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "endpoint/task.h"
#include "transport/capabilities.h"
#include "transport/dead_paths.h"
#include "transport/foreign.h"
#include "transport/peer.h"
#include "transport/tcp/offers.h"
#include "wireup/failed.h"
#include "wireup/stream.h"

/* A rank that computes answers within two ticks of its progress thread, and at once to TCP. */
#define TIME_BEFORE_ASKING KN_SECOND
/* One lost ARP request costs a second. */
#define SHORTEST_LIMIT (2 * KN_SECOND)
#define TIME_BEFORE_RETRY (100 * KN_MILLISECOND)

enum { BUFFERED_BYTES = 128 << 10, BYTES_PER_PACKET = 128, TCP = KN_PLACE_OF_tcp };

/* The address follows it. */
struct __attribute__((packed)) offer {
    /* Bits, by place. */
    uint8_t given_up;
    /* Whether its sender is settled on `place`. */
    bool is_final;
    /* A library's two ends must handle failures alike. */
    bool tolerates_failures;
    uint8_t place;
    struct kn_capability capability;
    uint64_t job_tag;
    int32_t number;
};

struct contact {
    struct kn_peer *peer;
    struct kn_task task;
    size_t buffered;
    int expected;

    /* On another endpoint than 0: its link in endpoint 0's contact, and what that has chosen. */
    struct kn_link link;
    const struct kn_transport *chosen;

    /* On endpoint 0. */
    struct kn_list followers;
    unsigned given_up;
    /* The candidate, and whether it has been greeted and offered. */
    int place;
    bool has_greeted, has_offered;
    /* Whether offers are exchanged, which a greeting that is answered soon makes needless. */
    bool negotiates;
    /* A failure of TCP may settle the peer from within a step. */
    bool is_advancing;
    int64_t started, offer_time, due;
    /* The peer's latest, or NULL. */
    struct offer *offer;
    size_t offer_bytes;
    /* The library's error on this candidate, or NULL. */
    char *problem;
};

/* Those of endpoint 0. */
static struct kn_list contacts;
/* When a greeting was last answered. While they are, the network is only busy. */
static int64_t last_proof;

static bool takes_nothing(struct kn_peer *peer, const struct kn_header *header,
                          const struct kn_data *data)
{
    return false;
}

static bool pushes_nothing(struct kn_peer *peer, struct kn_pending_send *pending)
{
    return false;
}

/* Its last packets over a fabric would have settled it. */
static void fail_unsettled(struct kn_peer *peer, const char *text)
{
    kn_contact_settle(peer, &kn_transport_tcp);
    peer->transport->fail(peer, text);
}

static const struct kn_transport unsettled = {.name = "none",
                                              .eager_limit = 64 << 10,
                                              .try_send = takes_nothing,
                                              .push = pushes_nothing,
                                              .fail = fail_unsettled};

static const struct kn_greeter *greeter_at(int place)
{
    return kn_candidates[place]->greeter;
}

static bool is_foreign(int proc)
{
    return proc >= kn_job.size;
}

bool kn_contact_is_needed(int proc, const struct kn_transport *expected)
{
    if (is_foreign(proc))
        return kn_fabrics_may_open();
    return proc != kn_job.rank && greeter_at(kn_transport_place(expected)) &&
           kn_capabilities_include(kn_job.rank, &kn_transport_tcp) &&
           kn_capabilities_include(proc, &kn_transport_tcp);
}

bool kn_contact_buffers(struct kn_peer *peer, const struct kn_header *header)
{
    struct contact *contact = peer->link;
    size_t bytes = kn_header_length(header) + BYTES_PER_PACKET;
    /* Nothing waits for the backlog after the last barrier. */
    if (kn_transports_closing || contact->buffered + bytes > BUFFERED_BYTES)
        return false;
    contact->buffered += bytes;
    return true;
}

static bool adopt_choice(struct kn_task *task)
{
    struct contact *contact = KN_CONTAINER(task, struct contact, task);
    kn_contact_settle(contact->peer, contact->chosen);
    free(contact);
    return true;
}

static void tell_follower(struct contact *follower, const struct kn_transport *transport)
{
    follower->chosen = transport;
    follower->task.run = adopt_choice;
    kn_task_post(follower->peer->endpoint, &follower->task);
}

/* It runs on endpoint 0, and touches nothing that the follower's own endpoint does. */
static bool follow(struct kn_task *task)
{
    struct contact *follower = KN_CONTAINER(task, struct contact, task);
    struct kn_peer *leader = kn_peer_find(follower->peer->proc);
    if (leader->is_unsettled)
        kn_list_append(&((struct contact *)leader->link)->followers, &follower->link);
    else
        tell_follower(follower, leader->transport == &kn_transport_null ? &kn_transport_tcp
                                                                        : leader->transport);
    return true;
}

/* False if the greeting has been answered in part, so that only the peer may give it up. */
static bool give_up(struct contact *contact, int place, bool peer_has)
{
    const struct kn_transport *transport = kn_transport_candidate(place);
    if (kn_transport_is_open(place) &&
        !greeter_at(place)->withdraw(transport, contact->peer->proc, peer_has))
        return false;
    contact->given_up |= 1U << place;
    contact->negotiates = true;
    return true;
}

static void give_up_what_peer_has(struct contact *contact, unsigned places)
{
    int proc = contact->peer->proc;
    for (int place = 0; place < TCP; place++) {
        if (!((places & ~contact->given_up) >> place & 1) || !greeter_at(place))
            continue;
        give_up(contact, place, true);
        if (place == contact->expected && contact->offer && contact->offer->given_up >> place & 1)
            kn_path_note_dead(place, proc, place == contact->place ? contact->problem : NULL);
    }
}

static void free_contact(struct contact *contact)
{
    free(contact->offer);
    free(contact->problem);
    free(contact);
}

static void end_contact(struct contact *contact, const struct kn_transport *transport)
{
    /* Its packets may have come with its last offer. */
    if (transport == &kn_transport_tcp)
        give_up_what_peer_has(contact, ~0U);
    kn_list_remove(&contacts, &contact->link);
    kn_task_remove(kn_endpoints, &contact->task);
    kn_endpoint_add_work(kn_endpoints, -1);
    kn_endpoints->activity.packets_received++;
    KN_LIST_FOR_EACH (item, &contact->followers)
        tell_follower(KN_CONTAINER(item, struct contact, link), transport);
    if (transport != &kn_transport_tcp) {
        last_proof = kn_running_time();
        kn_path_note_working(kn_transport_place(transport));
    }
    if (!contact->is_advancing)
        free_contact(contact);
}

void kn_contact_settle(struct kn_peer *peer, const struct kn_transport *transport)
{
    if (!peer->is_unsettled)
        return;
    if (peer->endpoint == kn_endpoints)
        end_contact(peer->link, transport);
    peer->is_unsettled = false;
    peer->transport = transport;
    transport->connect(peer);
    kn_peer_has_settled(peer);
}

static bool send_offer(int proc, int place, unsigned given_up, bool is_final)
{
    struct offer offer = {.given_up = given_up,
                          .is_final = is_final,
                          .tolerates_failures = kn_job.tolerates_failures,
                          .place = place};
    struct kn_introduction own = {0};
    if (place != TCP) {
        greeter_at(place)->introduce(kn_transport_candidate(place), proc, &own);
        offer.capability = *kn_capabilities_own(place);
    }
    offer.job_tag = own.job_tag;
    offer.number = own.number;
    char *bytes = kn_allocate(1, sizeof offer + own.address_bytes);
    memcpy(bytes, &offer, sizeof offer);
    if (own.address_bytes)
        memcpy(bytes + sizeof offer, own.address, own.address_bytes);
    bool is_sent = kn_tcp_send_offer(proc, bytes, sizeof offer + own.address_bytes);
    free(bytes);
    return is_sent;
}

static bool can_use(struct contact *contact, int place)
{
    int proc = contact->peer->proc;
    /* A job on one node loads no library for a process beside it. */
    bool is_needed = !is_foreign(proc) || !kn_tcp_is_on_this_host(proc);
    return !kn_path_is_known_dead(place, proc) && kn_fabric_open_late(place, is_needed);
}

static int next_candidate(struct contact *contact)
{
    for (int turn = -1; turn < TCP; turn++) {
        int place = turn < 0 ? contact->expected : turn;
        if (greeter_at(place) && !(contact->given_up >> place & 1) &&
            (place == contact->place || can_use(contact, place) || !give_up(contact, place, false)))
            return place;
    }
    return TCP;
}

static void move_on(struct contact *contact, int64_t now)
{
    int place = next_candidate(contact);
    if (place == contact->place)
        return;
    contact->place = place;
    contact->has_greeted = contact->has_offered = false;
    contact->started = now;
    contact->offer_time = 0;
    free(contact->problem);
    contact->problem = NULL;
}

/* Says whether the path is proved. */
static bool greet(struct contact *contact, const struct offer *offer)
{
    const struct kn_transport *transport = kn_transport_candidate(contact->place);
    contact->has_greeted = true;
    if (!offer)
        return greeter_at(contact->place)->greet(transport, contact->peer->proc, NULL);
    struct kn_introduction theirs = {offer->job_tag, offer->number,
                                     contact->offer_bytes - sizeof *offer, offer + 1};
    return greeter_at(contact->place)->greet(transport, contact->peer->proc, &theirs) ||
           offer->is_final;
}

/* When a wait that began at `since` ends. */
static int64_t deadline(int64_t since, int64_t span)
{
    int64_t latest = since + kn_setting_duration(KOINE_CONNECT_TIME);
    return KN_MIN(KN_MAX(since, last_proof), latest) + span;
}

enum step { WAITS, MOVES_ON, SETTLES };

/* Both ends are looking, and the path is not proved. */
static enum step judge_silence(struct contact *contact, int64_t now)
{
    int64_t connect_time = kn_setting_duration(KOINE_CONNECT_TIME);
    contact->due =
        deadline(contact->offer_time,
                 kn_path_time_limit(contact->place, KN_MAX(connect_time / 10, SHORTEST_LIMIT)));
    if (now < contact->due && !contact->problem)
        return WAITS;
    if (give_up(contact, contact->place, false)) {
        kn_path_note_dead(contact->place, contact->peer->proc, contact->problem);
        return MOVES_ON;
    }
    /* If the peer has not given up by then it has heard too, and any fault is the fabric's to
     * report.
     */
    contact->due = contact->offer_time + 2 * connect_time;
    return now < contact->due ? WAITS : SETTLES;
}

static bool suits(const struct offer *offer)
{
    return offer->tolerates_failures == kn_job.tolerates_failures &&
           kn_capabilities_agree(kn_capabilities_own(offer->place), &offer->capability);
}

static enum step try_fabric(struct contact *contact, int64_t now)
{
    int place = contact->place, proc = contact->peer->proc;
    const struct offer *offer = contact->offer;
    if (offer && offer->place != place)
        offer = NULL;
    if (offer && !suits(offer) && give_up(contact, place, true))
        return MOVES_ON;
    bool is_published = place == contact->expected;
    bool is_new_offer = offer && (!contact->offer_time || offer->is_final);
    if ((is_new_offer || (is_published && !contact->has_greeted)) && greet(contact, offer))
        return SETTLES;
    if (is_new_offer)
        contact->offer_time = now;
    contact->due = deadline(contact->started, kn_path_time_limit(place, TIME_BEFORE_ASKING));
    contact->negotiates |= contact->offer || contact->problem || now >= contact->due;
    if (!contact->negotiates)
        return WAITS;
    contact->has_offered =
        contact->has_offered || send_offer(proc, place, contact->given_up, false);
    contact->due = contact->has_offered ? KN_NEVER : now + TIME_BEFORE_RETRY;
    if (!offer || !contact->has_offered)
        return WAITS;
    return judge_silence(contact, now);
}

static enum step try_tcp(struct contact *contact, int64_t now)
{
    contact->due = now + TIME_BEFORE_RETRY;
    return send_offer(contact->peer->proc, TCP, contact->given_up, true) ? SETTLES : WAITS;
}

/* An end stays on an unproved fabric where it cannot ask, or has long had no answer. */
void kn_contact_disagrees(int proc)
{
    kn_fatal(
        "this rank and rank %d%s have not agreed on a network: the fast one carries nothing, and "
        "TCP did not pass in both directions in time; set KOINE_TRANSPORTS=shm,tcp",
        kn_identity_of(proc).rank, is_foreign(proc) ? " of another job" : "");
}

static void take_steps(struct contact *contact)
{
    int proc = contact->peer->proc;
    int64_t now = kn_running_time();
    contact->due = KN_NEVER;
    if (kn_proc_has_failed(proc))
        return;
    if (kn_tcp_peer_has_closed(proc) || (contact->offer && contact->offer->place == TCP)) {
        kn_contact_settle(contact->peer, &kn_transport_tcp);
        return;
    }
    if (contact->offer && contact->offer->is_final &&
        contact->given_up >> contact->offer->place & 1)
        kn_contact_disagrees(proc);
    /* Its host's name comes with the connection. */
    if (is_foreign(proc) && !kn_tcp_connect_for_offers(proc))
        return;
    enum step step;
    do {
        give_up_what_peer_has(contact, contact->offer ? contact->offer->given_up : 0);
        move_on(contact, now);
        step = contact->place == TCP ? try_tcp(contact, now) : try_fabric(contact, now);
    } while (step == MOVES_ON);
    if (step == SETTLES)
        kn_contact_settle(contact->peer, kn_transport_candidate(contact->place));
}

static bool advance(struct kn_task *task)
{
    struct contact *contact = KN_CONTAINER(task, struct contact, task);
    contact->is_advancing = true;
    take_steps(contact);
    contact->is_advancing = false;
    if (!contact->peer->is_unsettled)
        free_contact(contact);
    return true;
}

void kn_contact_start(struct kn_peer *peer)
{
    struct contact *contact = KN_NEW(struct contact);
    *contact = (struct contact){.peer = peer,
                                .expected = kn_transport_place(peer->transport),
                                .place = -1,
                                .negotiates = is_foreign(peer->proc),
                                .due = KN_NEVER};
    peer->transport = &unsettled;
    peer->link = contact;
    peer->is_unsettled = true;
    if (peer->endpoint != kn_endpoints) {
        contact->task.run = follow;
        kn_task_post(kn_endpoints, &contact->task);
        return;
    }
    contact->task.run = advance;
    kn_list_append(&contacts, &contact->link);
    kn_endpoint_add_work(kn_endpoints, 1);
    /* It counts as a packet, so that a rank which waits for it is not taken to be deadlocked. */
    kn_endpoints->activity.packets_sent++;
    kn_task_add(kn_endpoints, &contact->task);
}

static struct contact *contact_with(int proc)
{
    struct kn_peer *peer = kn_peer_if_known(kn_endpoints, proc);
    return peer && peer->is_unsettled ? peer->link : NULL;
}

bool kn_contact_path_failed(int proc, const struct kn_transport *transport, const char *text)
{
    if (proc == kn_job.rank || !kn_contact_is_needed(proc, kn_transport_to(proc)))
        return false;
    struct kn_peer *peer = kn_peer_find(proc);
    struct contact *contact = contact_with(proc);
    if (!contact)
        return peer->transport != transport;
    if (contact->place == kn_transport_place(transport) && !contact->problem)
        contact->problem = kn_copy_string(text);
    kn_task_add(kn_endpoints, &contact->task);
    return true;
}

void kn_contact_offer_arrived(int proc, const void *offer, size_t bytes)
{
    struct kn_peer *peer = kn_peer_find(proc);
    struct contact *contact = contact_with(proc);
    if (bytes < sizeof(struct offer) || ((const struct offer *)offer)->place > TCP)
        return;
    if (contact) {
        free(contact->offer);
        contact->offer = memcpy(kn_allocate(1, bytes), offer, bytes);
        contact->offer_bytes = bytes;
        kn_task_add(kn_endpoints, &contact->task);
        return;
    }
    /* Over TCP, a packet in the backlog says as much, and an offer could cut into it. */
    bool packets_answer = peer->transport == &kn_transport_tcp && peer->backlog.first;
    if (!((const struct offer *)offer)->is_final && !packets_answer)
        send_offer(proc, kn_transport_place(peer->transport), 0, true);
}

void kn_contact_tcp_has_news(const struct kn_peer *monitor)
{
    struct contact *contact =
        monitor->endpoint == kn_endpoints ? contact_with(monitor->proc) : NULL;
    if (contact)
        kn_task_add(kn_endpoints, &contact->task);
}

void kn_contact_tcp_failed(struct kn_peer *peer, bool may_be_firewall)
{
    const struct contact *contact = peer->link;
    bool stays = may_be_firewall && !is_foreign(peer->proc) && !contact->given_up;
    kn_contact_settle(peer, kn_transport_candidate(stays ? contact->expected : TCP));
}

int64_t kn_contacts_check(int64_t now)
{
    int64_t next = KN_NEVER;
    KN_LIST_FOR_EACH (item, &contacts) {
        struct contact *contact = KN_CONTAINER(item, struct contact, link);
        if (now >= contact->due)
            kn_task_add(kn_endpoints, &contact->task);
        next = KN_MIN(next, contact->due);
    }
    return KN_MAX(next, now);
}
