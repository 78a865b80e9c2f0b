#include "rma/fault.h"

#include "fault/clone.h"
#include "fault/state.h"
#include "rma/dispatch.h"
#include "rma/fabric/fabric.h"
#include "rma/users.h"

static int refuse(struct kn_target *target, const struct kn_rma_access *access,
                  struct kn_request **request)
{
    return kn_win_report_failure(target->win);
}

static void skip_lock(struct kn_target *target, bool exclusive)
{
}

static void skip_sync(struct kn_target *target, unsigned flags)
{
}

/* Calls then meet the failure with no test of their own. */
void kn_target_halt(struct kn_target *target)
{
    static const struct kn_route halted = {
        .issue = refuse, .lock = skip_lock, .start_sync = skip_sync};
    target->has_failed = true;
    target->former_route = target->route;
    target->route = &halted;
    target->fast_paths = target->open_fast_paths = 0;
    if (target->fabric)
        kn_target_fabric_halt(target->fabric);
}

/* Does what it can with no wait, and says whether this process has finished with the window's
 * memory, its targets' and the operations' buffers. */
static bool drain(struct kn_win *win)
{
    if (kn_wire_is_receiving(win))
        return false;
    kn_serve_stop(win);
    kn_win_fabric_stop_serving(win);
    bool is_idle = !win->unlocked_accesses;
    KN_LIST_FOR_EACH (link, &win->known) {
        struct kn_target *target = KN_CONTAINER(link, struct kn_target, known);
        if (target->former_route->drain)
            is_idle &= target->former_route->drain(target);
    }
    if (is_idle)
        kn_win_release_targets(win);
    return !kn_wire_is_sending(win) && is_idle;
}

static bool go_on_draining(struct kn_task *task)
{
    struct kn_win *win = KN_CONTAINER(task, struct kn_win, drainer);
    if (drain(win))
        return true;
    kn_task_enqueue(win->endpoint, task);
    return false;
}

void kn_win_drain_soon(struct kn_win *win)
{
    win->drainer.run = go_on_draining;
    kn_task_add(win->endpoint, &win->drainer);
    kn_wake_all_waiters();
}

void kn_rma_keep_listening(struct kn_endpoint *endpoint)
{
    struct kn_rma_state *rma = kn_rma_state_of(endpoint);
    if (!endpoint->has_network || rma->keeps_listening)
        return;
    rma->keeps_listening = true;
    kn_endpoint_add_work(endpoint, 1);
    kn_expect_progress(endpoint);
}

void kn_rma_note_fault(struct kn_comm *comm)
{
    struct kn_rma_state *rma = kn_rma_state_of(kn_endpoint_of(&comm->base));
    struct kn_win *win = kn_map_get(&rma->windows, comm->base.context_id);
    if (!win || win->is_closing)
        return;
    kn_map_remove(&rma->windows, kn_win_id(win));
    kn_map_put(&rma->failed_windows, kn_win_id(win), win);
    win->has_failed = win->has_failed_targets = true;
    KN_LIST_FOR_EACH (link, &win->known)
        kn_target_halt(KN_CONTAINER(link, struct kn_target, known));
    kn_win_update_listening(win);
    kn_win_drain_soon(win);
}

bool kn_win_notice_failure(struct kn_win *win)
{
    if (kn_clone_has_failed(win->comm))
        kn_rma_note_fault(win->comm);
    return win->has_failed;
}

int kn_win_report_failure(struct kn_win *win)
{
    kn_win_refuse_users(win);
    KN_WAIT_UNTIL(drain(win) && !kn_win_has_users(win));
    return kn_fail_for_clone(win->comm);
}

int kn_win_note_error(struct kn_win *win, int rc)
{
    if (!kn_error_is_fault(rc))
        return rc;
    kn_clone_note_result(win->comm, rc);
    kn_win_notice_failure(win);
    return kn_win_report_failure(win);
}
