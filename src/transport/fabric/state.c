/* Polling and sleeping, and handing things from one endpoint to another. */
#include "transport/fabric/state.h"

#include "base/memory.h"
#include "transport/fabric/connection.h"
#include "wireup/proof.h"
#include "wireup/stream.h"

enum { POLLS_PER_TIMER_RUN = 1024 };

/* Sleeps that no descriptor is sure to end last an eighth of the wait so far, within these. */
#define SHORTEST_SLEEP (20 * KN_MICROSECOND)
#define LONGEST_SLEEP (800 * KN_MICROSECOND)

static bool run_handovers(struct kn_fabric_state *state)
{
    pthread_mutex_lock(&state->inbox_mutex);
    KN_LIST_FOR_EACH (item, &state->inbox) {
        kn_list_remove(&state->inbox, item);
        kn_list_append(&state->handovers, item);
    }
    atomic_store_explicit(&state->inbox_is_filled, false, memory_order_relaxed);
    pthread_mutex_unlock(&state->inbox_mutex);
    bool happened = false;
    KN_LIST_FOR_EACH (item, &state->handovers) {
        struct kn_handover *handover = KN_CONTAINER(item, struct kn_handover, link);
        if (handover->run(state, handover)) {
            kn_list_remove(&state->handovers, item);
            happened |= !handover->is_quiet;
            free(handover);
        }
    }
    return happened;
}

static bool poll_for_inbox(struct kn_task *task)
{
    struct kn_fabric_state *state = KN_CONTAINER(task, struct kn_fabric_state, task);
    pthread_mutex_lock(&state->inbox_mutex);
    state->task_is_posted = false;
    pthread_mutex_unlock(&state->inbox_mutex);
    return state->fabric->is_open && kn_fabric_poll(state);
}

struct kn_fabric_state *kn_fabric_state_create(struct kn_fabric *fabric, int endpoint)
{
    struct kn_fabric_state *state = KN_NEW_APART(struct kn_fabric_state), *other = NULL;
    state->fabric = fabric;
    state->endpoint = &kn_endpoints[endpoint];
    state->worker = endpoint ? NULL : fabric->workers[0];
    state->task.run = poll_for_inbox;
    pthread_mutex_init(&state->inbox_mutex, NULL);
    if (atomic_compare_exchange_strong(&fabric->states[endpoint], &other, state))
        return state;
    free(state);
    return other;
}

void kn_fabric_hand_over(struct kn_fabric_state *to, struct kn_handover what, const void *data)
{
    struct kn_handover *handover = kn_reallocate(NULL, 1, sizeof *handover + what.bytes);
    *handover = what;
    handover->data = (char *)(handover + 1);
    if (what.bytes)
        memcpy(handover->data, data, what.bytes);
    pthread_mutex_lock(&to->inbox_mutex);
    kn_list_append(&to->inbox, &handover->link);
    atomic_store_explicit(&to->inbox_is_filled, true, memory_order_relaxed);
    bool must_post = !to->task_is_posted && !kn_fabrics_are_closing;
    to->task_is_posted |= must_post;
    pthread_mutex_unlock(&to->inbox_mutex);
    if (must_post)
        kn_task_post(to->endpoint, &to->task);
}

uint64_t kn_fabric_make_job_tag(struct kn_fabric_state *state)
{
    return state->job_tag = kn_prove(kn_job.key, "fabric", 6).words[0];
}

static bool has_retries(const struct kn_fabric_state *state)
{
    return state->unfinished.first || state->handovers.first || state->failed.first;
}

bool kn_fabric_count_work(struct kn_fabric_state *state)
{
    bool has_work = (state->work_requests_out || has_retries(state)) && !kn_fabrics_are_closing;
    kn_endpoint_add_work(state->endpoint, has_work - state->holds_work);
    state->holds_work = has_work;
    return has_work;
}

void kn_fabric_update_work(struct kn_fabric_state *state)
{
    if (kn_fabric_count_work(state))
        kn_expect_progress(state->endpoint);
}

/* Returns when it must next be called, if that is sooner than in a second. */
static int64_t run_timers(struct kn_fabric_state *state, int64_t now)
{
    if (kn_fabrics_are_closing)
        return KN_NEVER;
    if (state->worker)
        kn_registration_cache_trim(state->worker->registrations);
    kn_fabric_report_failures(state);
    kn_fabric_check_loss(state, now);
    kn_fabric_heartbeats_run(state, now);
    kn_fabric_warn_of_silence(state, now);
    int64_t abort_time = kn_failure_check(now), service_end = kn_fabric_serve_addresses(state, now);
    return KN_MIN(abort_time, service_end);
}

bool kn_fabric_poll(struct kn_fabric_state *state)
{
    bool happened = false;
    if (kn_unlikely(atomic_load_explicit(&state->inbox_is_filled, memory_order_relaxed) ||
                    state->handovers.first))
        happened = run_handovers(state);
    KN_LOCK_WORKER(state);
    if (kn_likely(state->worker))
        happened |= state->worker->poll(state->worker);
    if (kn_unlikely(state->unfinished.first))
        happened |= kn_fabric_resume(state);
    /* What a failed peer has sent is taken first. */
    if (kn_unlikely(state->failed.first) && !happened)
        happened = kn_fabric_report_failures(state);
    if (happened)
        state->idle_since = 0;
    if (kn_unlikely(++state->polls % POLLS_PER_TIMER_RUN == 0))
        run_timers(state, kn_running_time());
    /* Whoever has posted a work request has seen to the timer. */
    if (kn_unlikely(has_retries(state)))
        kn_fabric_update_work(state);
    else if (kn_unlikely(state->holds_work))
        kn_fabric_count_work(state);
    return happened;
}

bool kn_fabric_is_flushed(const struct kn_fabric_state *state)
{
    return state->work_requests_out == state->rgets_out && !has_retries(state) &&
           !state->device_proof;
}

int kn_fabric_prepare_sleep(struct kn_fabric_state *state, int64_t *timeout)
{
    KN_LOCK_WORKER(state);
    struct kn_fabric_worker *worker = state->worker;
    int64_t now = kn_running_time(), due = run_timers(state, now);
    *timeout = KN_MIN(*timeout, due - now);
    /* Another thread's poll of a shared worker would undo the arming. */
    int fd = worker && !worker->is_shared ? state->fabric->driver->arm(worker, timeout) : -1;
    bool is_blind = worker && fd < 0;
    state->idle_since = state->idle_since ?: now;
    if (!is_blind && !state->work_requests_out && !has_retries(state) && !state->was_refused)
        return fd;
    state->was_refused = false;
    /* A library that emulates remote access serves it with no sign that it did. Such frequent
     * wake-ups would cost a rank that computes too much, though. */
    bool may_serve = is_blind && (worker->regions || state->rgets_out) && !kn_is_progress_thread();
    int64_t limit = may_serve ? 0 : (now - state->idle_since) / 8;
    limit = KN_MAX(KN_MIN(limit, LONGEST_SLEEP), SHORTEST_SLEEP);
    *timeout = KN_MIN(*timeout, limit);
    return fd;
}
