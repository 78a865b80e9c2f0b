/* Connections that fail.
 *
 * A connection is abandoned when its failure is reported and the job goes on, or when the pair
 * gives the path up. In a job that tolerates failures, it is first severed: the library is told to
 * drop it. Its failure is then reported only once the library has let go of the program's memory,
 * since the operations return with that. From then on it is released, and its remotes have been
 * told. */
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/contact.h"
#include "transport/fabric/connection.h"
#include "transport/foreign.h"
#include "wireup/failed.h"
#include "wireup/stream.h"

/* Other peers may keep the polls busy, and so may a process that has only been declared failed. */
enum { MOST_LAST_POLLS = 256 };

void kn_fabric_report_later(struct kn_fabric_connection *conn)
{
    conn->is_failure_due = true;
    kn_list_append(&conn->state->failed, &conn->among_failed);
    kn_fabric_update_work(conn->state);
}

void kn_fabric_connection_give_up(struct kn_fabric_connection *conn, enum kn_failure_kind kind,
                                  const char *text)
{
    if (conn->failure || conn->is_abandoned)
        return;
    conn->failure = kn_copy_string(text);
    conn->failure_kind = kind;
    kn_fabric_report_later(conn);
}

void kn_fabric_lose(struct kn_peer *peer, const struct kn_failure *failure)
{
    kn_fabric_connection_give_up(peer->link, failure->kind, failure->text);
}

static bool fail_later(struct kn_fabric_state *state, struct kn_handover *handover)
{
    kn_fabric_connection_fail(handover->object, handover->number, handover->data);
    return true;
}

void kn_fabric_connection_fail(struct kn_fabric_connection *conn, enum kn_failure_kind kind,
                               const char *problem)
{
    struct kn_fabric_state *state = conn->state;
    if (state->endpoint != kn_held_endpoint()) {
        kn_fabric_hand_over(
            state,
            (struct kn_handover){
                .run = fail_later, .object = conn, .number = kind, .bytes = strlen(problem) + 1},
            problem);
        return;
    }
    char text[1000];
    snprintf(text, sizeof text, "rank %d%s cannot be reached over %s: %s",
             kn_identity_of(conn->proc).rank, conn->proc < kn_job.size ? "" : " of another job",
             state->fabric->transport.name, problem);
    kn_fabric_connection_give_up(conn, kind, text);
}

static void disown(struct kn_fabric_connection *conn)
{
    if (conn->is_abandoned)
        return;
    conn->inject_bytes = 0;
    kn_work_requests_disown(conn);
    /* They count as packets on their way, which would keep any deadlock from being proved. */
    conn->state->endpoint->activity.packets_received += conn->remote_operations;
}

static void drop_traffic(struct kn_fabric_connection *conn)
{
    conn->may_be_unconnected |= !conn->has_answered;
    if (conn->connected_at && !conn->has_answered)
        kn_fabric_connection_answered(conn);
    kn_fabric_drop_unsent(conn);
    kn_fabric_drop_unreceived(conn);
    kn_rgets_drop(conn);
}

static void release(struct kn_fabric_connection *conn)
{
    conn->destination = NULL;
    if (conn->is_released)
        return;
    conn->is_released = true;
    KN_LIST_FOR_EACH (item, &conn->remotes) {
        struct kn_remote *remote = KN_CONTAINER(item, struct kn_remote, link);
        remote->on_failure(remote, conn->failure);
    }
    if (!conn->endpoint && !conn->is_for_proof && conn->failure &&
        (conn->peer || !conn->sent_hello))
        kn_fabric_addresses_fail(conn->state->fabric, conn->proc);
}

void kn_fabric_connection_abandon(struct kn_fabric_connection *conn)
{
    disown(conn);
    drop_traffic(conn);
    release(conn);
}

static void sever(struct kn_fabric_connection *conn)
{
    conn->is_severed = true;
    conn->severed_at = kn_running_time();
    disown(conn);
    if (conn->is_connected || conn->is_held_back)
        conn->driver->sever(conn);
    conn->is_connected = conn->is_held_back = false;
    drop_traffic(conn);
}

