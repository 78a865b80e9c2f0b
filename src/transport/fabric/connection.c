/* The life of connections: connecting, sleeping, failing and closing. */
#include "transport/fabric/connection.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "node/sleep.h"
#include "transport/capabilities.h"
#include "wireup/proof.h"
#include "wireup/stream.h"

enum { POLLS_PER_LOOK = 1024 };

/* A frame carries the low 32 bits of its number. Counts start just short of their wrap, so that
 * every job tries it. */
#define FIRST_FRAME (UINT32_MAX - 20)
#define FIRST_ZCOPY (UINT32_MAX - 2)

/* Sleeps that no descriptor is sure to end last an eighth of the wait so far, within these. */
#define SHORTEST_SLEEP (20 * KN_MICROSECOND)
#define LONGEST_SLEEP KN_MILLISECOND

bool kn_fabrics_are_closing;

/* Links that have not answered yet, oldest first. */
static struct kn_list silent;
static bool was_refused;
/* 0 while things happen. */
static int64_t idle_since;
static uint64_t job_tag;

uint64_t kn_fabric_job_tag(void)
{
    if (kn_unlikely(!job_tag))
        job_tag = kn_prove(kn_job.key, "fabric", 6).words[0];
    return job_tag;
}

struct kn_fabric_connection *kn_fabric_connection_to(struct kn_fabric *fabric, int proc)
{
    struct kn_fabric_connection *conn = kn_map_get(&fabric->connections, proc);
    if (kn_likely(conn))
        return conn;
    conn = KN_NEW(struct kn_fabric_connection);
    conn->fabric = fabric;
    conn->proc = proc;
    conn->frames_sent = conn->frames_taken = FIRST_FRAME;
    conn->zcopies_finished = conn->zcopies_read = FIRST_ZCOPY;
    kn_map_put(&fabric->connections, proc, conn);
    kn_list_append(&fabric->all_connections, &conn->known);
    return conn;
}

void kn_fabric_connect(struct kn_peer *peer)
{
    struct kn_fabric_connection *conn = kn_fabric_connection_to(
        KN_CONTAINER(peer->transport, struct kn_fabric, transport), peer->proc);
    conn->peer = peer;
    peer->link = conn;
}

void kn_fabric_connection_open(struct kn_fabric_connection *conn)
{
    if (conn->is_connected)
        return;
    conn->is_connected = true;
    conn->connected_at = kn_running_time();
    kn_list_append(&silent, &conn->silent);
    void *address = kn_capabilities_fetch_address(&conn->fabric->transport, conn->proc);
    conn->fabric->driver->connect(conn, address);
    free(address);
}

void kn_fabric_connection_answered(struct kn_fabric_connection *conn)
{
    conn->has_answered = true;
    kn_list_remove(&silent, &conn->silent);
}

void kn_fabric_connection_fail(struct kn_fabric_connection *conn, enum kn_failure_kind kind,
                               const char *problem)
{
    char text[1000];
    snprintf(text, sizeof text, "rank %d cannot be reached over %s: %s", conn->proc,
             conn->fabric->transport.name, problem);
    conn->sent_close = conn->got_close = true;
    kn_peer_failed(conn->proc, kind, text);
}

enum kn_post_status kn_work_request_posted(struct kn_work_request *wr, enum kn_post_status status)
{
    if (status != KN_POSTED)
        kn_work_request_put(wr);
    was_refused |= status == KN_NO_ROOM;
    /* A thread that sleeps must learn to look after it. */
    if (kn_work_requests_out)
        kn_endpoint_wake_poller(kn_held_endpoint());
    return status;
}

/* Silence is no proof of a fault, since the peer's library answers only when it is polled. */
static void look_at_clock(int64_t now)
{
    static bool has_warned;
    if (kn_fabrics_are_closing)
        return;
    kn_failure_check(now);
    kn_fabric_heartbeats_run(now);
    if (!silent.first || has_warned)
        return;
    struct kn_fabric_connection *conn =
        KN_CONTAINER(silent.first, struct kn_fabric_connection, silent);
    if (!conn->peer || now - conn->connected_at < kn_setting_duration(KOINE_CONNECT_TIME))
        return;
    has_warned = true;
    kn_warn("rank %d has not answered over %s within KOINE_CONNECT_TIME; if that network is at "
            "fault, set KOINE_TRANSPORTS=shm,tcp",
            conn->proc, conn->fabric->transport.name);
}

