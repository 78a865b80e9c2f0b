#include "check/rma/origin.h"

#include "base/memory.h"
#include "check/buffers.h"
#include "check/requests.h"

/* For each window. docs/checking.md states them. */
enum { MOST_OPEN = 1 << 16, MOST_PASSIVE = 1 << 16, MOST_PENDING = 1 << 14 };

/* If it has a request, that owns it and its buffers. Else the log does. */
struct pending {
    struct kn_checked_operation operation;
    struct kn_list own_buffers;
    /* NULL once the operation is complete. */
    struct kn_target_log *log;
    struct kn_link link;
    uint64_t key;
};

struct kn_target_log *kn_log_of(struct kn_checked_win *checked, int rank)
{
    struct kn_target_log *log = kn_map_get(&checked->logs, (uint64_t)rank);
    if (!log) {
        log = KN_NEW(struct kn_target_log);
        log->checked = checked;
        log->rank = rank;
        kn_map_put(&checked->logs, (uint64_t)rank, log);
        kn_list_append(&checked->all_logs, &log->link);
    }
    return log;
}

struct kn_target_log *kn_log_use(struct kn_checked_win *checked, int rank)
{
    struct kn_target_log *log = kn_log_of(checked, rank);
    if (!log->is_used)
        kn_list_append(&checked->used_logs, &log->used);
    log->is_used = true;
    return log;
}

struct kn_target_log *kn_used_log(const struct kn_checked_win *checked, int rank)
{
    struct kn_target_log *log = kn_map_get(&checked->logs, (uint64_t)rank);
    return log && log->is_used ? log : NULL;
}

void kn_log_leave_epoch(struct kn_target_log *log)
{
    log->checked->open_count -= log->open.count;
    kn_access_set_clear(&log->open);
    kn_list_remove(&log->checked->used_logs, &log->used);
    log->is_used = false;
}

bool kn_log_add(struct kn_target_log *log, const struct kn_access *access)
{
    struct kn_checked_win *checked = log->checked;
    struct kn_access *other;
    const enum kn_conflict conflict = kn_access_set_find(&log->open, access, &other);
    const bool is_added = !conflict && checked->open_count < MOST_OPEN;
    log->has_unlisted_updates |= kn_access_is_update(access) && (access->is_passive || !is_added);
    if (conflict) {
        kn_report_conflict(checked, log->rank, conflict, other, access);
        other->has_sum = false;
    }
    if (is_added) {
        checked->open_count -= log->open.count;
        /* Accumulations are ordered, so earlier ones are over once one that fetches is. */
        if (access->is_passive && access->kind >= KN_ACCESS_ATOMIC_READ &&
            access->kind < KN_ACCESS_ACCUMULATE)
            kn_access_set_cut(&log->open, KN_ACCESS_ACCUMULATE, access->range);
        kn_access_set_add(&log->open, access);
        checked->open_count += log->open.count;
    }
    return is_added;
}

void kn_log_keep(struct kn_target_log *log, struct kn_access access, struct kn_moment moment)
{
    if (!log->checked->is_whole || log->checked->passive_count == MOST_PASSIVE)
        return;
    kn_access_close(&access, moment);
    kn_accesses_append(&log->passive, &access);
    log->checked->passive_count++;
}

static void end_passive_accesses(struct kn_target_log *log, enum kn_access_kind last)
{
    const struct kn_win *win = log->checked->win;
    if (!log->open.count || !win || win->epoch < KN_EPOCH_LOCK)
        return;
    const struct kn_moment now = kn_moment_now(log->checked);
    for (struct kn_access access; kn_access_set_take(&log->open, last, &access);) {
        log->checked->open_count--;
        kn_log_keep(log, access, now);
    }
}

void kn_log_take_active(struct kn_target_log *log, struct kn_accesses *accesses)
{
    log->checked->open_count -= log->open.count;
    for (struct kn_access access; kn_access_set_take(&log->open, KN_ACCESS_PUT, &access);)
        kn_accesses_append(accesses, &access);
}

/* The set does not tell which accesses are this request's, so all that fetch count as over. */
static void end_request(struct kn_checked_operation *operation)
{
    struct pending *pending = (struct pending *)operation;
    if (!pending->log)
        return;
    end_passive_accesses(pending->log, KN_ACCESS_FETCHING_UPDATE);
    kn_list_remove(&pending->log->pending, &pending->link);
    pending->log = NULL;
}

static void complete_request(struct kn_checked_operation *operation, bool may_hold)
{
    end_request(operation);
}

static void destroy_request(struct kn_checked_operation *operation)
{
    end_request(operation);
    free(operation);
}

static const struct kn_checked_operation_class request_class = {.completed = complete_request,
                                                                .destroy = destroy_request};

void kn_log_hold_buffers(struct kn_target_log *log, struct kn_checked_call *call, uint64_t key,
                         bool has_request)
{
    struct kn_checked_win *checked = log->checked;
    if (!has_request && checked->pending_count == MOST_PENDING)
        return;
    struct pending *pending = KN_NEW(struct pending);
    pending->log = log;
    kn_list_append(&log->pending, &pending->link);
    if (has_request) {
        pending->operation.class = &request_class;
        call->operation = &pending->operation;
        return;
    }
    checked->pending_count++;
    pending->own_buffers = call->buffers;
    call->buffers = (struct kn_list){0};
    pending->operation.buffers = &pending->own_buffers;
    kn_buffers_watch(&pending->own_buffers);
    kn_buffers_seal(&pending->own_buffers, KN_BUFFER_READ);
    pending->key = key;
    if (key)
        kn_map_put(&checked->repeatable, key, pending);
}

bool kn_log_is_repeat(const struct kn_checked_win *checked, uint64_t key)
{
    return key && kn_map_get(&checked->repeatable, key);
}

static void end_pending(struct kn_target_log *log, void (*end)(struct kn_list *buffers))
{
    KN_LIST_FOR_EACH (link, &log->pending) {
        struct pending *pending = KN_CONTAINER(link, struct pending, link);
        end(pending->operation.buffers);
        pending->log = NULL;
        if (pending->operation.class)
            continue;
        if (pending->key)
            kn_map_remove(&log->checked->repeatable, pending->key);
        log->checked->pending_count--;
        kn_buffers_free(&pending->own_buffers);
        free(pending);
    }
    log->pending = (struct kn_list){0};
}

void kn_log_end_buffers(struct kn_target_log *log)
{
    end_pending(log, kn_buffers_end);
    log->checked->awaited_gets = 0;
}

void kn_log_flush(struct kn_target_log *log, bool at_target)
{
    kn_log_end_buffers(log);
    end_passive_accesses(log, at_target ? KN_ACCESS_PUT : KN_ACCESS_FETCHING_UPDATE);
}

void kn_logs_abandon_buffers(struct kn_checked_win *checked)
{
    KN_LIST_FOR_EACH (link, &checked->used_logs)
        end_pending(KN_CONTAINER(link, struct kn_target_log, used), kn_buffers_abandon);
}

void kn_logs_clear(struct kn_checked_win *checked)
{
    kn_logs_abandon_buffers(checked);
    KN_LIST_FOR_EACH (link, &checked->all_logs) {
        struct kn_target_log *log = KN_CONTAINER(link, struct kn_target_log, link);
        kn_access_set_clear(&log->open);
        kn_accesses_clear(&log->passive);
        free(log);
    }
    kn_map_clear(&checked->logs);
    kn_map_clear(&checked->repeatable);
    checked->all_logs = checked->used_logs = (struct kn_list){0};
    checked->open_count = checked->passive_count = 0;
}
