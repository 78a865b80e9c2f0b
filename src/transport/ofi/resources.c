#include "transport/ofi/resources.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>

#include "base/memory.h"

/* Returns from the calling function, naming the call, if that fails. */
#define STEP(function, ...)                                                                        \
    do {                                                                                           \
        *step = #function;                                                                         \
        int result_ = function(__VA_ARGS__);                                                       \
        if (result_)                                                                               \
            return result_;                                                                        \
    } while (0)

enum { MOST_KEY_TRIES = 4096, LONGEST_ADDRESS = 256 };

int kn_ofi_register(struct kn_ofi_resources *own, void *base, size_t bytes, uint64_t access,
                    struct fid_mr **out)
{
    size_t key_bytes = kn_ofi.rails[0]->domain_attr->mr_key_size;
    uint64_t mask = key_bytes && key_bytes < 8 ? (UINT64_C(1) << 8 * key_bytes) - 1 : UINT64_MAX;
    struct fid_mr *region;
    int result = -FI_ENOKEY;
    /* When the count wraps, windows still hold some keys. */
    for (int tries = 0; result == -FI_ENOKEY && tries < MOST_KEY_TRIES; tries++)
        result = fi_mr_reg(own->domain, base, bytes, access, 0, ++own->last_key & mask, 0, &region,
                           NULL);
    if (result)
        return result;
    if (own->mr_mode & FI_MR_ENDPOINT)
        result = fi_mr_bind(region, &own->ep->fid, 0) ?: fi_mr_enable(region);
    if (result)
        fi_close(&region->fid);
    else
        *out = region;
    return result;
}

int kn_ofi_post_receives(struct kn_ofi_resources *own)
{
    while (own->unposted.first) {
        struct kn_ofi_receive *receive =
            KN_CONTAINER(own->unposted.first, struct kn_ofi_receive, unposted);
        ssize_t result = fi_recv(own->ep, receive->buffer, KN_FRAME_BYTES,
                                 kn_ofi_descriptor(own->receive_region), FI_ADDR_UNSPEC, receive);
        if (result)
            return result == -FI_EAGAIN ? 0 : (int)result;
        kn_list_remove(&own->unposted, &receive->unposted);
    }
    return 0;
}

static int open_completions(struct kn_fabric_worker *worker)
{
    struct kn_ofi_resources *own = worker->objects;
    struct fi_cq_attr attributes = {.size = 2 * (size_t)(KN_WORK_REQUESTS + KN_OFI_RECEIVES),
                                    .format = FI_CQ_FORMAT_MSG,
                                    .wait_obj = FI_WAIT_FD};
    worker->wait_fd = -1;
    /* PSM gives a descriptor, but only its own polling makes that readable. */
    bool can_wait = strncmp(kn_ofi.rails[0]->fabric_attr->prov_name, "psm", 3) != 0;
    if (can_wait && fi_cq_open(own->domain, &attributes, &own->completions, NULL) == 0) {
        if (fi_control(&own->completions->fid, FI_GETWAIT, &worker->wait_fd) != 0)
            worker->wait_fd = -1;
        return 0;
    }
    own->completions = NULL;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(own->domain, &attributes, &own->completions, NULL);
}

static int make_objects(struct kn_fabric_worker *worker, const char **step)
{
    struct kn_ofi_resources *own = worker->objects;
    own->mr_mode = kn_ofi.rails[0]->domain_attr->mr_mode;
    struct fi_av_attr addresses = {.type = kn_ofi.rails[0]->domain_attr->av_type,
                                   .count = kn_ofi.ranks};
    STEP(kn_ofi.fi_fabric, kn_ofi.rails[0]->fabric_attr, &own->fabric, NULL);
    STEP(fi_domain, own->fabric, kn_ofi.rails[0], &own->domain, NULL);
    STEP(fi_av_open, own->domain, &addresses, &own->addresses, NULL);
    STEP(open_completions, worker);
    STEP(fi_endpoint, own->domain, kn_ofi.rails[0], &own->ep, NULL);
    STEP(fi_ep_bind, own->ep, &own->addresses->fid, 0);
    STEP(fi_ep_bind, own->ep, &own->completions->fid, FI_TRANSMIT | FI_RECV);
    STEP(fi_enable, own->ep);
    char address[LONGEST_ADDRESS] = "";
    size_t bytes = sizeof address;
    STEP(fi_getname, &own->ep->fid, address, &bytes);
    kn_fabric_worker_set_address(worker, address, bytes);
    return 0;
}