static bool has_let_go(const struct kn_fabric_connection *conn)
{
    if (!kn_work_requests_lend_memory(conn))
        return true;
    if (kn_running_time() - conn->severed_at > kn_setting_duration(KOINE_CONNECT_TIME))
        kn_fatal("%s has not let go of a buffer within KOINE_CONNECT_TIME, so it is not safe to go "
                 "on after this failure: %s; KOINE_TRANSPORTS=shm,tcp avoids that library",
                 conn->state->fabric->title, conn->failure);
    return false;
}

/* False if it is to be tried again. */
static bool report(struct kn_fabric_connection *conn)
{
    const struct kn_failure failure = {conn->proc, conn->failure_kind, conn->failure, conn->peer,
                                       conn->destination};
    /* Only windows and proofs use a connection to this process itself, and they are told. */
    const bool is_self = conn->proc == kn_job.rank;
    const bool recovers = kn_job.tolerates_failures && !is_self;
    if (!conn->is_severed && !kn_proc_has_failed(conn->proc)) {
        /* The pair may still move to another transport. */
        if (!conn->peer && !conn->endpoint &&
            kn_contact_path_failed(conn->proc, &conn->state->fabric->transport, conn->failure))
            return true;
        /* It is severed once the process has been declared failed. */
        if (recovers && kn_proc_is_needed(conn->proc) && !kn_fabrics_are_closing) {
            kn_peer_failed(
                &(struct kn_failure){failure.proc, failure.kind, failure.text, NULL, NULL});
            return true;
        }
    }
    if (recovers && !conn->is_severed)
        sever(conn);
    if (kn_fabrics_are_closing)
        return true;
    if (conn->is_severed && !has_let_go(conn))
        return false;
    if (is_self || kn_peer_failed(&failure))
        kn_fabric_connection_abandon(conn);
    return true;
}

bool kn_fabric_report_failures(struct kn_fabric_state *state)
{
    bool happened = false;
    struct kn_list due = state->failed;
    state->failed = (struct kn_list){0};
    KN_LIST_FOR_EACH (item, &due) {
        struct kn_fabric_connection *conn =
            KN_CONTAINER(item, struct kn_fabric_connection, among_failed);
        conn->is_failure_due = false;
        if (report(conn))
            happened = true;
        else if (!conn->is_failure_due)
            kn_fabric_report_later(conn);
    }
    return happened;
}

void kn_fabric_note_loss(struct kn_fabric *fabric, const char *problem)
{
    struct kn_fabric_state *state = kn_fabric_held_state(fabric);
    if (state->loss)
        return;
    state->loss = kn_copy_string(problem);
    /* The detector may take as long as this to find a lost node. */
    const int64_t delay = kn_setting_duration(KOINE_SILENCE_TIME) + 10 * KN_SECOND;
    state->loss_due = kn_running_time() + (kn_job.tolerates_failures ? delay : 0);
    kn_fabric_check_loss(state, kn_running_time());
}

void kn_fabric_check_loss(struct kn_fabric_state *state, int64_t now)
{
    if (!state->loss || now < state->loss_due || kn_failed_count())
        return;
    state->loss_due = KN_NEVER;
    kn_transport_failed("a message has been lost on %s: %s", state->fabric->transport.name,
                        state->loss);
}

static void end(struct kn_fabric_state *state, int proc, const char *text)
{
    KN_LOCK_WORKER(state);
    struct kn_fabric_connection *conn = kn_fabric_connection_to(state, proc);
    conn->failure = conn->failure ?: kn_copy_string(text);
    if (!conn->is_failure_due)
        kn_fabric_report_later(conn);
    kn_fabric_report_failures(state);
}

void kn_fabric_fence(const struct kn_transport *transport, int proc, const char *text)
{
    struct kn_fabric *fabric = KN_CONTAINER(transport, struct kn_fabric, transport);
    struct kn_fabric_state *state = fabric->states[kn_endpoint_index(kn_held_endpoint())];
    if (!state || !fabric->is_open)
        return;
    for (int i = 0; i < MOST_LAST_POLLS; i++)
        if (!kn_fabric_poll(state))
            break;
    end(state, proc, text);
}

void kn_fabric_fail(struct kn_peer *peer, const char *text)
{
    end(((struct kn_fabric_connection *)peer->link)->state, peer->proc, text);
}
