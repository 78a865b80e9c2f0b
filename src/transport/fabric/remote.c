#include "transport/fabric/remote.h"

#include "base/memory.h"
#include "transport/fabric/connection.h"

bool kn_fabric_any_is_open(void)
{
    for (int i = 0; i < KN_FABRICS; i++)
        if (kn_fabrics[i]->is_open)
            return true;
    return false;
}

struct kn_fabric *kn_fabric_for_windows(void)
{
    for (int i = 0; i < KN_FABRICS; i++)
        if (kn_fabrics[i]->is_open && kn_fabrics[i]->has_windows)
            return kn_fabrics[i];
    return NULL;
}

static struct kn_fabric_worker *make_worker(const struct kn_fabric_state *state)
{
    KN_HOLD(&kn_endpoints[0]);
    return kn_fabric_worker_for(state->fabric, kn_endpoint_index(state->endpoint));
}

void kn_memory_region_set_key(struct kn_memory_region *region, uint64_t address, const void *key,
                              size_t bytes)
{
    uint64_t start[] = {(uintptr_t)region->base, address};
    region->key_bytes = sizeof start + bytes;
    region->key = kn_allocate(1, region->key_bytes);
    memcpy(mempcpy(region->key, start, sizeof start), key, bytes);
}

bool kn_memory_region_register(struct kn_memory_region *region, struct kn_fabric *fabric,
                               void *base, size_t bytes)
{
    struct kn_fabric_state *state = kn_fabric_held_state(fabric);
    if (!state->worker)
        state->worker = make_worker(state);
    KN_LOCK_WORKER(state);
    region->base = base;
    if (!fabric->driver->register_memory(state->worker, region, bytes))
        return false;
    region->state = state;
    state->worker->regions++;
    return true;
}

void kn_memory_region_deregister(struct kn_memory_region *region)
{
    struct kn_fabric_state *state = region->state;
    if (!state)
        return;
    KN_HOLD(state->endpoint);
    KN_LOCK_WORKER(state);
    state->worker->regions--;
    state->fabric->driver->deregister(region->registration);
    free(region->key);
}

void kn_remote_open(struct kn_remote *remote, struct kn_fabric *fabric, int proc, const void *key,
                    void (*on_failure)(struct kn_remote *remote, const char *text))
{
    remote->conn = kn_fabric_connection_to(kn_fabric_held_state(fabric), proc);
    uint64_t start[2];
    memcpy(start, key, sizeof start);
    remote->base = start[0];
    remote->address = start[1];
    remote->packed_key = (const char *)key + sizeof start;
    remote->on_failure = on_failure;
    kn_list_append(&remote->conn->remotes, &remote->link);
    if (remote->conn->is_released)
        on_failure(remote, remote->conn->failure);
}

void kn_remote_close(struct kn_remote *remote)
{
    KN_LOCK_WORKER(remote->conn->state);
    kn_list_remove(&remote->conn->remotes, &remote->link);
    if (!remote->packed_key && remote->conn->driver->forget_key)
        remote->conn->driver->forget_key(remote);
}

bool kn_remote_has_failed(const struct kn_remote *remote)
{
    return remote->conn->failure;
}

void kn_remote_give_up(struct kn_remote *remote)
{
    struct kn_fabric_connection *conn = remote->conn;
    KN_LOCK_WORKER(conn->state);
    if (conn->is_abandoned)
        return;
    conn->failure = conn->failure ?: kn_copy_string("the NIC's loopback does not answer");
    if (conn->is_failure_due)
        kn_list_remove(&conn->state->failed, &conn->among_failed);
    conn->is_failure_due = false;
    kn_fabric_connection_abandon(conn);
}

/* It counts as a packet, so that a rank which waits for it is not taken to be deadlocked. */
static void operation_completed(struct kn_work_request *wr)
{
    struct kn_completion_counter *counter = wr->owner;
    if (wr->destination)
        memcpy(wr->destination, wr->buffer, wr->bytes);
    wr->conn->state->endpoint->activity.packets_received++;
    wr->conn->remote_operations--;
    if (!--counter->pending && counter->done)
        counter->done(counter);
}

