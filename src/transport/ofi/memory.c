/* Registering memory, and reaching that of other processes. A long message is read with fi_read(),
 * over all rails. But on one rail of a provider that matches tags in hardware, it is a tagged
 * message, and takes that provider's own rendezvous. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "base/memory.h"
#include "transport/fabric/unmap_monitor.h"
#include "transport/ofi/resources.h"
#include "wireup/wireup.h"

/* cxi has tags of 48 bits. */
enum { SOURCE_BITS = 22, ENDPOINT_BITS = 6, NUMBER_BITS = 18 };

_Static_assert(KN_MOST_ENDPOINTS <= 1 << ENDPOINT_BITS, "a tag holds an endpoint's index");

void kn_ofi_deregister_cached(void *worker, struct kn_registration *registration)
{
    struct fid_mr **regions = registration->handle;
    for (int rail = 0; rail < kn_ofi.rail_count && regions[rail]; rail++)
        fi_close(&regions[rail]->fid);
    free(regions);
}

/* The handle is an array of regions, by rail. */
bool kn_ofi_register_cached(void *worker, struct kn_registration *registration)
{
    uint64_t access = (registration->access & KN_ACCESS_READ ? FI_SEND | FI_WRITE : 0) |
                      (registration->access & KN_ACCESS_WRITE ? FI_RECV | FI_READ : 0) |
                      (registration->access & KN_ACCESS_REMOTE_READ ? FI_REMOTE_READ : 0);
    struct fid_mr **regions = registration->handle = kn_allocate(kn_ofi.rail_count, sizeof(void *));
    for (int rail = 0; rail < kn_ofi.rail_count; rail++)
        if (kn_ofi_register(((struct kn_fabric_worker *)worker)->objects, rail, registration->base,
                            registration->bytes, registration->gpu, access,
                            !registration->gpu && !kn_unmap_monitor_is_running(),
                            &regions[rail]) != 0) {
            kn_ofi_deregister_cached(worker, registration);
            return false;
        }
    return true;
}

void *kn_ofi_descriptor(const struct kn_registration *registration, int rail)
{
    return registration ? fi_mr_desc(((struct fid_mr **)registration->handle)[rail]) : NULL;
}

static bool register_locally(struct kn_work_request *wr, const void *base, size_t bytes,
                             unsigned access)
{
    return !kn_fabric_ofi.registers_locally || base == wr->buffer ||
           kn_work_request_register(wr, base, bytes, access);
}

/* Device memory comes with its registration, and a read into it cannot turn to copying. */
static bool must_copy(const struct kn_work_request *wr)
{
    return !kn_ofi_may_lend_memory() && !wr->registration;
}

/* Without FI_MR_VIRT_ADDR, addresses count from the start of the region. */
static uint64_t remote_address_of(const struct kn_fabric_worker *worker, const void *region,
                                  const void *place)
{
    const struct kn_ofi_resources *own = worker->objects;
    return (uintptr_t)place - (own->mr_mode & FI_MR_VIRT_ADDR ? 0 : (uintptr_t)region);
}

/* No other message to that receiver has it; or 0 if it is not to be tagged. */
static uint64_t tag_for(const struct kn_work_request *wr, size_t bytes)
{
    const struct kn_fabric_connection *conn = wr->conn;
    const struct fi_info *info = kn_ofi.rails[0];
    /* rxm takes a region with offsets for addresses to begin where the message does. */
    int mode = info->domain_attr->mr_mode & (FI_MR_LOCAL | FI_MR_VIRT_ADDR);
    if (!(info->caps & FI_TAGGED) || mode == FI_MR_LOCAL || conn->ep ||
        bytes > info->ep_attr->max_msg_size || conn->own_number >> SOURCE_BITS ||
        wr->number >> NUMBER_BITS)
        return 0;
    /* A tagged send cannot be taken back, and would wait for ever for a receiver that has died. */
    if (kn_job.tolerates_failures)
        return 0;
    /* Each holds a place in the transmit queue until its receive is posted. */
    if ((size_t)wr->worker->pool.out[true] > info->tx_attr->size / 2)
        return 0;
    uint64_t sender = (uint64_t)(1 << SOURCE_BITS | conn->own_number) << ENDPOINT_BITS;
    return (sender | conn->endpoint) << NUMBER_BITS | wr->number;
}