static int make_buffers(struct kn_fabric_worker *worker, const char **step)
{
    struct kn_ofi_resources *own = worker->objects;
    own->receive_buffers = kn_allocate(KN_OFI_RECEIVES, KN_FRAME_BYTES);
    if (own->mr_mode & FI_MR_LOCAL) {
        STEP(kn_ofi_register, own, own->receive_buffers, (size_t)KN_OFI_RECEIVES * KN_FRAME_BYTES,
             FI_RECV, &own->receive_region);
        STEP(kn_ofi_register, own, worker->buffers, (size_t)KN_WORK_REQUESTS * KN_FRAME_BYTES,
             FI_SEND | FI_READ | FI_WRITE, &own->send_region);
    }
    for (size_t i = 0; i < KN_OFI_RECEIVES; i++) {
        own->receives[i].buffer = own->receive_buffers + i * KN_FRAME_BYTES;
        kn_list_append(&own->unposted, &own->receives[i].unposted);
    }
    STEP(kn_ofi_post_receives, own);
    return 0;
}

static bool has_word_atomics(const struct kn_ofi_resources *own, enum fi_datatype word)
{
    size_t count;
    return fi_fetch_atomicvalid(own->ep, word, FI_SUM, &count) == 0 &&
           fi_fetch_atomicvalid(own->ep, word, FI_ATOMIC_WRITE, &count) == 0 &&
           fi_compare_atomicvalid(own->ep, word, FI_CSWAP, &count) == 0;
}

bool kn_ofi_open_worker(struct kn_fabric_worker *worker, struct kn_probe_result *probe)
{
    struct kn_ofi_resources *own = worker->objects = KN_NEW_APART(struct kn_ofi_resources);
    const char *step;
    int result = make_objects(worker, &step) ?: make_buffers(worker, &step);
    if (result)
        return KN_PROBE_DECLINE(probe, KN_OUTCOME_FAILED, "see what FI_LOG_LEVEL=warn prints",
                                "libfabric cannot start %s: %s (%s)", probe->device,
                                kn_ofi.fi_strerror(-result), step);
    /* The first worker tells what all can do. */
    if (!kn_fabric_ofi.workers[0]) {
        kn_fabric_ofi.has_descriptors = worker->wait_fd >= 0;
        kn_fabric_ofi.has_atomics = kn_fabric_ofi.has_atomics && has_word_atomics(own, FI_UINT32) &&
                                    has_word_atomics(own, FI_UINT64);
    }
    return true;
}

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

static void close_regions(struct kn_ofi_resources *own)
{
    CLOSE(own->receive_region);
    CLOSE(own->send_region);
    own->receive_region = own->send_region = NULL;
}

/* Regions outlast the posted receives, unless they are bound to the libfabric endpoint. */
bool kn_ofi_close_worker(struct kn_fabric_worker *worker)
{
    struct kn_ofi_resources *own = worker->objects;
    if (own->mr_mode & FI_MR_ENDPOINT)
        close_regions(own);
    /* A window that the program has not freed may keep it open, with its receives posted. */
    if (own->ep && fi_close(&own->ep->fid) != 0)
        return false;
    close_regions(own);
    CLOSE(own->completions);
    CLOSE(own->addresses);
    CLOSE(own->domain);
    CLOSE(own->fabric);
    free(own->receive_buffers);
    free(own);
    return true;
}
