/* Watching a rank over the fabric where TCP cannot. It is pinged every second, so that the library
 * has an operation to fail on if the rank has died. */
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "transport/fabric/connection.h"
#include "wireup/stream.h"

struct heartbeat {
    struct kn_link among_heartbeats;
    struct kn_fabric_connection *conn;
    /* Counted in pings, since this rank sends none while it computes. */
    int64_t seconds_left;
    uint64_t pongs_before;
    bool has_pinged;
    char *suspicion;
};

void kn_fabric_heartbeat_start(struct kn_peer *peer, int64_t seconds, const char *suspicion)
{
    struct heartbeat *heartbeat = KN_NEW(struct heartbeat);
    *heartbeat = (struct heartbeat){
        .conn = peer->link, .seconds_left = seconds, .suspicion = kn_copy_string(suspicion)};
    heartbeat->pongs_before = heartbeat->conn->pongs;
    struct kn_fabric_state *state = heartbeat->conn->state;
    kn_list_append(&state->heartbeats, &heartbeat->among_heartbeats);
    /* If the peer has only finalized, this process is about to finish too. */
    state->next_ping = kn_running_time() + KN_SECOND;
}

static void give_up(const struct heartbeat *heartbeat)
{
    char text[3100];
    snprintf(text, sizeof text, "%s. It does not answer over %s either", heartbeat->suspicion,
             heartbeat->conn->state->fabric->transport.name);
    kn_fabric_connection_give_up(heartbeat->conn, KN_FAILURE_CONFIRMED, text);
}

void kn_fabric_heartbeats_run(struct kn_fabric_state *state, int64_t now)
{
    if (!state->heartbeats.first || now < state->next_ping)
        return;
    state->next_ping = now + KN_SECOND;
    KN_LIST_FOR_EACH (item, &state->heartbeats) {
        struct heartbeat *heartbeat = KN_CONTAINER(item, struct heartbeat, among_heartbeats);
        struct kn_fabric_connection *conn = heartbeat->conn;
        if (conn->got_close || conn->failure)
            continue;
        if (conn->pongs != heartbeat->pongs_before)
            heartbeat->seconds_left = 0;
        if (heartbeat->seconds_left && !--heartbeat->seconds_left)
            give_up(heartbeat);
        /* A peer that is stopped must not use up the work requests. */
        if (!conn->work_requests || !heartbeat->has_pinged)
            heartbeat->has_pinged |=
                kn_fabric_send_control(conn, KN_FRAME_PING, 0, (struct kn_data){0});
        conn->sent_ping |= heartbeat->has_pinged;
    }
}