enum kn_post_status kn_ofi_expose(struct kn_work_request *wr, const void *from, size_t bytes)
{
    if (must_copy(wr))
        return KN_UNREGISTERED;
    struct kn_remote_buffer *source = kn_exposed_buffer(wr);
    memset(source, 0, sizeof *source);
    source->bytes = bytes;
    source->address = tag_for(wr, bytes);
    source->is_whole = source->address;
    wr->bytes = offsetof(struct kn_remote_buffer, keys);
    if (source->is_whole) {
        if (!register_locally(wr, from, bytes, KN_ACCESS_READ))
            return KN_UNREGISTERED;
        return kn_ofi_follow(wr, fi_tsend(kn_ofi_ep(wr->worker), from, bytes,
                                          kn_ofi_descriptor(wr->registration, 0), wr->conn->address,
                                          source->address, wr));
    }
    if (!kn_work_request_register(wr, from, bytes, KN_ACCESS_REMOTE_READ))
        return KN_UNREGISTERED;
    source->address = remote_address_of(wr->worker, wr->registration->base, from);
    for (int rail = 0; rail < kn_ofi.rail_count; rail++)
        source->keys[rail] = fi_mr_key(((struct fid_mr **)wr->registration->handle)[rail]);
    wr->bytes += kn_ofi.rail_count * sizeof *source->keys;
    /* The library has no part in it. */
    wr->completions_left--;
    return KN_POSTED;
}

/* A work request's own buffer is registered on the first rail alone. */
static enum kn_post_status post_rma(struct kn_work_request *wr, int rail, fi_addr_t peer,
                                    struct fi_rma_iov there, bool is_put, void *local)
{
    if (local != wr->buffer && must_copy(wr))
        return KN_UNREGISTERED;
    if (!register_locally(wr, local, there.len, is_put ? KN_ACCESS_READ : KN_ACCESS_WRITE))
        return KN_UNREGISTERED;
    void *descriptor =
        local == wr->buffer ? wr->descriptor : kn_ofi_descriptor(wr->registration, rail);
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){local, there.len},
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = peer,
                                 .rma_iov = &there,
                                 .rma_iov_count = 1,
                                 .context = wr};
    struct fid_ep *ep = ((const struct kn_ofi_resources *)wr->worker->objects)->rails[rail].ep;
    return kn_ofi_follow(wr, is_put
                                 ? fi_writemsg(ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                                 : fi_readmsg(ep, &message, FI_COMPLETION));
}

enum kn_post_status kn_ofi_read(struct kn_work_request *wr, const struct kn_remote_buffer *source,
                                size_t offset, void *to, size_t bytes)
{
    if (source->is_whole)
        return !register_locally(wr, to, bytes, KN_ACCESS_WRITE)
                   ? KN_UNREGISTERED
                   : kn_ofi_follow(wr, fi_trecv(kn_ofi_ep(wr->worker), to, bytes,
                                                kn_ofi_descriptor(wr->registration, 0),
                                                FI_ADDR_UNSPEC, source->address, 0, wr));
    if (!offset)
        kn_ofi_prove_rails(wr->conn);
    fi_addr_t peer = wr->conn->address;
    int rail = to == wr->buffer ? 0 : kn_ofi_next_rail(wr->conn, &peer);
    return post_rma(wr, rail, peer,
                    (struct fi_rma_iov){source->address + offset, bytes, source->keys[rail]}, false,
                    to);
}

/* A short receive takes the tagged message out of the way, with an error of truncation. After one
 * of no bytes, rxm would never complete the send. */
