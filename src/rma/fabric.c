#include "rma/fabric.h"

#include "base/memory.h"
#include "create/bytes.h"
#include "node/region.h"
#include "object/error_class.h"
#include "object/info.h"
#include "p2p/request.h"
#include "transport/capabilities.h"
#include "transport/fabric/remote.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

/* The user's promise that every accumulation is of one predefined element. A NIC's atomics are not
 * atomic against a processor's, so either all origins use them for a word, or none. */
#define ATOMICS_HINT "acc_single_intrinsic"

/* A rank's key, after the name of its fabric. */
struct key {
    char fabric[8];
    char bytes[];
};

struct kn_win_fabric {
    struct kn_fabric *fabric;
    struct kn_memory_region region;
    /* By rank, each `key_room` long. */
    char *keys;
    size_t key_room;
    bool has_atomics;
};

struct kn_target_fabric {
    struct kn_remote remote;
    struct kn_target *target;
    const struct kn_route *below;
    /* False if it is here only for atomics. */
    bool transfers;
    bool has_unconfirmed_puts;
    struct kn_completion_counter unfinished;
    /* Each struct requested whose pieces have all begun. */
    struct kn_list requests;
    bool has_failed;
};

/* It also ends if the fabric has lost the target. */
#define AWAIT_FABRIC(state, condition) KN_WAIT_UNTIL((state)->has_failed || (condition))

/* A put or get that has a request. It counts as one in the target's counter. */
struct requested {
    struct kn_completion_counter counter;
    struct kn_target_fabric *state;
    struct kn_request *request;
    struct kn_link link;
};

struct kn_win_fabric_info kn_win_fabric_start(struct kn_win *win, const struct kn_info *info)
{
    struct kn_win_fabric_info own = {0};
    const bool wants_atomics = kn_info_find_switch(info, ATOMICS_HINT, false);
    KN_HOLD(win->endpoint);
    struct kn_fabric *fabric = kn_fabric_for_windows();
    if (!fabric || win->flavor == MPI_WIN_FLAVOR_DYNAMIC || win->flavor == MPI_WIN_FLAVOR_SHARED)
        return own;
    bool has_remote_ranks = false, is_one_job = true;
    for (int rank = 0; rank < win->size; rank++) {
        has_remote_ranks |= rank != win->rank && !kn_shm_reaches(kn_win_proc(win, rank));
        is_one_job &= kn_win_proc(win, rank) < kn_job.size;
    }
    if (!has_remote_ranks)
        return own;
    win->fabric = KN_NEW(struct kn_win_fabric);
    win->fabric->fabric = fabric;
    size_t bytes = (size_t)win->bounds.size;
    /* Messages still reach memory that cannot be registered. */
    if (bytes && !kn_memory_region_register(&win->fabric->region, fabric, win->base, bytes))
        return own;
    own.key_bytes = win->fabric->region.key_bytes;
    if (is_one_job && fabric->has_atomics && wants_atomics)
        own.atomics = kn_capabilities_network_id(&fabric->transport);
    return own;
}

int kn_win_fabric_agree(struct kn_win *win, struct kn_win_fabric_info all)
{
    if (!all.key_bytes)
        return MPI_SUCCESS;
    struct kn_win_fabric *own = win->fabric = win->fabric ?: KN_NEW(struct kn_win_fabric);
    own->key_room = sizeof(struct key) + all.key_bytes;
    own->keys = kn_allocate(win->size, own->key_room);
    own->has_atomics = all.atomics;
    if (own->has_atomics)
        kn_info_put_switch(win->hints, ATOMICS_HINT, true);
    struct key *key = kn_allocate(1, own->key_room);
    if (own->region.key_bytes) {
        strncpy(key->fabric, own->fabric->transport.name, sizeof key->fabric - 1);
        memcpy(key->bytes, own->region.key, own->region.key_bytes);
    }
    int rc = kn_allgather_bytes(key, own->key_room, own->keys, win->comm);
    free(key);
    return rc;
}

