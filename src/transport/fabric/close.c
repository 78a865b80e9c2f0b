/* Closing. A library delivers only while it is polled at both ends. So each end sends
 * KN_FRAME_CLOSE, and stays until the other has answered KN_FRAME_CLOSE_SEEN. Within a job it also
 * waits for the other's KN_FRAME_CLOSE. A process of another job may go on for any time, and drops
 * what it would send from then on. */
#include "base/settings.h"
#include "transport/fabric/connection.h"
#include "transport/tcp/offers.h"
#include "wireup/failed.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

/* Nothing answers the last frame, and the peer may be gone before its NIC has acknowledged it. */
#define DISCONNECT_TIME (20 * KN_MILLISECOND)

/* In a job that tolerates failures, a rank may die after the last agreement, and no library need
 * notice. One that is only slow loses nothing, since the detector tells it that the job is over. */
#define TIME_WITH_TOLERANCE KN_SECOND

bool kn_fabrics_are_closing;
static int64_t closing_began;

bool kn_fabric_answer_close(struct kn_fabric_connection *conn)
{
    if (!conn->owes_close_seen)
        return true;
    bool leaves_alone = conn->proc >= kn_job.size && !kn_fabrics_are_closing;
    if (leaves_alone &&
        ((uint32_t)conn->frames_taken != conn->last_frame || conn->work_requests > conn->rgets_out))
        return false;
    if (!kn_fabric_send_control(conn, KN_FRAME_CLOSE_SEEN, 0, (struct kn_data){0}))
        return conn->failure;
    conn->owes_close_seen = false;
    conn->has_left = leaves_alone;
    if (leaves_alone)
        kn_fabric_connection_abandon(conn);
    return true;
}

/* Polls each endpoint once, and says whether the step is then true of every connection. */
static bool poll_all(bool (*step)(struct kn_fabric_connection *conn), bool *happened)
{
    bool all = true;
    for (int i = 0; i < KN_FABRICS; i++)
        for (int j = 0; j < KN_MOST_ENDPOINTS && kn_fabrics[i]->is_open; j++) {
            struct kn_fabric_state *state = kn_fabrics[i]->states[j];
            if (!state)
                continue;
            KN_HOLD(state->endpoint);
            *happened |= kn_fabric_poll(state);
            KN_LOCK_WORKER(state);
            KN_LIST_FOR_EACH (item, &state->all_connections) {
                struct kn_fabric_connection *conn =
                    KN_CONTAINER(item, struct kn_fabric_connection, known);
                all &= conn->failure || conn->is_abandoned || kn_proc_has_failed(conn->proc) ||
                       step(conn);
            }
        }
    return all;
}

static void poll_until(bool (*step)(struct kn_fabric_connection *conn), int64_t limit)
{
    int64_t start = kn_running_time();
    for (int64_t waited = 0; waited < limit; waited = kn_running_time() - start) {
        bool happened = false;
        if (poll_all(step, &happened))
            return;
        struct timespec pause = kn_timespec(KN_MIN(waited / 8, KN_MILLISECOND));
        if (!happened)
            nanosleep(&pause, NULL);
    }
}

static bool is_worth_awaiting(const struct kn_fabric_connection *conn)
{
    if (conn->proc >= kn_job.size)
        return !kn_tcp_peer_has_hung_up(conn->proc);
    return !kn_job.tolerates_failures || kn_running_time() - closing_began < TIME_WITH_TOLERANCE;
}

static bool exchange_close(struct kn_fabric_connection *conn)
{
    kn_rgets_drop(conn);
    bool is_mutual = conn->frames_sent != KN_FIRST_FRAME || conn->frames_taken != KN_FIRST_FRAME ||
                     conn->got_close || conn->got_ping || conn->pongs || conn->got_address ||
                     conn->is_proved;
    /* An unanswered ping or hello may have come too late for the peer. */
    if ((is_mutual || conn->sent_ping || conn->sent_hello) && !conn->sent_close)
        conn->sent_close =
            kn_fabric_send_control(conn, KN_FRAME_CLOSE, conn->frames_sent, (struct kn_data){0});
    bool has_heard_enough = conn->got_close || (conn->got_close_seen && conn->proc >= kn_job.size);
    return !is_mutual || (conn->sent_close && has_heard_enough) || !is_worth_awaiting(conn);
}

static bool is_close_seen(struct kn_fabric_connection *conn)
{
    exchange_close(conn);
    return !conn->got_close || (conn->got_close_seen && !conn->owes_close_seen);
}

static bool disconnect(struct kn_fabric_connection *conn)
{
    if (!conn->work_requests && conn->is_connected && conn->driver->disconnect) {
        struct kn_work_request *wr = kn_work_request_get_short(conn, true);
        if (!wr)
            return false;
        conn->is_connected = false;
        conn->driver->disconnect(wr);
    }
    return !conn->work_requests;
}

void kn_fabrics_close(void)
{
    if (kn_fabrics_are_closing)
        return;
    kn_fabrics_are_closing = true;
    closing_began = kn_running_time();
    poll_until(exchange_close, kn_setting_duration(KOINE_CONNECT_TIME));
    /* The peer has all that it needs but this, and may have left on its own time limit. */
    poll_until(is_close_seen, KN_SECOND);
    poll_until(disconnect, DISCONNECT_TIME);
    for (int i = 0; i < KN_FABRICS; i++) {
        if (kn_fabrics[i]->is_open)
            kn_fabric_close_library(kn_fabrics[i]);
        kn_fabrics[i]->is_open = false;
    }
}