bool kn_ofi_refuse(struct kn_fabric_worker *worker, const struct kn_remote_buffer *source)
{
    if (!source->is_whole)
        return true;
    const struct kn_ofi_resources *own = worker->objects;
    struct kn_work_request *context = kn_ofi_new_context(worker);
    ssize_t result =
        fi_trecv(kn_ofi_ep(worker), own->receive_buffers + KN_OFI_RECEIVE_BYTES, KN_OFI_SCRAP_BYTES,
                 own->receive_descriptor, FI_ADDR_UNSPEC, source->address, 0, context);
    kn_ofi_context_posted(context, result);
    return result != -FI_EAGAIN;
}

bool kn_ofi_register_region(struct kn_fabric_worker *worker, struct kn_memory_region *region,
                            size_t bytes)
{
    struct fid_mr *mr;
    while (kn_ofi_register(worker->objects, 0, region->base, bytes, NULL,
                           FI_REMOTE_READ | FI_REMOTE_WRITE, false, &mr) != 0)
        if (!kn_registration_cache_flush(worker->registrations))
            return false;
    uint64_t key = fi_mr_key(mr);
    region->registration = mr;
    kn_memory_region_set_key(region, remote_address_of(worker, region->base, region->base), &key,
                             sizeof key);
    return true;
}

void kn_ofi_deregister_region(void *registration)
{
    fi_close(&((struct fid_mr *)registration)->fid);
}

bool kn_ofi_unpack_key(struct kn_remote *remote, const void *key)
{
    memcpy(&remote->key, key, sizeof remote->key);
    return true;
}

enum kn_post_status kn_ofi_transfer(struct kn_work_request *wr, const struct kn_remote *remote,
                                    bool is_put, size_t offset, void *local, size_t bytes)
{
    return post_rma(wr, 0, wr->conn->address,
                    (struct fi_rma_iov){remote->address + offset, bytes, remote->key}, is_put,
                    local);
}

/* rxm claims FI_DELIVERY_COMPLETE, but over verbs posts a plain write, which iWARP completes before
 * it has arrived. A read on the same connection passes no write. */
enum kn_post_status kn_ofi_confirm(struct kn_work_request *wr, const struct kn_remote *remote)
{
    if (kn_ofi_provider_has("ofi_rxm"))
        return kn_ofi_transfer(wr, remote, false, 0, wr->buffer, 1);
    kn_work_request_complete(wr);
    return KN_POSTED;
}

enum kn_post_status kn_ofi_atomic(struct kn_work_request *wr, const struct kn_remote *remote,
                                  enum kn_atomic atomic, size_t offset, size_t bytes)
{
    struct kn_atomic_words *words = (struct kn_atomic_words *)wr->buffer;
    void *descriptor = wr->descriptor;
    struct fi_msg_atomic message = {
        .msg_iov = &(struct fi_ioc){&words->operand, 1},
        .desc = &descriptor,
        .iov_count = 1,
        .addr = wr->conn->address,
        .rma_iov = &(struct fi_rma_ioc){remote->address + offset, 1, remote->key},
        .rma_iov_count = 1,
        .datatype = bytes == sizeof(uint64_t) ? FI_UINT64 : FI_UINT32,
        .op = atomic == KN_ATOMIC_ADD    ? FI_SUM
              : atomic == KN_ATOMIC_SWAP ? FI_ATOMIC_WRITE
                                         : FI_CSWAP,
        .context = wr};
    struct fi_ioc expected = {&words->expected, 1}, result = {&words->result, 1};
    /* Otherwise cxi may keep the new value in the NIC, where the target's processor misses it. */
    const uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    struct fid_ep *ep = kn_ofi_ep(wr->worker);
    return kn_ofi_follow(wr,
                         atomic == KN_ATOMIC_COMPARE_SWAP
                             ? fi_compare_atomicmsg(ep, &message, &expected, &descriptor, 1,
                                                    &result, &descriptor, 1, flags)
                             : fi_fetch_atomicmsg(ep, &message, &result, &descriptor, 1, flags));
}