void kn_win_fabric_stop(struct kn_win *win)
{
    if (!win->fabric)
        return;
    kn_memory_region_deregister(&win->fabric->region);
    free(win->fabric->keys);
    free(win->fabric);
}

/* Pieces that are still pending have been lost with the target. */
static void request_finished(struct kn_completion_counter *counter)
{
    struct requested *requested = KN_CONTAINER(counter, struct requested, counter);
    struct kn_target_fabric *state = requested->state;
    state->unfinished.pending--;
    kn_list_remove(&state->requests, &requested->link);
    if (kn_unlikely(counter->pending))
        requested->request->status.error = kn_error_capture(kn_target_check(state->target));
    kn_request_complete(requested->request);
    free(requested);
}

static void fail(struct kn_remote *remote, const char *text)
{
    struct kn_target_fabric *state = KN_CONTAINER(remote, struct kn_target_fabric, remote);
    state->has_failed = true;
    kn_target_fail(state->target, text);
    KN_LIST_FOR_EACH (link, &state->requests)
        request_finished(&KN_CONTAINER(link, struct requested, link)->counter);
}

/* Its counter begins at one, so that it cannot end before the last piece has begun. */
static struct kn_completion_counter *begin_request(struct kn_target *target,
                                                   struct kn_request **request)
{
    static const struct kn_request_class class;
    *request = kn_request_create(&class, target->win, NULL);
    struct requested *requested = KN_NEW(struct requested);
    *requested = (struct requested){{1, request_finished}, target->fabric, .request = *request};
    target->fabric->unfinished.pending++;
    return &requested->counter;
}

static void transfer(struct kn_target *target, const struct kn_rma_access *access,
                     struct kn_request **request)
{
    struct kn_target_fabric *state = target->fabric;
    struct kn_completion_counter *counter =
        request ? begin_request(target, request) : &state->unfinished;
    bool is_put = access->operand.bytes;
    char *local = is_put ? access->operand.base : access->result.base;
    size_t offset = (uintptr_t)access->there.base, bytes = access->there.bytes;
    for (size_t done = 0, taken = 0; done < bytes && !state->has_failed; done += taken)
        AWAIT_FABRIC(state, (taken = kn_remote_transfer(&state->remote, is_put, offset + done,
                                                        local + done, bytes - done, counter)));
    state->has_unconfirmed_puts |= is_put;
    kn_expect_progress(target->win->endpoint);
    kn_target_set_busy(target, KN_BUSY_ON_FABRIC, true);
    if (!request)
        return;
    kn_list_append(&state->requests, &KN_CONTAINER(counter, struct requested, counter)->link);
    if (state->has_failed || !--counter->pending)
        request_finished(counter);
}

/* Waiting for each one keeps them in order, which no fabric promises. */
static void apply(const struct kn_target *target, const struct kn_data *there,
                  enum kn_atomic atomic, struct kn_atomic_words *words)
{
    struct kn_completion_counter counter = {0};
    AWAIT_FABRIC(target->fabric,
                 kn_remote_atomic(&target->fabric->remote, atomic, (uintptr_t)there->base,
                                  there->bytes, words, &counter));
    AWAIT_FABRIC(target->fabric, !counter.pending);
}

/* For an operation that fabrics lack: applies it here, to a guess that each failure corrects. */
static void apply_by_swapping(const struct kn_target *target, const struct kn_rma_access *access,
                              struct kn_atomic_words *words)
{
    size_t bytes = access->there.bytes;
    uint64_t operand = words->operand;
    do {
        words->operand = words->expected = words->result;
        struct kn_data word = kn_data_bytes(&words->operand, bytes);
        kn_op_accumulate(access->op, access->basic, &word, 0, &operand, bytes);
        apply(target, &access->there, KN_ATOMIC_COMPARE_SWAP, words);
    } while (!target->failure && memcmp(&words->result, &words->expected, bytes) != 0);
}

