/* The route to a rank of this node whose part of the window is its private memory. The lock is in
 * shared memory, and the kernel makes gets with a single copy, so neither needs the target. All
 * else travels as messages.
 *
 * Short gets wait for the next synchronisation, and then share one system call. Messages are faster
 * for them if the target is polling, or if they are many. */
#include "base/memory.h"
#include "rma/direct.h"
#include "rma/fault.h"
#include "rma/target_queue.h"
#include "wireup/wireup.h"

/* From here on, the copy takes longer than the system call. */
enum { LONG_GET = 4 << 10 };

struct kn_short_gets {
    struct kn_runs from, to;
    /* Those that have left as messages. */
    int sent;
};

static const struct kn_route *const messages = &kn_route_messages;

static int local_rank_of(const struct kn_target *target)
{
    return kn_job_local_rank_of(kn_win_proc(target->win, target->rank));
}

static bool is_polling(const struct kn_target *target)
{
    const struct kn_control_block *control =
        kn_control_block_of(local_rank_of(target), kn_endpoint_index(target->win->endpoint));
    return kn_control_block_is_polled(control) && kn_may_spin();
}

static int add_run(void *state, uintptr_t address, size_t bytes)
{
    struct kn_runs *runs = state;
    if (runs->count == KN_MOST_RUNS)
        return MPI_ERR_OTHER;
    runs->runs[runs->count++] = (struct iovec){(void *)address, bytes};
    runs->bytes += bytes;
    return MPI_SUCCESS;
}

static void clear(struct kn_short_gets *gets)
{
    gets->from.count = gets->to.count = gets->sent = 0;
    gets->from.bytes = gets->to.bytes = 0;
}

/* Other threads may flush during a wait for room, so each get stays in the list until it has some.
 */
static void send_short_gets(struct kn_target *target)
{
    struct kn_short_gets *gets = target->short_gets;
    struct kn_target_queue *queue = kn_queue_of(target);
    while (gets->sent < gets->to.count) {
        KN_AWAIT_TARGET(queue, kn_queue_has_room(queue));
        if (gets->sent == gets->to.count)
            break;
        const struct iovec from = gets->from.runs[gets->sent], to = gets->to.runs[gets->sent];
        gets->sent++;
        const struct kn_rma_access access = {
            kn_data_bytes((char *)((uintptr_t)from.iov_base - target->location), from.iov_len),
            .result = kn_data_bytes(to.iov_base, to.iov_len)};
        messages->issue(target, &access, NULL);
    }
    clear(gets);
    kn_target_set_busy(target, KN_BUSY_WITH_SHORT_GETS, false);
}

static void finish_short_gets(struct kn_target *target)
{
    struct kn_short_gets *gets = target->short_gets;
    if (gets->sent || is_polling(target) ||
        !kn_read_runs(local_rank_of(target), &gets->from, &gets->to)) {
        send_short_gets(target);
        return;
    }
    clear(gets);
    kn_target_set_busy(target, KN_BUSY_WITH_SHORT_GETS, false);
}

static bool keep_short_get(struct kn_target *target, const struct kn_rma_access *access)
{
    struct kn_short_gets *gets = target->short_gets;
    if (!gets)
        gets = target->short_gets = KN_NEW(struct kn_short_gets);
    if (add_run(&gets->from, target->location + (uintptr_t)access->there.base, access->there.bytes))
        return false;
    add_run(&gets->to, (uintptr_t)access->result.base, access->there.bytes);
    kn_target_set_busy(target, KN_BUSY_WITH_SHORT_GETS, true);
    return true;
}

static bool read_with_gaps(int local_rank, const struct kn_data *there,
                           const struct kn_data *result)
{
    struct kn_short_gets get;
    clear(&get);
    return kn_data_walk(there, 0, there->bytes, add_run, &get.from) == MPI_SUCCESS &&
           kn_data_walk(result, 0, there->bytes, add_run, &get.to) == MPI_SUCCESS &&
           kn_read_runs(local_rank, &get.from, &get.to);
}

static bool read_now(struct kn_target *target, const struct kn_rma_access *access)
{
    if (target->busy_for & KN_BUSY_WITH_SHORT_GETS) {
        finish_short_gets(target);
        if (kn_unlikely(target->win->has_failed))
            return false;
    }
    if (target->busy_for & KN_BUSY_WITH_MESSAGES)
        return false;
    const int local_rank = local_rank_of(target);
    struct kn_data there = access->there;
    there.base = (char *)(target->location + (uintptr_t)there.base);
    bool has_read;
    KN_WIN_COPY(target->win, there.bytes,
                has_read = there.type ? read_with_gaps(local_rank, &there, &access->result)
                                      : kn_read_location(local_rank, (uintptr_t)there.base,
                                                         &access->result, 0, there.bytes));
    return has_read;
}

/* A get passes no earlier operation, since programs count on that order where they should flush. */
static bool try_get(struct kn_target *target, const struct kn_rma_access *access, bool has_request)
{
    if (target->busy_for & KN_BUSY_WITH_MESSAGES ||
        !kn_can_read(local_rank_of(target), target->location))
        return false;
    if (access->there.bytes >= LONG_GET)
        return read_now(target, access);
    /* A fence waits for the target in any case. */
    if (target->win->epoch == KN_EPOCH_FENCE)
        return false;
    if (has_request || access->there.type || access->result.type)
        return !is_polling(target) && read_now(target, access);
    return keep_short_get(target, access);
}

static int issue(struct kn_target *target, const struct kn_rma_access *access,
                 struct kn_request **request)
{
    if (!access->op && access->result.bytes && try_get(target, access, request))
        return MPI_SUCCESS;
    if (target->busy_for & KN_BUSY_WITH_SHORT_GETS)
        send_short_gets(target);
    return messages->issue(target, access, request);
}

static void lock(struct kn_target *target, bool exclusive)
{
    kn_route_direct.lock(target, exclusive);
}

static void start_sync(struct kn_target *target, unsigned flags)
{
    if (target->busy_for & KN_BUSY_WITH_SHORT_GETS) {
        finish_short_gets(target);
        if (kn_unlikely(target->win->has_failed))
            return;
    }
    if (target->busy_for & KN_BUSY_WITH_MESSAGES || flags & KN_SYNC_COMPLETE) {
        messages->start_sync(target, flags & ~KN_SYNC_UNLOCKS);
        target->unlock_after_sync |= flags & KN_SYNC_UNLOCKS;
    } else if (flags & KN_SYNC_UNLOCKS) {
        kn_route_direct.start_sync(target, flags);
    }
}

static void wait_sync(struct kn_target *target, bool remotely)
{
    const unsigned unlock = target->unlock_after_sync;
    target->unlock_after_sync = 0;
    if (target->state)
        messages->wait_sync(target, remotely || unlock);
    if (unlock && !target->win->has_failed)
        kn_route_direct.start_sync(target, unlock);
}

static void close_queue(struct kn_target *target)
{
    messages->close(target);
}

static bool drain(struct kn_target *target)
{
    if (target->short_gets)
        clear(target->short_gets);
    return messages->drain(target);
}

const struct kn_route kn_route_single_copy = {issue,     lock,        start_sync,
                                              wait_sync, close_queue, drain};