bool kn_fabric_finish_poll(bool happened)
{
    static unsigned polls;
    if (kn_unlikely(kn_fabric_unfinished.first))
        happened |= kn_fabric_resume();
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
    if (!kn_fabrics_are_closing)
        *timeout = KN_MIN(*timeout, kn_failure_check(now) - now);
    idle_since = idle_since ?: now;
    if (has_descriptor && !kn_work_requests_out && !kn_fabric_unfinished.first && !was_refused)
        return;
    was_refused = false;
    /* A library that emulates remote access serves it unseen. */
    int64_t limit = fabric->regions && !has_descriptor ? 0 : (now - idle_since) / 8;
    limit = KN_MAX(KN_MIN(limit, LONGEST_SLEEP), SHORTEST_SLEEP);
    *timeout = KN_MIN(*timeout, limit);
}

bool kn_fabrics_are_flushed(struct kn_endpoint *endpoint)
{
    return kn_work_requests_out == kn_rgets_out && !kn_fabric_unfinished.first;
}

/* Whether the step is true of every connection. */
static bool for_all_connections(bool (*step)(struct kn_fabric_connection *conn))
{
    bool all = true;
    for (int i = 0; i < KN_FABRICS; i++)
        KN_LIST_FOR_EACH (item, &kn_fabrics[i]->all_connections)
            all &= step(KN_CONTAINER(item, struct kn_fabric_connection, known));
    return all;
}

static void poll_until(bool (*step)(struct kn_fabric_connection *conn), int64_t limit)
{
    int64_t start = kn_running_time();
    for (int64_t waited = 0; !for_all_connections(step) && waited < limit;
         waited = kn_running_time() - start) {
        bool happened = false;
        for (int i = 0; i < KN_FABRICS; i++)
            happened |= kn_fabrics[i]->is_open && kn_fabrics[i]->transport.poll(kn_held_endpoint());
        struct timespec pause = kn_timespec(KN_MIN(waited / 8, LONGEST_SLEEP));
        if (!happened)
            nanosleep(&pause, NULL);
    }
}

/* A library delivers only while it is polled at both ends, so each waits for the other's word. */
static bool exchange_close(struct kn_fabric_connection *conn)
{
    kn_rgets_drop(conn);
    bool is_mutual = conn->frames_sent != FIRST_FRAME || conn->frames_taken != FIRST_FRAME ||
                     conn->got_close || conn->got_ping || conn->pongs;
    /* An unanswered ping may have come too late for the peer. */
    if ((is_mutual || conn->sent_ping) && !conn->sent_close)
        conn->sent_close = kn_fabric_send_control(conn, KN_FRAME_CLOSE, 0);
    return !is_mutual || (conn->sent_close && conn->got_close);
}

static bool disconnect(struct kn_fabric_connection *conn)
{
    const struct kn_driver *driver = conn->fabric->driver;
    if (!conn->work_requests && conn->is_connected && driver->disconnect) {
        struct kn_work_request *wr = kn_work_request_get(conn, true);
        if (!wr)
            return false;
        conn->is_connected = false;
        driver->disconnect(wr);
    }
    return !conn->work_requests;
}

void kn_fabrics_close(void)
{
    if (kn_fabrics_are_closing)
        return;
    kn_fabrics_are_closing = true;
    poll_until(exchange_close, kn_setting_duration(KOINE_CONNECT_TIME));
    /* A peer that has all it needs may be gone before it acknowledges that. */
    poll_until(disconnect, KN_SECOND);
    for (int i = 0; i < KN_FABRICS; i++) {
        if (kn_fabrics[i]->is_open)
            kn_fabrics[i]->driver->close();
        kn_fabrics[i]->is_open = false;
    }
}
