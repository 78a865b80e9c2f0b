/* Closing. A library delivers only while it is polled at both ends, so the two ends of each
 * connection exchange KN_FRAME_CLOSE before either disconnects. */
#include "base/settings.h"
#include "transport/fabric/connection.h"
#include "wireup/stream.h"

bool kn_fabrics_are_closing;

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
            KN_LIST_FOR_EACH (item, &state->all_connections)
                all &= step(KN_CONTAINER(item, struct kn_fabric_connection, known));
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

static bool exchange_close(struct kn_fabric_connection *conn)
{
    kn_rgets_drop(conn);
    bool is_mutual = conn->frames_sent != KN_FIRST_FRAME || conn->frames_taken != KN_FIRST_FRAME ||
                     conn->got_close || conn->got_ping || conn->pongs || conn->got_address;
    /* An unanswered ping may have come too late for the peer. */
    if ((is_mutual || conn->sent_ping) && !conn->sent_close)
        conn->sent_close = kn_fabric_send_control(conn, KN_FRAME_CLOSE, 0, (struct kn_data){0});
    return !is_mutual || (conn->sent_close && conn->got_close);
}

static bool disconnect(struct kn_fabric_connection *conn)
{
    if (!conn->work_requests && conn->is_connected && conn->driver->disconnect) {
        struct kn_work_request *wr = kn_work_request_get(conn, true);
        if (!wr)
            return conn->is_abandoned;
        conn->is_connected = false;
        conn->driver->disconnect(wr);
    }
    return !conn->work_requests || conn->is_abandoned;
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
            kn_fabric_close_library(kn_fabrics[i]);
        kn_fabrics[i]->is_open = false;
    }
}
