/* A peer's addresses, one for each rail that both have. The first contact proves the first rail.
 * Reads take another only once an empty message has arrived over it, so a dead one is left out. */
#include "base/memory.h"
#include "transport/ofi/resources.h"
#include "wireup/wireup.h"

/* A connection's `ep`, if it has several rails. */
struct paths {
    int count;
    fi_addr_t addresses[KN_OFI_MOST_RAILS];
    /* The first conn->rails of these are proved. */
    uint8_t proved[KN_OFI_MOST_RAILS];
    /* Bits: rails whose proof has been posted. */
    unsigned tried, turn;
};

bool kn_ofi_connect(struct kn_fabric_connection *conn, const void *address,
                    struct kn_reason *problem)
{
    const struct kn_ofi_resources *own = conn->state->worker->objects;
    const struct kn_ofi_address *head = address;
    struct paths paths = {.tried = 1};
    while (paths.count < KN_MIN((int)head->rails, kn_ofi.rail_count) &&
           fi_av_insert(own->rails[paths.count].addresses,
                        (const char *)(head + 1) + (size_t)paths.count * head->stride, 1,
                        &paths.addresses[paths.count], 0, NULL) == 1)
        paths.count++;
    if (!paths.count)
        return kn_decline(problem,
                          "libfabric refuses its address; KOINE_TRANSPORTS=shm,tcp avoids it");
    conn->address = paths.addresses[0];
    conn->sends_in_place &= kn_ofi_may_lend_memory();
    for (; conn->is_for_proof && conn->rails < paths.count; conn->rails++) {
        paths.proved[conn->rails] = conn->rails;
        paths.tried |= 1U << conn->rails;
    }
    if (paths.count > 1)
        conn->ep = memcpy(KN_NEW(struct paths), &paths, sizeof paths);
    return true;
}

/* libfabric has no call that ends the operations with one peer. */
bool kn_ofi_may_lend_memory(void)
{
    return !kn_job.tolerates_failures || kn_ofi.times_out;
}

/* rxm 1.17 crashes if asked to close a connection that it has failed to make. One that has given an
 * error has been closed already. */
void kn_ofi_sever(struct kn_fabric_connection *conn)
{
    if (!kn_ofi.closes_connections || !conn->has_answered || conn->may_be_unconnected)
        return;
    const struct kn_ofi_resources *own = conn->state->worker->objects;
    struct paths *paths = conn->ep;
    for (int i = 0; i < conn->rails; i++) {
        const int rail = paths ? paths->proved[i] : 0;
        fi_av_remove(own->rails[rail].addresses, rail ? &paths->addresses[rail] : &conn->address, 1,
                     0);
    }
}

static void proof_arrived(struct kn_work_request *context)
{
    struct kn_fabric_connection *conn = context->owner;
    if (!context->has_failed)
        ((struct paths *)conn->ep)->proved[conn->rails++] = context->number;
}

/* A provider that must connect first refuses the message, and the next long one tries again. */
void kn_ofi_prove_rails(struct kn_fabric_connection *conn)
{
    struct paths *paths = conn->ep;
    const struct kn_ofi_resources *own = conn->state->worker->objects;
    for (int rail = 1; paths && rail < paths->count; rail++) {
        if (paths->tried >> rail & 1)
            continue;
        struct kn_work_request *context = kn_ofi_new_context(conn->state->worker);
        context->owner = conn;
        context->number = rail;
        context->on_complete = proof_arrived;
        struct fi_msg empty = {.addr = paths->addresses[rail], .context = context};
        ssize_t result =
            fi_sendmsg(own->rails[rail].ep, &empty, FI_COMPLETION | FI_TRANSMIT_COMPLETE);
        paths->tried |= (unsigned)kn_ofi_context_posted(context, result) << rail;
    }
}

static void accept_proof(struct kn_fabric_worker *worker, int rail);

static void proof_was_accepted(struct kn_work_request *context)
{
    if (!context->has_failed)
        accept_proof(context->worker, (int)context->number);
}

static void accept_proof(struct kn_fabric_worker *worker, int rail)
{
    const struct kn_ofi_resources *own = worker->objects;
    struct kn_work_request *context = kn_ofi_new_context(worker);
    context->number = rail;
    context->on_complete = proof_was_accepted;
    kn_ofi_context_posted(context,
                          fi_recv(own->rails[rail].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, context));
}

void kn_ofi_accept_proofs(struct kn_fabric_worker *worker)
{
    for (int rail = 1; rail < kn_ofi.rail_count; rail++)
        accept_proof(worker, rail);
}

int kn_ofi_next_rail(struct kn_fabric_connection *conn, fi_addr_t *address)
{
    struct paths *paths = conn->ep;
    int rail = paths ? paths->proved[paths->turn++ % conn->rails] : 0;
    *address = rail ? paths->addresses[rail] : conn->address;
    return rail;
}