static void accumulate(const struct kn_target *target, const struct kn_rma_access *access)
{
    size_t bytes = access->there.bytes;
    struct kn_atomic_words words = {0};
    kn_data_read(&access->operand, 0, &words.operand, access->operand.bytes);
    if (access->expected) {
        memcpy(&words.expected, access->expected, bytes);
        apply(target, &access->there, KN_ATOMIC_COMPARE_SWAP, &words);
    } else if (access->op->operation == KN_OP_NO_OP ||
               (access->op->operation == KN_OP_SUM && access->basic->family == KN_INTEGER)) {
        apply(target, &access->there, KN_ATOMIC_ADD, &words);
    } else if (access->op->operation == KN_OP_REPLACE) {
        apply(target, &access->there, KN_ATOMIC_SWAP, &words);
    } else {
        apply_by_swapping(target, access, &words);
    }
    kn_data_write(&access->result, 0, &words.result, bytes);
}

/* Whether the NIC's atomics can do the access. All origins come to the same answer for one address.
 */
static bool is_word(const struct kn_target *target, const struct kn_rma_access *access)
{
    size_t bytes = access->there.bytes;
    return (bytes == 4 || bytes == 8) && bytes == (size_t)access->basic->size &&
           !access->there.type &&
           (target->fabric->remote.base + (uintptr_t)access->there.base) % bytes == 0;
}

static int issue(struct kn_target *target, const struct kn_rma_access *access,
                 struct kn_request **request)
{
    KN_TRY(kn_target_check(target));
    if (access->op && target->win->fabric->has_atomics && is_word(target, access)) {
        accumulate(target, access);
        return kn_target_check(target);
    }
    if (!access->op && target->fabric->transfers && !access->there.type && !access->operand.type &&
        !access->result.type)
        transfer(target, access, request);
    else
        return target->fabric->below->issue(target, access, request);
    return MPI_SUCCESS;
}

static void lock(struct kn_target *target, bool exclusive)
{
    target->fabric->below->lock(target, exclusive);
}

static bool begin_confirming(struct kn_target_fabric *state)
{
    if (state->has_unconfirmed_puts && kn_remote_confirm(&state->remote, &state->unfinished))
        state->has_unconfirmed_puts = false;
    return !state->has_unconfirmed_puts;
}

static void start_sync(struct kn_target *target, unsigned flags)
{
    struct kn_target_fabric *state = target->fabric;
    if (flags)
        AWAIT_FABRIC(state, begin_confirming(state));
    /* The message that ends an epoch could overtake its operations. */
    if (flags & ~KN_SYNC_FLUSH)
        AWAIT_FABRIC(state, !state->unfinished.pending);
    state->below->start_sync(target, flags);
}

static void wait_sync(struct kn_target *target, bool remotely)
{
    const struct kn_target_fabric *state = target->fabric;
    AWAIT_FABRIC(state, !state->unfinished.pending);
    kn_target_set_busy(target, KN_BUSY_ON_FABRIC,
                       state->has_unconfirmed_puts && !state->has_failed);
    if (state->below->wait_sync)
        state->below->wait_sync(target, remotely);
}

static void close_route(struct kn_target *target)
{
    struct kn_target_fabric *state = target->fabric;
    AWAIT_FABRIC(state, !state->unfinished.pending);
    if (state->below->close)
        state->below->close(target);
    kn_remote_close(&state->remote);
    free(state);
}

void kn_target_add_fabric(struct kn_target *target)
{
    static const struct kn_route route = {issue, lock, start_sync, wait_sync, close_route};
    const struct kn_win_fabric *own = target->win->fabric;
    if (!own || !own->fabric || !own->keys)
        return;
    const struct key *key = (const struct key *)(own->keys + target->rank * own->key_room);
    if (strcmp(key->fabric, own->fabric->transport.name) != 0)
        return;
    int proc = kn_win_proc(target->win, target->rank);
    bool transfers = target->route == &kn_route_messages &&
                     kn_peer_of(proc)->transport == &own->fabric->transport;
    if (!transfers && !own->has_atomics)
        return;
    target->fabric = KN_NEW(struct kn_target_fabric);
    target->fabric->target = target;
    target->fabric->below = target->route;
    target->fabric->transfers = transfers;
    kn_remote_open(&target->fabric->remote, own->fabric, proc, key->bytes, fail);
    target->route = &route;
}