/* Its buffer has room for that many bytes. */
static struct kn_work_request *start_operation(struct kn_remote *remote, size_t bytes,
                                               struct kn_completion_counter *counter)
{
    struct kn_work_request *wr =
        bytes <= KN_SHORT_FRAME_BYTES ? kn_work_request_get_short(remote->conn, false) : NULL;
    wr = wr ?: kn_work_request_get(remote->conn, false);
    if (!wr)
        return NULL;
    if (kn_unlikely(remote->packed_key)) {
        if (!remote->conn->driver->unpack_key(remote, remote->packed_key)) {
            kn_work_request_posted(remote->conn, wr, KN_NO_ROOM);
            return NULL;
        }
        remote->packed_key = NULL;
    }
    wr->owner = counter;
    wr->destination = NULL;
    wr->on_complete = operation_completed;
    counter->pending++;
    wr->conn->state->endpoint->activity.packets_sent++;
    wr->conn->remote_operations++;
    return wr;
}

static enum kn_post_status finish_post(struct kn_fabric_connection *conn,
                                       struct kn_work_request *wr,
                                       struct kn_completion_counter *counter,
                                       enum kn_post_status status)
{
    if (status != KN_POSTED) {
        counter->pending--;
        conn->state->endpoint->activity.packets_sent--;
        conn->remote_operations--;
    }
    return kn_work_request_posted(conn, wr, status);
}

/* Short pieces go through the work request's buffer, which needs no registration. */
static enum kn_post_status transfer(struct kn_remote *remote, bool is_put, size_t offset,
                                    char *local, size_t bytes,
                                    struct kn_completion_counter *counter)
{
    KN_LOCK_WORKER(remote->conn->state);
    const bool is_copied = bytes <= KN_FRAME_BYTES;
    struct kn_work_request *wr = start_operation(remote, is_copied ? bytes : 0, counter);
    if (!wr)
        return KN_NO_ROOM;
    if (is_copied) {
        if (is_put)
            memcpy(wr->buffer, local, bytes);
        else
            wr->destination = local;
        wr->bytes = bytes;
        local = wr->buffer;
    } else {
        wr->lends_memory = true;
    }
    const struct kn_driver *driver = remote->conn->driver;
    return finish_post(remote->conn, wr, counter,
                       driver->transfer(wr, remote, is_put, offset, local, bytes));
}

size_t kn_remote_transfer(struct kn_remote *remote, bool is_put, size_t offset, char *local,
                          size_t bytes, struct kn_completion_counter *counter)
{
    enum kn_post_status status = KN_UNREGISTERED;
    if (bytes > KN_FABRIC_EAGER_LIMIT) {
        bytes = KN_MIN(bytes, KN_ZCOPY_BYTES);
        status = transfer(remote, is_put, offset, local, bytes, counter);
    }
    if (status == KN_UNREGISTERED) {
        bytes = KN_MIN(bytes, KN_FRAME_BYTES);
        status = transfer(remote, is_put, offset, local, bytes, counter);
    }
    return status == KN_POSTED ? bytes : 0;
}

bool kn_remote_confirm(struct kn_remote *remote, struct kn_completion_counter *counter)
{
    const struct kn_driver *driver = remote->conn->driver;
    if (!driver->confirm)
        return true;
    KN_LOCK_WORKER(remote->conn->state);
    struct kn_work_request *wr = start_operation(remote, 1, counter);
    if (!wr)
        return false;
    return finish_post(remote->conn, wr, counter, driver->confirm(wr, remote)) == KN_POSTED;
}

bool kn_remote_atomic(struct kn_remote *remote, enum kn_atomic atomic, size_t offset, size_t bytes,
                      struct kn_atomic_words *words, struct kn_completion_counter *counter)
{
    KN_LOCK_WORKER(remote->conn->state);
    struct kn_work_request *wr = start_operation(remote, sizeof *words, counter);
    if (!wr)
        return false;
    memcpy(wr->buffer, words, sizeof *words);
    wr->destination = words;
    wr->bytes = sizeof *words;
    const struct kn_driver *driver = remote->conn->driver;
    return finish_post(remote->conn, wr, counter,
                       driver->atomic(wr, remote, atomic, offset, bytes)) == KN_POSTED;
}
