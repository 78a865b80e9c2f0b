/* Contiguous puts and gets by the fabric's own. */
#include "base/memory.h"
#include "object/error_class.h"
#include "rma/fabric/state.h"

/* A put or get that has a request. It counts as one in the target's counter. Once all its pieces
 * have begun, it is in the target's list. */
struct requested {
    struct kn_completion_counter counter;
    struct kn_target_fabric *state;
    struct kn_request *request;
    struct kn_link link;
    bool is_cut_short;
};

static void drained(struct kn_completion_counter *counter)
{
    KN_CONTAINER(counter, struct kn_target_fabric, transfers)->times_drained++;
}

void kn_transfers_open(struct kn_target_fabric *state)
{
    state->transfers.done = drained;
}

/* Another thread may begin more before this one looks again. */
void kn_transfers_await(struct kn_target_fabric *state)
{
    const uint64_t times = state->times_drained;
    KN_AWAIT_FABRIC(state, !state->transfers.pending || state->times_drained != times);
}

/* Pieces that are still pending have been lost with the target. */
static void request_finished(struct kn_completion_counter *counter)
{
    struct requested *requested = KN_CONTAINER(counter, struct requested, counter);
    struct kn_target_fabric *state = requested->state;
    state->times_drained += !--state->transfers.pending;
    kn_list_remove(&state->requests, &requested->link);
    if (kn_unlikely(counter->pending || requested->is_cut_short))
        requested->request->status.error = kn_error_capture(kn_fail_for_target(state->target));
    kn_request_complete(requested->request);
    free(requested);
}

void kn_transfers_fail(struct kn_target_fabric *state)
{
    KN_LIST_FOR_EACH (link, &state->requests)
        request_finished(&KN_CONTAINER(link, struct requested, link)->counter);
}

/* Its counter begins at one, so that it cannot end before the last piece has begun. */
static struct kn_completion_counter *begin_request(struct kn_target_fabric *state,
                                                   struct kn_request **request)
{
    static const struct kn_request_class class;
    *request = kn_request_create(&class, state->target->win, NULL);
    struct requested *requested = KN_NEW(struct requested);
    *requested = (struct requested){{1, request_finished}, state, .request = *request};
    state->transfers.pending++;
    return &requested->counter;
}

/* A put is noted at once, since the window may be drained before its next piece. */
KN_INLINE size_t begin_piece(struct kn_target_fabric *state, bool is_put, size_t offset,
                             char *local, size_t bytes, struct kn_completion_counter *counter)
{
    const size_t taken = kn_remote_transfer(&state->memory, is_put, offset, local, bytes, counter);
    state->has_unconfirmed_puts |= is_put;
    return taken;
}

void kn_transfer(struct kn_target_fabric *state, const struct kn_rma_access *access,
                 struct kn_request **request)
{
    struct kn_completion_counter *counter =
        request ? begin_request(state, request) : &state->transfers;
    bool is_put = access->operand.bytes;
    char *local = is_put ? access->operand.base : access->result.base;
    size_t offset = (uintptr_t)access->there.base, bytes = access->there.bytes;
    for (size_t done = 0, taken = 0; done < bytes && !state->is_halted; done += taken)
        KN_AWAIT_FABRIC(state, (taken = begin_piece(state, is_put, offset + done, local + done,
                                                    bytes - done, counter)));
    kn_expect_progress(state->target->win->endpoint);
    kn_target_set_busy(state->target, KN_BUSY_ON_FABRIC, true);
    if (!request)
        return;
    struct requested *requested = KN_CONTAINER(counter, struct requested, counter);
    kn_list_append(&state->requests, &requested->link);
    requested->is_cut_short = state->is_halted;
    if (state->is_lost || !--counter->pending)
        request_finished(counter);
}

bool kn_transfers_try_to_confirm(struct kn_target_fabric *state)
{
    if (state->has_unconfirmed_puts && kn_remote_confirm(&state->memory, &state->transfers))
        state->has_unconfirmed_puts = false;
    return !state->has_unconfirmed_puts;
}

void kn_transfers_confirm(struct kn_target_fabric *state)
{
    KN_AWAIT_FABRIC(state, kn_transfers_try_to_confirm(state));
}
